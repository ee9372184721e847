//! Householder QR, with `Q` in the compact form `I - V T Vᴴ` of LAPACK's `geqrt`.

use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};
use num_traits::{One, Zero};

use super::operand::Operand;
use super::packed::vectorized;
use super::product::add_product;
use super::scratch::Scratch;
use super::stack::Stack;
use super::{add_scaled, column, copy, middle, trmm};
use crate::scalar::compiled_once;
use crate::{Diagonal, Op, Real, Scalar, Side, Triangle};

/// The widest panel that is factored column by column.
const NARROW: usize = 8;

/// Overwrites `A` with `R` on and above the diagonal, and with the reflectors `V` below it.
///
/// There is a reflector for each row or each column, whichever are fewer, and `t` has a column for each. They go in
/// groups of as many as `t` has rows (32 is a good number), and `t` receives the groups' upper triangles side by side.
#[track_caller]
pub fn geqrt<T: Scalar>(a: ArrayViewMut2<T>, t: ArrayViewMut2<T>) {
    check_triangles(a.dim(), t.dim());
    compiled_once!(factor_groups as fn(ArrayViewMut2<T>, ArrayViewMut2<T>))(a, t);
}

/// [`geqrt`] of the matrix that `blocks` form, one above the other, in one group. The first is no wider than tall.
#[track_caller]
pub fn geqrt_stacked<T: Scalar>(blocks: &mut [ArrayViewMut2<T>], t: ArrayViewMut2<T>) {
    let a = Stack::new(blocks);
    assert_eq!(t.dim(), (a.width(), a.width()), "T has a row and a column for each reflector");
    compiled_once!(factor as fn(Stack<T>, ArrayViewMut2<T>))(a, t);
}

/// Overwrites `C` with `Q C` (for `Op::None`) or `Qᴴ C` (for `Op::Adjoint`), where `v` and `t` come from [`geqrt`].
#[track_caller]
pub fn apply_q<T: Scalar>(op: Op, v: ArrayView2<T>, t: ArrayView2<T>, c: ArrayViewMut2<T>) {
    check_triangles(v.dim(), t.dim());
    assert_eq!(v.nrows(), c.nrows(), "Q and C differ in their rows");
    assert!(op != Op::Transpose || !T::IS_COMPLEX, "a complex Q is applied plain or as its adjoint");
    compiled_once!(apply_groups as fn(Op, ArrayView2<T>, ArrayView2<T>, ArrayViewMut2<T>))(op, v, t, c);
}

#[track_caller]
fn check_triangles(a: (usize, usize), t: (usize, usize)) {
    assert!(t.1 == a.0.min(a.1) && (t.0 > 0 || t.1 == 0), "T of shape {t:?} does not suit a matrix of shape {a:?}");
}

/// The first reflector and the size of each group.
fn groups((size, reflectors): (usize, usize)) -> Vec<(usize, usize)> {
    (0..reflectors).step_by(size.max(1)).map(|first| (first, size.min(reflectors - first))).collect()
}

fn factor_groups<T: Scalar>(mut a: ArrayViewMut2<T>, mut t: ArrayViewMut2<T>) {
    for (first, size) in groups(t.dim()) {
        let (mut v, rest) = a.slice_mut(s![first.., first..]).split_at(Axis(1), size);
        let mut t = t.slice_mut(s![..size, first..first + size]);
        factor(Stack(vec![v.view_mut()]), t.view_mut());
        reflect(Op::Adjoint, &[v.view()], t.view(), Stack(vec![rest]));
    }
}

fn apply_groups<T: Scalar>(op: Op, v: ArrayView2<T>, t: ArrayView2<T>, mut c: ArrayViewMut2<T>) {
    let mut groups = groups(t.dim());
    if op == Op::None {
        groups.reverse();
    }
    for (first, size) in groups {
        let (v, t) = (v.slice(s![first.., first..first + size]), t.slice(s![..size, first..first + size]));
        reflect(op, &[v], t, Stack(vec![c.slice_mut(s![first.., ..])]));
    }
}

/// `C -= V op(T) Vᴴ C`
fn reflect<T: Scalar>(op: Op, v: &[ArrayView2<T>], t: ArrayView2<T>, c: Stack<T>) {
    let (size, width) = (t.nrows(), c.width());
    if width == 0 {
        return;
    }
    let (v_top, v_next) = v[0].split_at(Axis(0), size);
    let v_rest = || std::iter::once(v_next).chain(v[1..].iter().copied());
    let (c_top, mut c_rest) = c.split_top(size);
    let mut w = Scratch::new(size * width);
    let mut w = w.matrix((size, width));

    copy(c_top.view(), w.view_mut());
    trmm(Side::Left, Triangle::Lower, Op::Adjoint, Diagonal::Unit, v_top, w.view_mut());
    for (v, c) in v_rest().zip(&c_rest.0) {
        add_product(T::one(), Operand::adjoint(v), Operand::plain(c.view()), w.view_mut());
    }
    trmm(Side::Left, Triangle::Upper, op, Diagonal::Stored, t, w.view_mut());
    for (v, c) in v_rest().zip(&mut c_rest.0) {
        add_product(-T::one(), Operand::plain(v), Operand::plain(w.view()), c.view_mut());
    }
    trmm(Side::Left, Triangle::Lower, Op::None, Diagonal::Unit, v_top, w.view_mut());
    add_scaled(-T::one(), w.view(), c_top);
}

