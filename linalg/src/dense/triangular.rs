//! Triangular solves.

use std::ops::Range;

use froth_core::{In, InOut, IntoArgs, Kind, Scope, TaskBuilder, Value};
use froth_kernels as kernels;
use froth_partition::Matrix;

use super::cut::{Dimension, halve};
use super::product::{Gemm, beside_larger, window};
use super::{cuda, flops};
use crate::{Diagonal, Op, Scalar, Side, Triangle};

/// Submits `B = op(A)⁻¹ B` (on the left) or `B = B op(A)⁻¹` (on the right), for a triangular `A`.
///
/// As in BLAS, a zero on the diagonal is not looked for, and yields infinities or NaN.
///
/// # Panics
/// If the shapes do not match, or if `B` overlaps `A`.
#[track_caller]
pub fn trsm<T: Scalar>(
    s: &Scope,
    side: Side,
    triangle: Triangle,
    diagonal: Diagonal,
    (op, a): (Op, impl IntoArgs<In<Matrix<T>>>),
    b: impl IntoArgs<InOut<Matrix<T>>>,
) {
    let (a, b) = (a.into_args(), b.into_args());
    let n = if side == Side::Left { b.nrows() } else { b.ncols() };
    assert!(a.dim() == (n, n), "a matrix of shape {:?} does not fit on the {side:?} of shape {:?}", a.dim(), b.dim());
    Trsm { side, triangle, op, diagonal }.task(s, a, b).submit();
}

/// The plain arguments of `trsm`.
#[derive(Clone, Copy)]
pub(super) struct Trsm {
    pub side: Side,
    pub triangle: Triangle,
    pub op: Op,
    pub diagonal: Diagonal,
}

impl Value for Trsm {}

impl Trsm {
    #[track_caller]
    pub fn task<T: Scalar>(self, s: &Scope, a: In<Matrix<T>>, b: InOut<Matrix<T>>) -> TaskBuilder<'_> {
        beside_larger(s.task(trsm_kind(), (self, a, b)), a, b)
    }
}

type TrsmKind<T> = Kind<(Trsm, In<Matrix<T>>, InOut<Matrix<T>>)>;
fn trsm_kind<T: Scalar>() -> &'static TrsmKind<T> {
    &const {
        TrsmKind::<T>::new("trsm")
            .cost(|(_, a, b)| flops::<T>(1.0, [a.nrows(), b.nrows(), b.ncols()]))
            .cpu(|_, (how, a, b)| {
                kernels::trsm(how.side, how.triangle, how.op, how.diagonal, a, b);
                Ok(())
            })
            .cuda(|gpu, (how, a, b)| cuda::trsm(gpu, how, a, b))
            .split(|s, (how, a, b)| {
                if b.is_empty() {
                    return;
                }
                let on_left = how.side == Side::Left;
                let (coupled, independent) = Dimension::both(if on_left { Op::None } else { Op::Transpose }, b.input());
                let Some([mut steps, sets]) = halve(s, [coupled.and(Dimension::diagonal(a)), independent]) else {
                    return;
                };
                if (how.triangle.after(how.op) == Triangle::Lower) != on_left {
                    steps.reverse();
                }
                for set in sets {
                    let x = |k: &Range<usize>| match on_left {
                        true => b.submatrix(k.clone(), set.clone()),
                        false => b.submatrix(set.clone(), k.clone()),
                    };
                    for (index, k) in steps.iter().enumerate() {
                        how.task(s, window(how.op, a, k, k), x(k)).submit();
                        for i in &steps[index + 1..] {
                            let update = match on_left {
                                // Bi -= Aik Xk
                                true => Gemm::subtract(how.op, Op::None).task(
                                    s,
                                    window(how.op, a, i, k),
                                    x(k).input(),
                                    x(i),
                                ),
                                // Bi -= Xk Aki
                                false => Gemm::subtract(Op::None, how.op).task(
                                    s,
                                    x(k).input(),
                                    window(how.op, a, k, i),
                                    x(i),
                                ),
                            };
                            update.submit();
                        }
                    }
                }
            })
    }
}
