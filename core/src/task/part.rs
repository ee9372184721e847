//! A box of a datum, with the mode in which it is held.

use super::mode::{self, Grants, Mode};
use super::{Claim, Form};
use crate::data::{Axes, AxesKey, Cuts, CutsKey, DatumId, DatumState};
use crate::region::{AXES, Region};
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};

/// A box of a datum of type `D`, held in mode `M`. It names data and holds none; two parts are equal if their boxes are.
pub struct Part<D, M> {
    datum: DatumId,
    region: Region,
    cuts: [CutsKey; AXES],
    axes: AxesKey,
    marker: PhantomData<fn() -> (D, M)>,
}

/// A part that a task reads.
pub type In<D> = Part<D, mode::Read>;
/// A part that a task reads and writes.
pub type InOut<D> = Part<D, mode::ReadWrite>;
/// A part that a task overwrites entirely. Its kernel may find unspecified values there.
pub type Out<D> = Part<D, mode::Write>;
/// A part that a task updates, in any order with its neighbours that hold it in the same way, but never at the same time.
pub type Commute<D> = Part<D, mode::Commute>;

impl<D> InOut<D> {
    #[doc(hidden)]
    pub fn whole(datum: &DatumState) -> Self {
        let (cuts, axes) = datum.grid.keys();
        Self { datum: datum.id, region: datum.grid.whole(), cuts, axes, marker: PhantomData }
    }
}

impl<D, M: Mode> Part<D, M> {
    /// The rows of the datum that it covers.
    pub fn rows(&self) -> Range<usize> {
        self.region.range(0)
    }

    /// The columns of the datum that it covers.
    pub fn cols(&self) -> Range<usize> {
        self.region.range(1)
    }

    /// Its numbers of rows and of columns.
    pub fn dim(&self) -> (usize, usize) {
        self.region.dim()
    }

    /// Its number of rows.
    pub fn nrows(&self) -> usize {
        self.dim().0
    }

    /// Its number of columns.
    pub fn ncols(&self) -> usize {
        self.dim().1
    }

    /// Its number of elements. The leading axes of a tensor, before its last three, are not counted.
    pub fn len(&self) -> usize {
        self.region.area()
    }

    /// Whether it has no element. An empty part orders no task.
    pub fn is_empty(&self) -> bool {
        self.region.is_empty()
    }

    /// Some of its rows, or of its objects, counted from its first.
    #[track_caller]
    #[inline]
    pub fn slice(self, rows: impl RangeBounds<usize>) -> Self {
        self.submatrix(rows, ..)
    }

    /// Some of its rows and columns, counted from its corner.
    #[track_caller]
    #[inline]
    pub fn submatrix(self, rows: impl RangeBounds<usize>, cols: impl RangeBounds<usize>) -> Self {
        self.narrowed_along(0, rows).narrowed_along(1, cols)
    }

    /// Some of its indices along one of the three axes of its box, counted from its first.
    #[doc(hidden)]
    #[track_caller]
    #[inline]
    pub fn narrowed_along(self, axis: usize, range: impl RangeBounds<usize>) -> Self {
        Self { region: self.region.with_range(axis, narrowed(self.region.range(axis), range)), ..self }
    }

    #[doc(hidden)]
    #[inline]
    pub fn region(&self) -> Region {
        self.region
    }

    #[doc(hidden)]
    pub fn overlaps<E, N>(&self, other: &Part<E, N>) -> bool {
        self.datum == other.datum && self.region.overlaps(&other.region)
    }

    #[doc(hidden)]
    pub fn axes(&self) -> Axes {
        self.axes.axes()
    }

    /// What is left without this many rows and columns on each side.
    #[track_caller]
    pub fn interior(self, (rows, cols): (usize, usize)) -> Self {
        self.submatrix(rows..self.nrows().saturating_sub(rows), cols..self.ncols().saturating_sub(cols))
    }

    /// The same box, to be read.
    pub fn input(self) -> In<D>
    where
        M: Grants<mode::Read>,
    {
        self.with_mode()
    }

    /// The same box, to be overwritten.
    pub fn output(self) -> Out<D>
    where
        M: Grants<mode::Write>,
    {
        self.with_mode()
    }

    /// The same box, in any mode that this one grants.
    pub fn with_mode<N: Mode>(self) -> Part<D, N>
    where
        M: Grants<N>,
    {
        Part { datum: self.datum, region: self.region, cuts: self.cuts, axes: self.axes, marker: PhantomData }
    }

    /// The same box, of a type of data that has the same memory. Views check that it does.
    #[doc(hidden)]
    pub fn cast<E>(self) -> Part<E, M> {
        Part { datum: self.datum, region: self.region, cuts: self.cuts, axes: self.axes, marker: PhantomData }
    }

    /// The datum's block borders along `axis`.
    #[doc(hidden)]
    #[track_caller]
    pub fn cuts(&self, axis: usize) -> Cuts {
        self.cuts[axis].cuts()
    }

    #[doc(hidden)]
    #[inline]
    pub fn claim(&self, form: Form) -> Claim {
        Claim { datum: self.datum, region: self.region, mode: M::USE, form, reduction: None }
    }
}

#[track_caller]
#[inline]
fn narrowed(whole: Range<usize>, bounds: impl RangeBounds<usize>) -> Range<usize> {
    let start = match bounds.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&start) => start.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match bounds.end_bound() {
        Bound::Included(&end) => end.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => whole.len(),
    };
    assert!(start <= end && end <= whole.len(), "{start}..{end} is not inside a part of length {}", whole.len());
    whole.start + start..whole.start + end
}

// By hand, because deriving would ask the same of `D` and `M`.
impl<D, M> Copy for Part<D, M> {}

impl<D, M> Clone for Part<D, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<D, M, N> PartialEq<Part<D, N>> for Part<D, M> {
    fn eq(&self, other: &Part<D, N>) -> bool {
        (self.datum, self.region) == (other.datum, other.region)
    }
}

impl<D, M> Eq for Part<D, M> {}

impl<D, M> fmt::Debug for Part<D, M> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}{:?}", self.datum, self.region)
    }
}
