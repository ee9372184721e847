//! The Cholesky factorization.

use ndarray::{ArrayViewMut2, Axis};
use num_traits::One;

use super::packed::vectorized;
use super::{column, herk, middle, trsm};
use crate::scalar::compiled_once;
use crate::{Diagonal, NotPositiveDefinite, Op, Real, Scalar, Side, Triangle};

/// The largest matrix that is factored column by column.
const SMALL: usize = 24;

/// Overwrites the lower triangle of `A` with `L`, where `A = L Lᴴ`. The strict upper triangle is left alone.
///
/// An error counts rows from `first_row`, and leaves `A` partly factored.
#[track_caller]
pub fn potrf<T: Scalar>(a: ArrayViewMut2<T>, first_row: usize) -> Result<(), NotPositiveDefinite> {
    assert!(a.is_square(), "Cholesky needs a square matrix, not shape {:?}", a.dim());
    compiled_once!(factor as fn(ArrayViewMut2<T>, usize) -> Result<(), NotPositiveDefinite>)(a, first_row)
}

fn factor<T: Scalar>(a: ArrayViewMut2<T>, first_row: usize) -> Result<(), NotPositiveDefinite> {
    if a.nrows() <= SMALL {
        return vectorized(
            #[inline(always)]
            || factor_small(a, first_row),
        );
    }
    let (cut, one) = (middle(a.nrows()), T::Real::one());
    let (top, bottom) = a.split_at(Axis(0), cut);
    let (mut a11, (mut a21, mut a22)) = (top.split_at(Axis(1), cut).0, bottom.split_at(Axis(1), cut));
    factor(a11.view_mut(), first_row)?;
    trsm(Side::Right, Triangle::Lower, Op::Adjoint, Diagonal::Stored, a11.view(), a21.view_mut());
    herk(Triangle::Lower, Op::None, -one, a21.view(), one, a22.view_mut());
    factor(a22, first_row + cut)
}

/// Works on whole columns of a copy: their fixed length keeps them in registers.
#[inline(always)]
fn factor_small<T: Scalar>(mut a: ArrayViewMut2<T>, first_row: usize) -> Result<(), NotPositiveDefinite> {
    let n = a.nrows();
    let mut l = [[T::zero(); SMALL]; SMALL];
    for j in 0..n {
        let mut rest = [T::zero(); SMALL];
        (j..n).for_each(|i| rest[i] = a[[i, j]]);
        for earlier in &l[..j] {
            column::subtract_multiple(&mut rest, earlier[j].conj(), earlier);
        }
        l[j] = rest;
        let pivot = l[j][j].re();
        if !(pivot.to_f64() > 0.0 && pivot.is_finite()) {
            return Err(NotPositiveDefinite { row: first_row + j, pivot: pivot.to_f64() });
        }
        let root = pivot.sqrt();
        let reciprocal = T::Real::one() / root;
        l[j] = rest.map(|entry| entry.scale(reciprocal));
        l[j][..j].fill(T::zero());
        l[j][j] = T::from_real(root);
        (j..n).for_each(|i| a[[i, j]] = l[j][i]);
    }
    Ok(())
}
