//! Dense matrices.

use crate::{Placement, Tensor, views};
use froth_core::internal::{Fetch, Region, Registration, Store};
use froth_core::mode::Mode;
use froth_core::{BorrowingScope, Failure, InOut, Kind, Out, Part, Result, Runtime, Split};
use ndarray::{Array2, ArrayViewMut2, Ix2, Zip, s};
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

/// What a [`Matrix`] can hold: plain bytes, such as numbers, of which zeros are a value.
#[diagnostic::on_unimplemented(
    message = "a `Matrix` cannot hold `{Self}`",
    note = "give a struct of numbers `#[repr(C)]`, `#[derive(Clone, Copy, froth::bytemuck::Pod, froth::bytemuck::Zeroable)]` \
            and `#[bytemuck(crate = \"froth::bytemuck\")]`; keep any other type in `Objects`"
)]
pub trait Element: bytemuck::Pod + Send + Sync {}

#[diagnostic::do_not_recommend]
impl<T: bytemuck::Pod + Send + Sync> Element for T {}

/// A dense matrix that belongs to a runtime. Kernels see its parts as `ndarray` views.
///
/// A vector is a matrix of one column. Dropping a matrix frees it after its last task. It blocks only if much other
/// dropped data is still in use.
pub struct Matrix<T = f64> {
    registration: Registration,
    element: PhantomData<T>,
}

type Fill<T, F> = Kind<(Arc<F>, Out<Matrix<T>>)>;

/// A kind for each function, so that each has its own model of its time.
fn fill<T: Element, F: Fn(usize, usize) -> T + Send + Sync + 'static>() -> &'static Fill<T, F> {
    &const {
        Fill::<T, F>::new("fill")
            .cpu(|cx, (entry, view)| {
                let (top, left) = (cx.args().1.rows().start, cx.args().1.cols().start);
                Zip::indexed(view.reversed_axes()).for_each(|(j, i), element| *element = entry(top + i, left + j));
                Ok(())
            })
            .split(|s, args| s.divide(fill(), args))
    }
}

impl<T: Element> Matrix<T> {
    /// Takes an array as one block, on rank 0.
    pub fn new(rt: &Runtime, array: Array2<T>) -> Self {
        Self::placed(rt, array, Placement::single())
    }

    /// Takes an array, which is the same on every rank, and cuts it into blocks.
    ///
    /// On one rank the blocks are views into it, in either memory order. On several, or with a disk, each keeps a
    /// copy of its own blocks.
    #[track_caller]
    pub fn placed(rt: &Runtime, array: Array2<T>, placement: Placement) -> Self {
        if !rt.can_adopt() {
            let copy = |rows, cols, block: ArrayViewMut2<T>| {
                Zip::from(block).and(array.slice(s![rows, cols])).for_each(|to, &from| *to = from)
            };
            return Self::from_blocks(rt, array.dim(), placement, copy);
        }
        let (grid, owners) = placement.resolve(array.shape(), 1);
        Self::of(Registration::new(rt, grid, owners, Store::Dense(views::adopt(array))))
    }

    /// A matrix of zeros. A block takes memory only once it is used.
    #[track_caller]
    pub fn zeros(rt: &Runtime, shape: (usize, usize), placement: Placement) -> Self {
        Self::of(Tensor::<T, Ix2>::zeros(rt, shape, placement).registration)
    }

    /// A matrix of `entry(row, column)`, computed by tasks on the blocks' owners.
    #[track_caller]
    pub fn from_fn(
        rt: &Runtime,
        shape: (usize, usize),
        placement: Placement,
        entry: impl Fn(usize, usize) -> T + Send + Sync + 'static,
    ) -> Self {
        let matrix = Self::zeros(rt, shape, placement);
        rt.submit(fill(), (Arc::new(entry), &matrix));
        matrix
    }

    /// A matrix whose blocks `fill(rows, columns, block)` sets, from zeros, on their owners and before this returns.
    #[track_caller]
    pub fn from_blocks(
        rt: &Runtime,
        shape: (usize, usize),
        placement: Placement,
        mut fill: impl FnMut(Range<usize>, Range<usize>, ArrayViewMut2<T>),
    ) -> Self {
        let matrix = Self::zeros(rt, shape, placement);
        // It fails only if the job has ended, which the next call that waits reports.
        _ = rt.visit_local(matrix.part().output(), |piece| fill(piece.rows, piece.cols, piece.view));
        matrix
    }

    /// A matrix that stands for `array` until the scope ends, when `array` gets its values unless a task has failed.
    ///
    /// The values are copied in and out. The array must be the same on every rank.
    #[track_caller]
    pub fn borrowed<'env>(
        s: &BorrowingScope<'env>,
        mut array: ArrayViewMut2<'env, T>,
        placement: Placement,
    ) -> InOut<Self> {
        let matrix = Self::placed(s, array.to_owned(), placement);
        let part = matrix.part();
        s.at_end(move || matrix.into_array().map(|values| array.assign(&values)));
        part
    }

    /// A block of zeros for a split body's children, with the owner of `near`. It is freed after its last user.
    #[track_caller]
    pub fn temp<D, M: Mode>(s: &Split, shape: (usize, usize), near: Part<D, M>) -> InOut<Self> {
        Tensor::<T, Ix2>::temp(s, shape, near).cast()
    }

    /// Zeros for a split body's children, spread over [the owners of its arguments](Split::team) as `placement` would spread
    /// them over all ranks. A block takes memory only once it is used, and all are freed after their last user.
    ///
    /// With [`Placement::among`] it is spread over a share of those owners, and so a child that takes it runs there.
    #[track_caller]
    pub fn spread_temp(s: &Split, shape: (usize, usize), placement: Placement) -> InOut<Self> {
        Tensor::<T, Ix2>::spread_temp(s, shape, placement).cast()
    }

    fn of(registration: Registration) -> Self {
        Self { registration, element: PhantomData }
    }

    /// All of it, as a part. A reference to the matrix also does as an argument.
    pub fn part(&self) -> InOut<Self> {
        Part::whole(self.registration.datum())
    }

    /// The numbers of rows and of columns.
    pub fn dim(&self) -> (usize, usize) {
        self.part().dim()
    }

    /// The rank that owns an element now.
    #[track_caller]
    pub fn owner(&self, row: usize, column: usize) -> usize {
        let element = self.part().submatrix(row..=row, column..=column);
        self.registration.datum().first_owner(&Region::new(element.rows(), element.cols()))
    }

    /// Waits for the matrix's tasks, and gives it to every rank: as the array that it was made from, if it runs in that.
    pub fn into_array(self) -> Result<Array2<T>> {
        let part = self.part();
        match self.registration.into_adopted()? {
            Ok(array) => Ok(*array.downcast().expect("a matrix adopts an array of its own type")),
            Err(registration) => registration.runtime().fetch(part),
        }
    }
}

impl<T: Element> Fetch for Matrix<T> {
    type Owned = Array2<T>;

    fn blank(shape: &[usize]) -> Array2<T> {
        Tensor::<T, Ix2>::blank(shape)
    }

    fn fill(owned: &mut Array2<T>, at: Region, packed: &[u8]) -> Result<(), Failure> {
        Tensor::<T, Ix2>::fill(owned, at, packed)
    }
}
