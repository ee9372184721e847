//! Building a matrix block by block, on the blocks' owners.

use std::sync::Arc;

use froth_core::{Failure, InOut, Kind, Out, Runtime, Scope};
use froth_partition::{Matrix, Placement, Tiles};
use ndarray::{ArrayViewMut2, s};

use crate::Scalar;

/// Sets a block, given its first row and column.
pub(super) type Filler<T> = Arc<dyn Fn(usize, usize, ArrayViewMut2<T>) -> Result<(), Failure> + Send + Sync>;

type Fill<T> = Kind<(Filler<T>, Out<Matrix<T>>)>;
fn fill_kind<T: Scalar>() -> &'static Fill<T> {
    &const {
        Fill::<T>::new("fill")
            .cpu(|cx, (filler, block)| filler(cx.args().1.rows().start, cx.args().1.cols().start, block))
    }
}

/// Submits `filler` on each of `blocks`.
pub(super) fn fill<T: Scalar>(s: &Scope, blocks: &[InOut<Matrix<T>>], filler: &Filler<T>) {
    blocks.iter().for_each(|&block| s.submit(fill_kind(), (filler.clone(), block)));
}

/// The blocks of `a`, down the columns; with `lower`, only those that reach the lower triangle.
pub(super) fn blocks_of<T: Scalar>(a: &Matrix<T>, lower: bool) -> Vec<InOut<Matrix<T>>> {
    a.part().blocks().t().iter().copied().filter(|block| !lower || block.rows().end > block.cols().start).collect()
}

/// A square matrix whose lower triangle is `entry(row, column)`, computed by tasks on the blocks' owners.
///
/// The rest is zero, and the blocks above the diagonal take no memory. It is all that [`cholesky`](super::cholesky) reads.
#[track_caller]
pub fn lower_from_fn<T: Scalar>(
    rt: &Runtime,
    size: usize,
    placement: Placement,
    entry: impl Fn(usize, usize) -> T + Send + Sync + 'static,
) -> Matrix<T> {
    let a = Matrix::zeros(rt, (size, size), placement);
    let filler: Filler<T> = Arc::new(move |top, left, mut block| {
        for (j, mut column) in (left..).zip(block.columns_mut()) {
            let above = j.saturating_sub(top).min(column.len());
            column.slice_mut(s![..above]).fill(T::zero());
            (above..column.len()).for_each(|i| column[i] = entry(top + i, j));
        }
        Ok(())
    });
    fill(rt, &blocks_of(&a, true), &filler);
    a
}
