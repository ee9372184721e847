//! A low-rank matrix as its two factors.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, CowArray, Ix2};
use smallvec::SmallVec;

use super::vector::{square, squared_norm};
use super::{Operator, add_thin_product};
use crate::scalar::compiled_once;
use crate::{Op, Scalar, gemm};

/// The matrix `U Vᴴ`.
#[derive(Clone, Debug, PartialEq)]
pub struct LowRank<T> {
    /// As many rows as the matrix.
    pub u: Array2<T>,
    /// As many rows as the matrix has columns.
    pub v: Array2<T>,
}

impl<T: Scalar> LowRank<T> {
    /// The zero matrix, of rank 0.
    pub fn zero(rows: usize, columns: usize) -> Self {
        LowRank { u: Array2::zeros((rows, 0)), v: Array2::zeros((columns, 0)) }
    }

    /// The number of columns of each factor.
    pub fn rank(&self) -> usize {
        self.u.ncols()
    }

    /// `y += alpha op(A) x`, where `op` is `None` or `Adjoint`.
    pub fn multiply(&self, alpha: T, op: Op, x: ArrayView2<T>, y: ArrayViewMut2<T>) {
        multiply_factors(alpha, op, self.u.view(), self.v.view(), x, y);
    }

    /// The same with the conjugate of `A`.
    #[doc(hidden)]
    pub fn multiply_conjugate(&self, alpha: T, op: Op, x: ArrayView2<T>, y: ArrayViewMut2<T>) {
        let (outer, inner) = if op == Op::None { (&self.u, &self.v) } else { (&self.v, &self.u) };
        through_weights(alpha, (Op::Adjoint, outer.t()), (Op::Transpose, inner.view()), x, y);
    }

    /// `a += U Vᴴ`
    pub fn add_to(&self, a: ArrayViewMut2<T>) {
        gemm(T::one(), Op::None, self.u.view(), Op::Adjoint, self.v.view(), T::one(), a);
    }
}

impl<T: Scalar> Operator<T> for LowRank<T> {
    fn dim(&self) -> (usize, usize) {
        (self.u.nrows(), self.v.nrows())
    }

    fn apply(&self, op: Op, x: ArrayView2<T>, y: ArrayViewMut2<T>) {
        self.multiply(T::one(), op, x, y);
    }
}

/// One term `weight U Vᴴ` of a sum. Its factors are stored by rows, and may be borrowed.
#[derive(Debug)]
pub struct Term<'a, T> {
    /// The term's coefficient.
    pub weight: T,
    /// As many rows as the sum.
    pub u: CowArray<'a, T, Ix2>,
    /// As many rows as the sum has columns.
    pub v: CowArray<'a, T, Ix2>,
}

impl<T: Scalar> Term<'_, T> {
    /// `y += op(weight U Vᴴ) x`, where `op` is `None` or `Adjoint`.
    pub fn apply(&self, op: Op, x: ArrayView2<T>, y: ArrayViewMut2<T>) {
        let weight = if op == Op::None { self.weight } else { self.weight.conj() };
        multiply_factors(weight, op, self.u.view(), self.v.view(), x, y);
    }
}

/// `y += alpha op(U Vᴴ) x`
fn multiply_factors<T: Scalar>(
    alpha: T,
    op: Op,
    u: ArrayView2<T>,
    v: ArrayView2<T>,
    x: ArrayView2<T>,
    y: ArrayViewMut2<T>,
) {
    let (outer, inner) = if op == Op::None { (u.view(), v.view()) } else { (v.view(), u.view()) };
    through_weights(alpha, (Op::None, outer), (Op::Adjoint, inner), x, y);
}

type Operand<'a, T> = (Op, ArrayView2<'a, T>);

