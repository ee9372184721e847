//! Dense kernels on views of any strides.

use ndarray::{ArrayView2, ArrayViewMut2, Zip};

use crate::{Diagonal, NotPositiveDefinite, Op, Real, Scalar, Side, Singular, Triangle};

fn at<T: Scalar>(op: Op, a: &ArrayView2<T>, i: usize, j: usize) -> T {
    let entry = a[op.apply((i, j))];
    if op == Op::Adjoint { entry.conj() } else { entry }
}

/// `C = alpha op_a(A) op_b(B) + beta C`. With `beta` zero, `C` is not read.
#[track_caller]
pub fn gemm<T: Scalar>(alpha: T, op_a: Op, a: ArrayView2<T>, op_b: Op, b: ArrayView2<T>, beta: T, c: ArrayViewMut2<T>) {
    let ((m, depth), (inner, n)) = (op_a.apply(a.dim()), op_b.apply(b.dim()));
    assert!(depth == inner && (m, n) == c.dim(), "gemm: the shapes do not match");
    type Signature<T> = fn(T, Op, ArrayView2<T>, Op, ArrayView2<T>, T, ArrayViewMut2<T>);
    crate::scalar::compiled_once!(product as Signature<T>)(alpha, op_a, a, op_b, b, beta, c)
}

fn product<T: Scalar>(alpha: T, op_a: Op, a: ArrayView2<T>, op_b: Op, b: ArrayView2<T>, beta: T, c: ArrayViewMut2<T>) {
    Zip::indexed(c).for_each(|(i, j), c| {
        let sum: T = (0..op_a.apply(a.dim()).1).map(|k| at(op_a, &a, i, k) * at(op_b, &b, k, j)).sum();
        *c = alpha * sum + if beta == T::zero() { beta } else { beta * *c };
    });
}

/// One triangle of `C = alpha op(A) op(A)ᴴ + beta C`, where `op` is `None` or `Adjoint`.
pub fn herk<T: Scalar>(
    triangle: Triangle,
    op: Op,
    alpha: T::Real,
    a: ArrayView2<T>,
    beta: T::Real,
    c: ArrayViewMut2<T>,
) {
    Zip::indexed(c).for_each(|(i, j), c| {
        if i == j || (i > j) == (triangle == Triangle::Lower) {
            let sum: T = (0..op.apply(a.dim()).1).map(|k| at(op, &a, i, k) * at(op, &a, j, k).conj()).sum();
            *c = sum.scale(alpha) + if beta == Default::default() { T::zero() } else { c.scale(beta) };
        }
    });
}

/// Overwrites `B` with `op(A)⁻¹ B` (on the left) or `B op(A)⁻¹` (on the right), for a triangular `A`.
pub fn trsm<T: Scalar>(
    side: Side,
    triangle: Triangle,
    op: Op,
    diagonal: Diagonal,
    a: ArrayView2<T>,
    b: ArrayViewMut2<T>,
) {
    let (n, left) = (a.nrows(), side == Side::Left);
    let entry = |i, j| if left { at(op, &a, i, j) } else { at(op, &a, j, i) };
    let order = |i| if (triangle.after(op) == Triangle::Lower) == left { i } else { n - 1 - i };
    for mut x in if left { b } else { b.reversed_axes() }.columns_mut() {
        for step in 0..n {
            let i = order(step);
            let rest = x[i] - (0..step).map(|k| entry(i, order(k)) * x[order(k)]).sum::<T>();
            x[i] = if diagonal == Diagonal::Unit { rest } else { rest.divide(entry(i, i)) };
        }
    }
}

/// Overwrites the lower triangle of `A` with `L`, where `A = L Lᴴ`. An error counts rows from `first_row`.
pub fn potrf<T: Scalar>(mut a: ArrayViewMut2<T>, first_row: usize) -> Result<(), NotPositiveDefinite> {
    for j in 0..a.nrows() {
        for i in j..a.nrows() {
            let rest = a[[i, j]] - (0..j).map(|k| a[[i, k]] * a[[j, k]].conj()).sum::<T>();
            let pivot = rest.re().to_f64();
            if i == j && !(pivot > 0.0 && pivot.is_finite()) {
                return Err(NotPositiveDefinite { row: first_row + j, pivot });
            }
            a[[i, j]] = if i == j { T::from_real(rest.re().sqrt()) } else { rest.divide(a[[j, j]]) };
        }
    }
    Ok(())
}

/// Overwrites `A`, no wider than tall, with `L` and `U`, where `P A = L U`. Step `j` swaps rows `j` and `pivots[j]`.
pub fn getrf<T: Scalar>(mut a: ArrayViewMut2<T>, pivots: &mut [usize], first_column: usize) -> Result<(), Singular> {
    let (m, n) = a.dim();
    for j in 0..n {
        pivots[j] = (j..m).fold(j, |best, i| if a[[i, j]].abs() > a[[best, j]].abs() { i } else { best });
        (0..n).for_each(|k| a.swap([j, k], [pivots[j], k]));
        Singular::check(first_column + j, a[[j, j]])?;
        for i in j + 1..m {
            a[[i, j]] = a[[i, j]].divide(a[[j, j]]);
            (j + 1..n).for_each(|k| a[[i, k]] = a[[i, k]] - a[[i, j]] * a[[j, k]]);
        }
    }
    Ok(())
}
