//! A user's own data: values of any packable type, which may change size.

use crate::Placement;
use crate::sealed::Sealed;
use froth_core::internal::{AtomicStore, Cuts, Fetch, Grid, Region, Registration, Store};
use froth_core::mode::Mode;
use froth_core::{Args, Cpu, Failure, In, InOut, Kind, Out, Pack, Part, Result, Runtime, Split};
use std::marker::PhantomData;

/// One value that belongs to a runtime. Kernels see `&T` or `&mut T`, and it travels between ranks packed.
pub struct Object<T>(Objects<T>);

/// An array of values that belongs to a runtime. Kernels see any range of it as `&[T]` or `&mut [T]`.
///
/// To a [`Placement`] it is a matrix of one column. Its blocks are only units of ownership: a view may span them.
pub struct Objects<T> {
    registration: Registration,
    value: PhantomData<T>,
}

#[track_caller]
fn temporary<T: Pack + Default, Temporary, D, M: Mode>(
    s: &Split,
    len: usize,
    bytes: usize,
    near: Part<D, M>,
) -> InOut<Temporary> {
    let store = AtomicStore::new((0..len).map(|_| T::default()), |_| bytes);
    Part::whole(&s.temporary(Grid::new((len, 1), [Cuts::none(), Cuts::none()]), Store::Atomic(store), near))
}

impl<T: Pack + Default> Object<T> {
    /// Takes a value, on rank 0.
    pub fn new(rt: &Runtime, value: T) -> Self {
        Self::placed(rt, value, Placement::single())
    }

    /// Takes a value, on the rank that owns the first block of `placement`. The other ranks drop theirs.
    #[track_caller]
    pub fn placed(rt: &Runtime, value: T, placement: Placement) -> Self {
        Self(Objects::placed(rt, vec![value], placement))
    }

    /// Submits a one-off task, as [`spawn`](froth_core::Scope::spawn) does, and gives what it returns as an object.
    ///
    /// That is the handle to the result: later tasks can take it, and [`into_inner`](Self::into_inner) waits for this task alone.
    #[track_caller]
    pub fn spawn<A: Args, F>(rt: &Runtime, args: A, kernel: F) -> Self
    where
        F: for<'a> FnOnce(&Cpu<'a, A>, A::View<'a>) -> Result<T, Failure> + Send + 'static,
    {
        let rank = rt.runner_of(&args);
        let result =
            Self(Objects::blank_in(rt, 1, Placement::single().owners(move |_, _, _| rank), |_| size_of::<T>()));
        rt.spawn((args, result.part().output()), |cx, (views, result)| {
            *result = kernel(&cx.with_args(&cx.args().0), views)?;
            Ok(())
        });
        result
    }

    /// A default value for a split body's children, with the owner of `near`. It is dropped after its last user.
    #[track_caller]
    pub fn temp<D, M: Mode>(s: &Split, near: Part<D, M>) -> InOut<Self> {
        Self::temp_of_size(s, size_of::<T>(), near)
    }

    /// The same, with an estimate of the packed size that it will have, for the budget of copies and the simulator.
    #[track_caller]
    pub fn temp_of_size<D, M: Mode>(s: &Split, bytes: usize, near: Part<D, M>) -> InOut<Self> {
        temporary::<T, _, _, _>(s, 1, bytes, near)
    }

    /// The object, as a part. A reference to it also does as an argument.
    #[inline]
    pub fn part(&self) -> InOut<Self> {
        Part::whole(self.0.registration.datum())
    }

    /// Waits for the object's tasks, and gives its value to every rank.
    pub fn into_inner(self) -> Result<T> {
        Ok(self.0.into_vec()?.pop().unwrap_or_default())
    }
}

impl<T: Pack + Default> Objects<T> {
    /// Takes values as one block, on rank 0.
    pub fn new(rt: &Runtime, values: Vec<T>) -> Self {
        Self::placed(rt, values, Placement::single())
    }

    /// Takes values, and cuts them into blocks. Each rank keeps only its own.
    #[track_caller]
    pub fn placed(rt: &Runtime, mut values: Vec<T>, placement: Placement) -> Self {
        Self::from_fn(rt, values.len(), placement, |_| size_of::<T>(), |index| std::mem::take(&mut values[index]))
    }

    /// Makes `value(index)` on the owner of each index, before it returns.
    ///
    /// `bytes(index)` estimates the packed size that a value will have, for the budget of copies. It must be the same on
    /// every rank.
    #[track_caller]
    pub fn from_fn(
        rt: &Runtime,
        len: usize,
        placement: Placement,
        bytes: impl Fn(usize) -> usize,
        mut value: impl FnMut(usize) -> T,
    ) -> Self {
        let objects = Self::blank_in(rt, len, placement, bytes);
        // It fails only if the job has ended, which the next call that waits reports.
        _ = rt.visit_local(objects.part().output(), |piece| {
            piece.rows.zip(piece.view).for_each(|(index, slot)| *slot = value(index))
        });
        objects
    }

