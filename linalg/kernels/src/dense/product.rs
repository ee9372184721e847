//! Matrix products.

use ndarray::{ArrayView2, ArrayViewMut2};

use super::operand::Operand;
use super::packed::multiply;
use crate::scalar::compiled_once;
use crate::{Op, Scalar, Triangle};

/// `C = alpha op_a(A) op_b(B) + beta C`. With `beta` zero, what `C` holds does not matter.
#[track_caller]
pub fn gemm<T: Scalar>(alpha: T, op_a: Op, a: ArrayView2<T>, op_b: Op, b: ArrayView2<T>, beta: T, c: ArrayViewMut2<T>) {
    checked_product(None, alpha, Operand::new(op_a, a), Operand::new(op_b, b), beta, c);
}

/// One triangle of `C = alpha op_a(A) op_b(B) + beta C`, at half the cost.
#[track_caller]
#[expect(clippy::too_many_arguments, reason = "they are those of BLAS")]
pub fn gemm_triangle<T: Scalar>(
    triangle: Triangle,
    alpha: T,
    op_a: Op,
    a: ArrayView2<T>,
    op_b: Op,
    b: ArrayView2<T>,
    beta: T,
    c: ArrayViewMut2<T>,
) {
    assert!(c.is_square(), "a matrix of shape {:?} has no triangle", c.dim());
    checked_product(Some(triangle), alpha, Operand::new(op_a, a), Operand::new(op_b, b), beta, c);
}

/// One triangle of `C = alpha op(A) op(A)ᴴ + beta C`, with a real diagonal. For real scalars this is `syrk`.
#[track_caller]
pub fn herk<T: Scalar>(
    triangle: Triangle,
    op: Op,
    alpha: T::Real,
    a: ArrayView2<T>,
    beta: T::Real,
    mut c: ArrayViewMut2<T>,
) {
    let a = Operand::new(op, a);
    let adjoint = Operand { conjugate: !a.conjugate, ..a.transposed() };
    checked_product(Some(triangle), T::from_real(alpha), a, adjoint, T::from_real(beta), c.view_mut());
    if T::IS_COMPLEX {
        c.diag_mut().mapv_inplace(|entry| T::from_real(entry.re()));
    }
}

#[track_caller]
fn checked_product<T: Scalar>(
    only: Option<Triangle>,
    alpha: T,
    a: Operand<T>,
    b: Operand<T>,
    beta: T,
    c: ArrayViewMut2<T>,
) {
    let (left, right, result) = (a.view.dim(), b.view.dim(), c.dim());
    let fits = left.1 == right.0 && (left.0, right.1) == result;
    assert!(fits, "cannot multiply shapes {left:?} and {right:?} into {result:?}");
    compiled_once!(multiply as fn(Option<Triangle>, T, Operand<T>, Operand<T>, T, ArrayViewMut2<T>))(
        only, alpha, a, b, beta, c,
    );
}

/// `C += alpha A B`
pub(super) fn add_product<T: Scalar>(alpha: T, a: Operand<T>, b: Operand<T>, c: ArrayViewMut2<T>) {
    multiply(None, alpha, a, b, T::one(), c);
}
