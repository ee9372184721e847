//! Solves and products with a triangular matrix.

use ndarray::{ArrayView2, ArrayViewMut2, Axis};

use super::middle;
use super::operand::Operand;
use super::packed::{multiply, solve_upper};
use super::product::add_product;
use super::scratch::Scratch;
use crate::scalar::compiled_once;
use crate::{Diagonal, Op, Scalar, Side, Triangle};

/// Overwrites `B` with `op(A)⁻¹ B` (on the left) or `B op(A)⁻¹` (on the right), for a triangular `A`.
#[track_caller]
pub fn trsm<T: Scalar>(
    side: Side,
    triangle: Triangle,
    op: Op,
    diagonal: Diagonal,
    a: ArrayView2<T>,
    b: ArrayViewMut2<T>,
) {
    let (a, triangle, b) = on_the_right(side, triangle, op, a, b);
    compiled_once!(solve as fn(Triangle, Diagonal, Operand<T>, ArrayViewMut2<T>))(triangle, diagonal, a, b);
}

/// Overwrites `B` with `op(A) B` (on the left) or `B op(A)` (on the right), for a triangular `A`.
#[track_caller]
pub fn trmm<T: Scalar>(
    side: Side,
    triangle: Triangle,
    op: Op,
    diagonal: Diagonal,
    a: ArrayView2<T>,
    b: ArrayViewMut2<T>,
) {
    let (a, triangle, b) = on_the_right(side, triangle, op, a, b);
    compiled_once!(apply as fn(Triangle, Diagonal, Operand<T>, ArrayViewMut2<T>))(triangle, diagonal, a, b);
}

/// The same problem with a plain triangle on the right.
#[track_caller]
fn on_the_right<'a, 'b, T: Scalar>(
    side: Side,
    triangle: Triangle,
    op: Op,
    a: ArrayView2<'a, T>,
    b: ArrayViewMut2<'b, T>,
) -> (Operand<'a, T>, Triangle, ArrayViewMut2<'b, T>) {
    let n = if side == Side::Left { b.nrows() } else { b.ncols() };
    assert!(a.dim() == (n, n), "a triangle of shape {:?} does not fit on the {side:?} of {:?}", a.dim(), b.dim());
    let (a, triangle) = (Operand::new(op, a), triangle.after(op));
    match side {
        Side::Right => (a, triangle, b),
        Side::Left => (a.transposed(), triangle.after(Op::Transpose), b.reversed_axes()),
    }
}

/// `B A` cut in two, so that it is `[B₁ A₁, B₁ coupling + B₂ A₂]` in one order or the other.
struct Halves<'a, 'b, T> {
    first: (Operand<'a, T>, ArrayViewMut2<'b, T>),
    coupling: Operand<'a, T>,
    second: (Operand<'a, T>, ArrayViewMut2<'b, T>),
}

fn halves<'a, 'b, T: Scalar>(triangle: Triangle, a: Operand<'a, T>, b: ArrayViewMut2<'b, T>) -> Halves<'a, 'b, T> {
    let cut = middle(b.ncols());
    let (top, bottom) = a.split_at(Axis(0), cut);
    let ((a11, a12), (a21, a22)) = (top.split_at(Axis(1), cut), bottom.split_at(Axis(1), cut));
    let (b1, b2) = b.split_at(Axis(1), cut);
    match triangle {
        Triangle::Upper => Halves { first: (a11, b1), coupling: a12, second: (a22, b2) },
        Triangle::Lower => Halves { first: (a22, b2), coupling: a21, second: (a11, b1) },
    }
}

fn solve<T: Scalar>(triangle: Triangle, diagonal: Diagonal, a: Operand<T>, mut b: ArrayViewMut2<T>) {
    // Packing a triangle is slow, and pays only over many rows.
    let largest_packed = (2 * b.nrows()).clamp(24, if T::IS_COMPLEX { 96 } else { 192 });
    if b.is_empty() {
    } else if b.ncols() > largest_packed {
        let Halves { mut first, coupling, mut second } = halves(triangle, a, b);
        solve(triangle, diagonal, first.0, first.1.view_mut());
        add_product(-T::one(), Operand::plain(first.1.view()), coupling, second.1.view_mut());
        solve(triangle, diagonal, second.0, second.1);
    } else if triangle == Triangle::Upper {
        solve_upper(diagonal, a, b);
    } else {
        b.invert_axis(Axis(1));
        solve_upper(diagonal, a.reversed(), b);
    }
}

fn apply<T: Scalar>(triangle: Triangle, diagonal: Diagonal, a: Operand<T>, b: ArrayViewMut2<T>) {
    const LARGEST_FILLED: usize = 64;
    let n = b.ncols();
    if n > LARGEST_FILLED {
        let Halves { first, coupling, mut second } = halves(triangle, a, b);
        apply(triangle, diagonal, second.0, second.1.view_mut());
        add_product(T::one(), Operand::plain(first.1.view()), coupling, second.1);
        return apply(triangle, diagonal, first.0, first.1);
    }
    let (mut filled, mut copy) = (Scratch::new(n * n), Scratch::new(b.len()));
    for (j, i) in (0..n).flat_map(|j| (0..n).map(move |i| (j, i))) {
        filled[j * n + i] = match diagonal {
            Diagonal::Unit if i == j => T::one(),
            _ if i == j || (i > j) == (triangle == Triangle::Lower) => a.at(i, j),
            _ => T::zero(),
        };
    }
    let is_row_major = b.strides()[1] == 1;
    let mut copy = if is_row_major { copy.matrix((n, b.nrows())).reversed_axes() } else { copy.matrix(b.dim()) };
    super::copy(b.view(), copy.view_mut());
    multiply(None, T::one(), Operand::plain(copy.view()), Operand::plain(filled.matrix((n, n)).view()), T::zero(), b);
}