    #[track_caller]
    fn blank_in(rt: &Runtime, len: usize, placement: Placement, bytes: impl Fn(usize) -> usize) -> Self {
        let (grid, owners) = placement.resolve(&[len, 1], rt.ranks());
        let store = Store::Atomic(AtomicStore::new((0..len).map(|_| T::default()), bytes));
        Self { registration: Registration::new(rt, grid, owners, store), value: PhantomData }
    }

    /// A copy in another placement, made by tasks.
    #[track_caller]
    pub fn redistributed(&self, rt: &Runtime, placement: Placement) -> Self
    where
        T: Clone,
    {
        let datum = self.registration.datum();
        let target =
            Self::blank_in(rt, self.len(), placement, |at| datum.weight(&Region::new(at..at + 1, 0..1)) as usize);
        rt.submit(copy_kind(), (self, &target));
        target
    }

    /// The rank that owns an object now.
    #[track_caller]
    pub fn owner(&self, index: usize) -> usize {
        self.registration.datum().first_owner(&Region::new(self.part().at(index).rows(), 0..1))
    }

    /// Default values for a split body's children, with the owner of `near`. They are dropped after their last user.
    #[track_caller]
    pub fn temp<D, M: Mode>(s: &Split, len: usize, near: Part<D, M>) -> InOut<Self> {
        temporary::<T, _, _, _>(s, len, size_of::<T>(), near)
    }

    /// The same, spread as by [`Matrix::spread_temp`](crate::Matrix::spread_temp).
    #[track_caller]
    pub fn spread_temp(s: &Split, len: usize, placement: Placement) -> InOut<Self> {
        let (grid, owners) = placement.resolve_in(&[len, 1], s);
        let store = AtomicStore::new((0..len).map(|_| T::default()), |_| size_of::<T>());
        Part::whole(&s.spread_temporary(grid, Store::Atomic(store), owners))
    }

    /// All of them, as a part, which [`slice`](Part::slice) narrows. A reference to them also does as an argument.
    #[inline]
    pub fn part(&self) -> InOut<Self> {
        Part::whole(self.registration.datum())
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.part().len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Waits for the objects' tasks, and gives their values to every rank. On one rank they are moved, and are
    /// refused only if they could not have travelled.
    pub fn into_vec(self) -> Result<Vec<T>> {
        let rt = self.registration.runtime();
        if rt.ranks() > 1 {
            return rt.fetch(&self);
        }
        let mut values = Self::blank(&[self.len(), 1]);
        rt.visit_local(self.part(), |piece| values[piece.rows].swap_with_slice(piece.view))?;
        values.iter().try_for_each(T::check_travel)?;
        Ok(values)
    }
}

type CopyKind<T> = Kind<(In<Objects<T>>, Out<Objects<T>>)>;
fn copy_kind<T: Pack + Default + Clone>() -> &'static CopyKind<T> {
    &const {
        CopyKind::<T>::new("copy")
            .cpu(|_, (from, to)| {
                to.clone_from_slice(from);
                Ok(())
            })
            .split(|s, args| s.divide(copy_kind(), args))
    }
}

/// Gives parts of [`Objects`] the method `at`. Only froth implements it.
pub trait At: Sealed {
    /// A part of an [`Object`], in the same mode.
    type One;

    /// The object with this index, counted from the part's first. A kernel sees the value itself, and not a slice.
    fn at(self, index: usize) -> Self::One;
}

impl<T, M: Mode> At for Part<Objects<T>, M> {
    type One = Part<Object<T>, M>;

    #[track_caller]
    fn at(self, index: usize) -> Self::One {
        self.slice(index..=index).cast()
    }
}

impl<T: Pack + Default> Fetch for Object<T> {
    type Owned = T;

    fn blank(_: &[usize]) -> T {
        T::default()
    }

    fn fill(owned: &mut T, _: Region, packed: &[u8]) -> Result<(), Failure> {
        AtomicStore::unpack_into(std::slice::from_mut(owned), packed)
    }
}

impl<T: Pack + Default> Fetch for Objects<T> {
    type Owned = Vec<T>;

    fn blank(shape: &[usize]) -> Vec<T> {
        (0..shape[0] * shape[1]).map(|_| T::default()).collect()
    }

    fn fill(owned: &mut Vec<T>, at: Region, packed: &[u8]) -> Result<(), Failure> {
        AtomicStore::unpack_into(&mut owned[at.range(0)], packed)
    }
}
