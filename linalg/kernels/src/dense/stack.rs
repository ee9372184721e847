//! A tall matrix that lies in several blocks, one above the other.

use ndarray::{ArrayView2, ArrayViewMut2, Axis};

use super::scratch::Scratch;
use crate::Scalar;

/// Blocks of equal width, from top to bottom. The first is at least as tall as the stack is wide.
pub(super) struct Stack<'a, T>(pub Vec<ArrayViewMut2<'a, T>>);

impl<'a, T: Scalar> Stack<'a, T> {
    #[track_caller]
    pub fn new(blocks: &'a mut [ArrayViewMut2<T>]) -> Self {
        let (rows, columns) = blocks.first().expect("a stack has a block").dim();
        assert!(rows >= columns, "the first block, of shape {:?}, is wider than tall", (rows, columns));
        assert!(blocks.iter().all(|block| block.ncols() == columns), "stacked blocks differ in width");
        Stack(blocks.iter_mut().map(|block| block.view_mut()).collect())
    }

    pub fn width(&self) -> usize {
        self.0[0].ncols()
    }

    pub fn reborrow(&mut self) -> Stack<'_, T> {
        Stack(self.0.iter_mut().map(|block| block.view_mut()).collect())
    }

    pub fn views(&self) -> Vec<ArrayView2<'_, T>> {
        self.0.iter().map(|block| block.view()).collect()
    }

    pub fn split_columns(self, index: usize) -> (Self, Self) {
        let (left, right) = self.0.into_iter().map(|block| block.split_at(Axis(1), index)).unzip();
        (Stack(left), Stack(right))
    }

    /// Takes the top `rows` off the first block.
    pub fn split_top(mut self, rows: usize) -> (ArrayViewMut2<'a, T>, Self) {
        let (top, rest) = self.0.remove(0).split_at(Axis(0), rows);
        self.0.insert(0, rest);
        (top, self)
    }

    /// Runs `work` on a contiguous, column-major copy, whose height it is given, and copies the result back.
    pub fn through_copy<R>(mut self, work: impl FnOnce(&mut [T], usize) -> R) -> R {
        let shape = (self.0.iter().map(|block| block.nrows()).sum(), self.width());
        let mut copy = Scratch::new(shape.0 * shape.1);
        self.pair_with(copy.matrix(shape), |block, rows| super::copy(block.view(), rows));
        let result = work(&mut copy, shape.0);
        self.pair_with(copy.matrix(shape), |block, rows| super::copy(rows.view(), block));
        result
    }

    fn pair_with(&mut self, mut rest: ArrayViewMut2<T>, visit: fn(ArrayViewMut2<T>, ArrayViewMut2<T>)) {
        for block in &mut self.0 {
            let rows;
            (rows, rest) = rest.split_at(Axis(0), block.nrows());
            visit(block.view_mut(), rows);
        }
    }
}
