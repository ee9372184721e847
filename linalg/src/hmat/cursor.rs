//! A block of an H-matrix with its leaves in hand, and what it does to vectors.

use std::ops::Range;

use froth_kernels::lowrank::thin_product;
use froth_kernels::{Op, Scalar};
use froth_partition::cluster::Block;
use ndarray::{ArrayView2, ArrayViewMut2, Axis, Slice};

use super::leaf::Leaf;

/// Where `inner` lies in `outer`.
pub(super) fn within(inner: Range<usize>, outer: Range<usize>) -> Range<usize> {
    inner.start - outer.start..inner.end - outer.start
}

/// A block of a matrix, whether as leaves in hand or as a part of a datum, which knows its children.
pub(super) trait Subtree: Clone {
    fn block(&self) -> &Block;
    fn child(&self, i: usize, j: usize) -> Self;
}

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a, T> {
    pub block: &'a Block,
    pub leaves: &'a [Leaf<T>],
}

pub(super) struct CursorMut<'a, T> {
    pub block: &'a Block,
    pub leaves: &'a mut [Leaf<T>],
}

impl<T: Scalar> Subtree for Cursor<'_, T> {
    fn block(&self) -> &Block {
        self.block
    }

    fn child(&self, i: usize, j: usize) -> Self {
        self.descend(self.block.child(i, j))
    }
}

impl<'a, T: Scalar> Cursor<'a, T> {
    fn descend(self, block: &'a Block) -> Self {
        Cursor { block, leaves: &self.leaves[within(block.leaves(), self.block.leaves())] }
    }

    pub fn leaf(self) -> Option<&'a Leaf<T>> {
        self.block.is_leaf().then(|| &self.leaves[0])
    }

    /// `y += alpha A x`, or `y += alpha Aᴴ x` without the diagonal leaves, which have no mirror image.
    pub fn multiply(self, alpha: T, op: Op, x: ArrayView2<T>, mut y: ArrayViewMut2<T>) {
        if let Some(leaf) = self.leaf().filter(|_| op == Op::None || !self.block.is_diagonal()) {
            return leaf.multiply(alpha, op, x, y);
        }
        for child in self.block.children() {
            let (rows, columns) =
                (within(child.rows(), self.block.rows()), within(child.columns(), self.block.columns()));
            let (to, from) = if op == Op::None { (rows, columns) } else { (columns, rows) };
            let (x, y) = (x.slice_axis(Axis(0), Slice::from(from)), y.slice_axis_mut(Axis(0), Slice::from(to)));
            self.descend(child).multiply(alpha, op, x, y);
        }
    }

    /// `x = op(L)⁻¹ x`, for a diagonal block of a factor.
    pub fn solve(self, op: Op, mut x: ArrayViewMut2<T>) {
        if let Some(leaf) = self.leaf() {
            let solution = thin_product(op, leaf.inverse(), x.view());
            return x.assign(&solution);
        }
        let (top, bottom) = x.split_at(Axis(0), self.block.child(0, 0).rows().len());
        let [(first, mut known), (second, mut rest)] =
            if op == Op::None { [(0, top), (1, bottom)] } else { [(1, bottom), (0, top)] };
        self.child(first, first).solve(op, known.view_mut());
        self.child(1, 0).multiply(-T::one(), op, known.view(), rest.view_mut());
        self.child(second, second).solve(op, rest);
    }
}

impl<'a, T> CursorMut<'a, T> {
    pub fn view(&self) -> Cursor<'_, T> {
        Cursor { block: self.block, leaves: self.leaves }
    }

    pub fn reborrow(&mut self) -> CursorMut<'_, T> {
        CursorMut { block: self.block, leaves: self.leaves }
    }

    /// The children, row by row: three of a diagonal block, four of any other.
    pub fn children<const N: usize>(self) -> [CursorMut<'a, T>; N] {
        let mut rest = self.leaves;
        std::array::from_fn(|index| {
            let block = &*self.block.children()[index];
            let leaves = rest.split_off_mut(..block.leaves().len()).expect("children share their parent's leaves");
            CursorMut { block, leaves }
        })
    }
}