/// `y += alpha outer (inner x)`
fn through_weights<T: Scalar>(alpha: T, outer: Operand<T>, inner: Operand<T>, x: ArrayView2<T>, y: ArrayViewMut2<T>) {
    fn body<T: Scalar>(alpha: T, outer: Operand<T>, inner: Operand<T>, x: ArrayView2<T>, y: ArrayViewMut2<T>) {
        let shape = (inner.0.apply(inner.1.dim()).0, x.ncols());
        let mut storage = SmallVec::<[T; 1024]>::new();
        storage.resize(shape.0 * shape.1, T::zero());
        let mut weights = ArrayViewMut2::from_shape(shape, &mut storage).expect("the storage fits the shape");
        add_thin_product(T::one(), inner.0, inner.1, x, weights.view_mut());
        add_thin_product(alpha, outer.0, outer.1, weights.view(), y);
    }
    type Signature<T> = fn(T, Operand<T>, Operand<T>, ArrayView2<T>, ArrayViewMut2<T>);
    compiled_once!(body as Signature<T>)(alpha, outer, inner, x, y);
}

/// `op(A) X`, stored by rows.
pub fn thin_product<T: Scalar>(op: Op, a: ArrayView2<T>, x: ArrayView2<T>) -> Array2<T> {
    let mut result = Array2::zeros((op.apply(a.dim()).0, x.ncols()));
    add_thin_product(T::one(), op, a, x, result.view_mut());
    result
}

/// The exact sum of `terms`, of the given shape: their factors side by side.
pub fn stack<T: Scalar>(shape: (usize, usize), terms: &[Term<T>]) -> LowRank<T> {
    compiled_once!(side_by_side as fn((usize, usize), &[Term<T>]) -> LowRank<T>)(shape, terms)
}

fn side_by_side<T: Scalar>((rows, columns): (usize, usize), terms: &[Term<T>]) -> LowRank<T> {
    let rank = terms.iter().map(|term| term.u.ncols()).sum();
    let (mut u, mut v) = (Array2::zeros((rows, rank)), Array2::zeros((columns, rank)));
    let mut start = 0;
    for term in terms.iter().filter(|term| term.u.ncols() > 0) {
        copy_columns(term.weight, term.u.view(), &mut u, start);
        copy_columns(T::one(), term.v.view(), &mut v, start);
        start += term.u.ncols();
    }
    LowRank { u, v }
}

fn copy_columns<T: Scalar>(weight: T, from: ArrayView2<T>, to: &mut Array2<T>, start: usize) {
    let width = to.ncols();
    let to = to.as_slice_mut().expect("a new array is stored by rows");
    for (to, from) in to.chunks_exact_mut(width).zip(from.outer_iter()) {
        let from = from.to_slice().expect("the factors of a term are stored by rows");
        to[start..].iter_mut().zip(from).for_each(|(to, from)| *to = weight * *from);
    }
}

/// `Aᴴ`, stored by rows.
pub fn adjoint<T: Scalar>(a: ArrayView2<T>) -> Array2<T> {
    fn body<T: Scalar>(a: ArrayView2<T>) -> Array2<T> {
        let mut result = Array2::zeros(a.t().dim());
        result.zip_mut_with(&a.t(), |to: &mut T, from| *to = from.conj());
        result
    }
    compiled_once!(body as fn(ArrayView2<T>) -> Array2<T>)(a)
}

/// The Frobenius norm.
pub fn norm<T: Scalar>(a: ArrayView2<T>) -> f64 {
    fn body<T: Scalar>(a: ArrayView2<T>) -> f64 {
        a.as_slice_memory_order().map_or_else(|| a.fold(0.0, |sum, &entry| sum + square(entry)), squared_norm).sqrt()
    }
    compiled_once!(body as fn(ArrayView2<T>) -> f64)(a)
}

/// How many leading columns of `a` leave out no more than `threshold`.
pub fn significant_columns<T: Scalar>(a: ArrayView2<T>, threshold: f64) -> usize {
    fn body<T: Scalar>(a: ArrayView2<T>, threshold: f64) -> usize {
        let mut left_out = 0.0;
        let last = (0..a.ncols()).rev().find(|&column| {
            left_out = a.column(column).fold(left_out, |sum, &entry| sum + square(entry));
            left_out > threshold * threshold
        });
        last.map_or(0, |column| column + 1)
    }
    compiled_once!(body as fn(ArrayView2<T>, f64) -> usize)(a, threshold)
}