/// The recursion of Elmroth and Gustavson. The strict lower triangle of `t` becomes zero.
fn factor<T: Scalar>(a: Stack<T>, mut t: ArrayViewMut2<T>) {
    let width = a.width();
    if width <= NARROW {
        t.fill(T::zero());
        return a.through_copy(|copy, rows| {
            vectorized(
                #[inline(always)]
                || factor_narrow(copy, rows, t),
            )
        });
    }
    let cut = middle(width);
    let (mut left, mut right) = a.split_columns(cut);
    let (t_top, t_bottom) = t.split_at(Axis(0), cut);
    let ((mut t11, mut t12), (mut t21, mut t22)) = (t_top.split_at(Axis(1), cut), t_bottom.split_at(Axis(1), cut));
    factor(left.reborrow(), t11.view_mut());
    reflect(Op::Adjoint, &left.views(), t11.view(), right.reborrow());
    let (v1, mut v2) = (left.split_top(cut).1, right.split_top(cut).1);
    factor(v2.reborrow(), t22.view_mut());

    // T₁₂ = -T₁₁ V₁ᴴ V₂ T₂₂
    let ((v1_top, v1_rest), (v2_top, v2_rest)) = (v1.split_top(width - cut), v2.split_top(width - cut));
    t12.zip_mut_with(&v1_top.t(), |t, v| *t = -v.conj());
    trmm(Side::Right, Triangle::Lower, Op::None, Diagonal::Unit, v2_top.view(), t12.view_mut());
    for (v1, v2) in v1_rest.0.iter().zip(&v2_rest.0) {
        add_product(-T::one(), Operand::adjoint(v1.view()), Operand::plain(v2.view()), t12.view_mut());
    }
    trmm(Side::Left, Triangle::Upper, Op::None, Diagonal::Stored, t11.view(), t12.view_mut());
    trmm(Side::Right, Triangle::Upper, Op::None, Diagonal::Stored, t22.view(), t12);
    t21.fill(T::zero());
}

#[inline(always)]
fn factor_narrow<T: Scalar>(a: &mut [T], rows: usize, mut t: ArrayViewMut2<T>) {
    for j in 0..t.nrows() {
        let (done, rest) = a.split_at_mut(j * rows);
        let (v, later) = rest.split_at_mut(rows);
        let v = &mut v[j..];
        let (tau, diagonal) = householder(v);
        for later in later.chunks_exact_mut(rows) {
            let factor = tau.conj() * column::dot(v, &later[j..]);
            column::subtract_multiple(&mut later[j..], factor, v);
        }
        // The new column of T is -tau T Vᴴ v.
        for (k, earlier) in done.chunks_exact(rows).enumerate() {
            let overlap = -tau * column::dot(&earlier[j..], v);
            (0..=k).for_each(|i| t[[i, j]] = t[[i, j]] + t[[i, k]] * overlap);
        }
        (t[[j, j]], v[0]) = (tau, diagonal);
    }
}

/// Overwrites `x` with `v`, which starts with a one, and returns `(tau, beta)`: `(I - tau v vᴴ)ᴴ x = beta e₁`.
#[inline(always)]
fn householder<T: Scalar>(x: &mut [T]) -> (T, T) {
    let tail = column::norm(&x[1..]);
    if tail.is_zero() && x[0].im().is_zero() {
        return (T::zero(), std::mem::replace(&mut x[0], T::one()));
    }
    let (mut length, mut unscale) = (column::norm(&[x[0].abs(), tail]), T::Real::one());
    // Subnormal numbers have too few digits for `v` to match `tau`.
    let safe = T::Real::MIN_POSITIVE / T::Real::from_f64(T::EPSILON);
    if length < safe {
        column::divide(x, T::from_real(safe));
        (length, unscale) = (column::norm(x), safe);
    }
    let beta = T::from_real(if x[0].re() < T::Real::zero() { length } else { -length });
    let head = std::mem::replace(&mut x[0], T::one());
    column::divide(&mut x[1..], head - beta);
    ((beta - head).divide(beta), beta.scale(unscale))
}
