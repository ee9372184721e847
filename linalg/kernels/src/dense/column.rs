//! Loops over one contiguous column, for the narrow ends of the factorizations.
//!
//! Reductions keep a fixed number of partial results, so that they vectorize and still have one order everywhere.

use num_traits::Zero;

use crate::{Real, Scalar};

const LANES: usize = 16;

/// `y -= factor x`
#[inline(always)]
pub(super) fn subtract_multiple<T: Scalar>(y: &mut [T], factor: T, x: &[T]) {
    for (y, &x) in y.iter_mut().zip(x) {
        *y -= factor * x;
    }
}

/// `x /= divisor`
#[inline(always)]
pub(super) fn divide<T: Scalar>(x: &mut [T], divisor: T) {
    let reciprocal = T::one().divide(divisor);
    if reciprocal.is_finite() {
        for x in x {
            *x *= reciprocal;
        }
    } else {
        x.iter_mut().for_each(|x| *x = x.divide(divisor));
    }
}

/// `xᴴ y`
#[inline(always)]
pub(super) fn dot<T: Scalar>(x: &[T], y: &[T]) -> T {
    let ((x_chunks, x_rest), (y_chunks, y_rest)) = (x.as_chunks::<LANES>(), y.as_chunks::<LANES>());
    let mut sums = [T::zero(); LANES];
    for (x, y) in x_chunks.iter().zip(y_chunks) {
        for lane in 0..LANES {
            sums[lane] += x[lane].conj() * y[lane];
        }
    }
    sums.into_iter().chain(x_rest.iter().zip(y_rest).map(|(x, &y)| x.conj() * y)).sum()
}

/// The size by which pivots are compared, as in LAPACK.
#[inline(always)]
fn magnitude<T: Scalar>(x: T) -> T::Real {
    if T::IS_COMPLEX { x.re().abs() + x.im().abs() } else { x.abs() }
}

/// The largest magnitude that is not NaN.
#[inline(always)]
fn largest<T: Scalar>(x: &[T]) -> T::Real {
    let larger = |a: T::Real, b: T::Real| if b > a { b } else { a };
    let (chunks, rest) = x.as_chunks::<LANES>();
    let mut most = [T::Real::zero(); LANES];
    for x in chunks {
        for lane in 0..LANES {
            most[lane] = larger(most[lane], magnitude(x[lane]));
        }
    }
    most.into_iter().chain(rest.iter().map(|&x| magnitude(x))).fold(T::Real::zero(), larger)
}

/// The first place of the largest magnitude.
#[inline(always)]
pub(super) fn place_of_largest<T: Scalar>(x: &[T]) -> usize {
    const STRETCH: usize = 256;
    let (mut start, mut most) = (0, T::Real::zero());
    for (index, stretch) in x.chunks(STRETCH).enumerate() {
        let candidate = largest(stretch);
        if candidate > most {
            (start, most) = (index * STRETCH, candidate);
        }
    }
    start + x[start..].iter().position(|&x| magnitude(x) == most).unwrap_or(0)
}

/// The Euclidean norm, without overflow or underflow on the way.
#[inline(always)]
pub(super) fn norm<T: Scalar>(x: &[T]) -> T::Real {
    let squares = dot(x, x).re();
    if squares.is_finite() && squares.to_f64() * T::EPSILON > T::Real::MIN_POSITIVE.to_f64() {
        return squares.sqrt();
    }
    let scale = largest(x);
    if scale.is_zero() {
        return squares; // zero or NaN
    }
    scale * x.iter().map(|x| T::from_parts(x.re() / scale, x.im() / scale).abs_sqr()).sum::<T::Real>().sqrt()
}
