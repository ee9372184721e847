//! A matrix that is read, with its transposition folded into the strides.

use ndarray::{ArrayView2, Axis};

use crate::{Op, Scalar};

/// A view whose entries may stand for their conjugates.
#[derive(Clone, Copy)]
pub(super) struct Operand<'a, T> {
    pub view: ArrayView2<'a, T>,
    pub conjugate: bool,
}

impl<'a, T: Scalar> Operand<'a, T> {
    pub fn new(op: Op, a: ArrayView2<'a, T>) -> Self {
        Operand { view: if op == Op::None { a } else { a.reversed_axes() }, conjugate: op == Op::Adjoint }
    }

    pub fn plain(a: ArrayView2<'a, T>) -> Self {
        Operand::new(Op::None, a)
    }

    pub fn adjoint(a: ArrayView2<'a, T>) -> Self {
        Operand::new(Op::Adjoint, a)
    }

    pub fn transposed(self) -> Self {
        Operand { view: self.view.reversed_axes(), ..self }
    }

    /// The same matrix with its rows and its columns in reverse order.
    pub fn reversed(mut self) -> Self {
        self.view.invert_axis(Axis(0));
        self.view.invert_axis(Axis(1));
        self
    }

    pub fn at(&self, i: usize, j: usize) -> T {
        let entry = self.view[[i, j]];
        if self.conjugate { entry.conj() } else { entry }
    }

    pub fn split_at(self, axis: Axis, index: usize) -> (Self, Self) {
        let (first, second) = self.view.split_at(axis, index);
        (Operand { view: first, ..self }, Operand { view: second, ..self })
    }

    /// The `size` rows and columns from `start` on.
    pub fn window(self, start: (usize, usize), size: (usize, usize)) -> Self {
        let rows = self.split_at(Axis(0), start.0).1.split_at(Axis(0), size.0).0;
        rows.split_at(Axis(1), start.1).1.split_at(Axis(1), size.1).0
    }
}
