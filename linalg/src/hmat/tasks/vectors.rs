//! Products and triangular solves with dense vectors. They run where the leaves are, so only vectors travel.

use std::ops::Range;

use froth_core::mode::Mode;
use froth_core::{In, InOut, Kind, Part, Scope};
use froth_kernels::{Op, Scalar};
use froth_partition::Matrix;

use super::super::cursor::{Subtree, within};
use super::{Input, cursor, weight};

/// Vectors, one in each row: the entries for a point are then adjacent.
pub type Vectors<T> = Matrix<T>;

fn at<T, M: Mode>(x: Part<Vectors<T>, M>, inner: Range<usize>, outer: Range<usize>) -> Part<Vectors<T>, M> {
    x.submatrix(.., within(inner, outer))
}

fn op(is_adjoint: bool) -> Op {
    if is_adjoint { Op::Adjoint } else { Op::None }
}

type Multiply<T> = Kind<(f64, bool, Input<T>, In<Vectors<T>>, InOut<Vectors<T>>)>;

/// Submits `y += alpha A x`, or `y += alpha Aᴴ x` without the diagonal leaves.
pub fn multiply<T: Scalar>(
    scope: &Scope,
    alpha: f64,
    is_adjoint: bool,
    a: Input<T>,
    x: In<Vectors<T>>,
    y: InOut<Vectors<T>>,
) {
    let kind = &const {
        Multiply::<T>::new("h_multiply")
            .extent(|(_, _, a, ..)| a.0.rows().len())
            .cost(|(_, _, a, x, _)| 2.0 * weight(&a.0) * x.nrows().max(8) as f64)
            .cpu(|_, (alpha, is_adjoint, a, x, y)| {
                cursor(&a).multiply(T::from_f64(alpha), op(is_adjoint), x.reversed_axes(), y.reversed_axes());
                Ok(())
            })
            .split(|s, (alpha, is_adjoint, a, x, y)| {
                if a.0.is_leaf() {
                    return s.decline();
                }
                for (i, j) in [(0, 0), (0, 1), (1, 0), (1, 1)].into_iter().filter(|(i, j)| i >= j || !a.0.is_diagonal())
                {
                    let child = a.child(i, j);
                    let (rows, columns) = ((child.0.rows(), a.0.rows()), (child.0.columns(), a.0.columns()));
                    let (to, from) = if is_adjoint { (columns, rows) } else { (rows, columns) };
                    multiply(s, alpha, is_adjoint, child, at(x, from.0, from.1), at(y, to.0, to.1));
                }
            })
    };
    let leaves = a.1;
    scope.task(kind, (alpha, is_adjoint, a, x, y)).on(leaves).submit();
}

type Substitute<T> = Kind<(bool, Input<T>, InOut<Vectors<T>>)>;

/// Submits `x = L⁻¹ x` or `x = L⁻ᴴ x`.
pub fn substitute<T: Scalar>(scope: &Scope, is_adjoint: bool, l: Input<T>, x: InOut<Vectors<T>>) {
    let kind = &const {
        Substitute::<T>::new("h_substitute")
            .extent(|(_, l, _)| l.0.rows().len())
            .cost(|(_, l, x)| 2.0 * weight(&l.0) * x.nrows().max(8) as f64)
            .cpu(|_, (is_adjoint, l, x)| {
                cursor(&l).solve(op(is_adjoint), x.reversed_axes());
                Ok(())
            })
            .split(|s, (is_adjoint, l, x)| {
                if l.0.is_leaf() {
                    return s.decline();
                }
                let half = |k| at(x, l.0.child(k, k).rows(), l.0.rows());
                let (first, second) = if is_adjoint { (1, 0) } else { (0, 1) };
                substitute(s, is_adjoint, l.child(first, first), half(first));
                multiply(s, -1.0, is_adjoint, l.child(1, 0), half(first).input(), half(second));
                substitute(s, is_adjoint, l.child(second, second), half(second));
            })
    };
    let leaves = l.1;
    scope.task(kind, (is_adjoint, l, x)).on(leaves).submit();
}
