//! From a running task's parts to the memory behind them.
#![allow(unsafe_code)]

use super::{Access, InOut};
use crate::data::{Axes, DatumState, Grid, Store, Strided};
use crate::error::Failure;
use crate::region::Region;

/// A type of data that tasks can take parts of.
///
/// # Safety
/// A view reaches only the elements of its site, and writes them only if it is one of the mutable ones.
#[doc(hidden)]
pub unsafe trait Datum: Sized + 'static {
    type Ref<'a>;
    type Mut<'a>;
    type DeviceRef<'a>;
    type DeviceMut<'a>;

    /// Whether a parallel loop cuts its parts.
    const IS_ARRAY: bool = true;

    fn whole(&self) -> InOut<Self>;

    /// The memory of such a datum, with zeros or default values.
    fn blank_store(grid: &Grid) -> Store;

    /// # Safety
    /// Nothing writes `site` during `'a`.
    unsafe fn view(site: Site<'_>) -> Self::Ref<'_>;
    /// # Safety
    /// Nothing else touches `site` during `'a`.
    unsafe fn view_mut(site: Site<'_>) -> Self::Mut<'_>;
    /// # Safety
    /// As for `view`.
    unsafe fn device(site: Site<'_>) -> Self::DeviceRef<'_>;
    /// # Safety
    /// As for `view_mut`.
    unsafe fn device_mut(site: Site<'_>) -> Self::DeviceMut<'_>;
}

/// A type of data whose parts can be copied out to the program.
#[doc(hidden)]
pub trait Fetch: Datum {
    type Owned;

    fn blank(shape: &[usize]) -> Self::Owned;

    /// Sets the box `at`, counted from the corner of `owned`, from a packed piece.
    fn fill(owned: &mut Self::Owned, at: Region, packed: &[u8]) -> Result<(), Failure>;
}

/// A `Matrix`, a `Tensor`, an `Object` or `Objects`: the bound of a function that is generic over data.
pub trait Data: Fetch {}

impl<D: Fetch> Data for D {}

/// A type of data that a split body can read.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "a split body cannot peek at `{Self}`",
    note = "only an `Object` or `Objects` can be peeked at: have a task put what the body needs into one"
)]
pub trait Peekable: Datum {}

/// Finds a dense piece in a memory other than the host's.
pub(crate) type Locator<'a> = &'a dyn Fn(&DatumState, &Region) -> Strided;

/// A box of a datum, in the memory of the processor that runs the task.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub(crate) datum: &'a DatumState,
    region: Region,
    elsewhere: Option<Locator<'a>>,
}

impl<'a> Site<'a> {
    /// A box in host memory.
    pub fn on_host(datum: &'a DatumState, region: Region) -> Self {
        assert!(datum.grid.contains(&region));
        Self { datum, region, elsewhere: None }
    }

    /// The box.
    pub fn region(&self) -> Region {
        self.region
    }

    /// The axes of its datum.
    #[inline]
    pub fn axes(&self) -> &'a Axes {
        self.datum.grid.axes()
    }

    /// The box, cut at block borders.
    pub fn pieces(self) -> impl Iterator<Item = Self> {
        self.datum.grid.pieces(self.region).map(move |(_, region)| Self { region, ..self })
    }

    /// The elements of a dense box that lies in one block.
    pub fn dense<T: 'static>(&self) -> Strided {
        let dense =
            self.datum.dense().filter(|dense| dense.holds::<T>()).expect("the part names a datum of another type");
        match self.elsewhere {
            Some(locate) if !self.region.is_empty() => locate(self.datum, &self.region),
            _ => {
                self.datum.assert_in_memory(&self.region);
                dense.locate(&self.datum.grid, &self.region)
            }
        }
    }

    /// The values of an atomic box, which are always on the host.
    #[inline(always)]
    pub fn atomic<T: 'static>(&self) -> *mut [T] {
        self.datum.assert_in_memory(&self.region);
        match &self.datum.store {
            Store::Atomic(atomic) if self.region.is_empty() => atomic.slice(0..0),
            Store::Atomic(atomic) => atomic.slice(self.region.range(0)),
            Store::Dense(_) => panic!("the part names a datum of another type"),
        }
    }
}

/// The sites of a task's parts, in the order in which its arguments declared them.
pub struct Sites<'a> {
    accesses: std::slice::Iter<'a, Access>,
    elsewhere: Option<Locator<'a>>,
}

impl<'a> Sites<'a> {
    pub(crate) fn new(accesses: &'a [Access], elsewhere: Option<Locator<'a>>) -> Self {
        Self { accesses: accesses.iter(), elsewhere }
    }

    /// The site of the next part.
    #[inline]
    pub fn take(&mut self) -> Site<'a> {
        let access = self.accesses.next().expect("arguments view exactly the parts that they declare");
        Site { datum: &access.datum, region: access.region, elsewhere: self.elsewhere }
    }
}
