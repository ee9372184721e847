//! Entry-by-entry operations that walk memory in order, as `ndarray`'s operators do not on padded columns.

use ndarray::{ArrayView2, ArrayViewMut2, Zip};

use super::transpose::zip_across;
use crate::Scalar;
use crate::scalar::compiled_once;

/// `B = A`
#[track_caller]
pub fn copy<T: Scalar>(a: ArrayView2<T>, b: ArrayViewMut2<T>) {
    fn assign<T: Scalar>(a: ArrayView2<T>, b: ArrayViewMut2<T>) {
        zip(a, b, |a, b| *b = a);
    }
    assert_eq!(a.dim(), b.dim(), "the shapes differ");
    compiled_once!(assign as fn(ArrayView2<T>, ArrayViewMut2<T>))(a, b);
}

/// `B += alpha A`
#[track_caller]
pub fn add_scaled<T: Scalar>(alpha: T, a: ArrayView2<T>, b: ArrayViewMut2<T>) {
    fn add<T: Scalar>(alpha: T, a: ArrayView2<T>, b: ArrayViewMut2<T>) {
        // A complex product with 1 would turn an infinity into NaN.
        if alpha == T::one() { zip(a, b, |a, b| *b += a) } else { zip(a, b, |a, b| *b += alpha * a) }
    }
    assert_eq!(a.dim(), b.dim(), "the shapes differ");
    compiled_once!(add as fn(T, ArrayView2<T>, ArrayViewMut2<T>))(alpha, a, b);
}

fn zip<T: Scalar>(mut a: ArrayView2<T>, mut b: ArrayViewMut2<T>, visit: impl Fn(T, &mut T)) {
    if b.nrows() == 1 || (b.strides()[1] == 1 && b.ncols() > 1) {
        (a, b) = (a.reversed_axes(), b.reversed_axes());
    }
    if a.strides()[1] == 1 && b.strides()[0] == 1 && a.ncols() > 1 && a.nrows() > 1 {
        return zip_across(a, b, visit);
    }
    for (a, mut b) in a.columns().into_iter().zip(b.columns_mut()) {
        match (a.as_slice(), b.as_slice_mut()) {
            (Some(a), Some(b)) => a.iter().zip(b).for_each(|(&a, b)| visit(a, b)),
            _ => Zip::from(a).and(b).for_each(|&a, b| visit(a, b)),
        }
    }
}
