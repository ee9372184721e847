//! Every kernel against plain loops, for each scalar, layout and instruction set.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, ShapeBuilder, s};
use num_complex::Complex;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::packed::on_each_instruction_set;
use super::*;
use crate::{Diagonal, Op, Real, Scalar, Side, Triangle};

const OPS: [Op; 3] = [Op::None, Op::Transpose, Op::Adjoint];
const TRIANGLES: [Triangle; 2] = [Triangle::Lower, Triangle::Upper];
/// Around the edges of tiles, packed blocks and recursions.
const SIZES: [usize; 16] = [0, 1, 2, 5, 6, 7, 8, 9, 17, 24, 25, 33, 64, 97, 131, 263];

macro_rules! for_each_scalar {
    ($($test:ident),*) => {$(
        mod $test {
            use super::*;
            #[test]
            fn real() {
                $test::<f32>(&mut SmallRng::seed_from_u64(1));
                $test::<f64>(&mut SmallRng::seed_from_u64(2));
            }
            #[test]
            fn complex() {
                $test::<Complex<f32>>(&mut SmallRng::seed_from_u64(3));
                $test::<Complex<f64>>(&mut SmallRng::seed_from_u64(4));
            }
        }
    )*};
}
for_each_scalar!(copies, products, triangles, cholesky_factors, lu_factors, qr_factors);

fn pick<T: Copy>(rng: &mut SmallRng, choices: &[T]) -> T {
    choices[rng.random_range(..choices.len())]
}

fn number<T: Scalar>(re: f64, im: f64) -> T {
    T::from_parts(T::Real::from_f64(re), T::Real::from_f64(im))
}

fn random<T: Scalar>(rng: &mut SmallRng, shape: (usize, usize)) -> Array2<T> {
    Array2::from_shape_simple_fn(shape, || number(rng.random_range(-1.0..1.0), rng.random_range(-1.0..1.0)))
}

fn applied<T: Scalar>(op: Op, a: &Array2<T>) -> Array2<T> {
    Array2::from_shape_fn(
        op.apply(a.dim()),
        |at| if op == Op::Adjoint { a[op.apply(at)].conj() } else { a[op.apply(at)] },
    )
}

fn holds(triangle: Triangle, (i, j): (usize, usize)) -> bool {
    i == j || (i > j) == (triangle == Triangle::Lower)
}

/// `a` inside the triangle and `outside` elsewhere.
fn masked<T: Scalar>(triangle: Triangle, diagonal: Diagonal, a: &Array2<T>, outside: T) -> Array2<T> {
    Array2::from_shape_fn(a.dim(), |(i, j)| match diagonal {
        Diagonal::Unit if i == j => outside + T::one(),
        _ if holds(triangle, (i, j)) => a[[i, j]],
        _ => outside,
    })
}

fn nan<T: Scalar>() -> T {
    T::from_f64(f64::NAN)
}

#[track_caller]
fn assert_close<T: Scalar>(got: &Array2<T>, want: &Array2<T>, terms: usize) {
    let scale = want.iter().map(|x| x.abs().to_f64()).fold(0.0, f64::max);
    assert_eq!(got.dim(), want.dim());
    for ((at, &got), &want) in got.indexed_iter().zip(want) {
        let bound = 8.0 * (terms + 2) as f64 * T::EPSILON * scale;
        assert!((got - want).abs().to_f64() <= bound, "{got} is not {want} at {at:?} with {}", instruction_set());
    }
}

fn bits<T: Scalar>(a: &Array2<T>) -> Vec<u8> {
    a.iter().flat_map(|x| bytemuck::bytes_of(x).to_vec()).collect()
}

/// A copy of a matrix inside a larger array of NaN, which must stay as it is.
struct Embedded<T> {
    store: Array2<T>,
    window: ndarray::SliceInfo<[ndarray::SliceInfoElem; 2], ndarray::Ix2, ndarray::Ix2>,
}

impl<T: Scalar> Embedded<T> {
    fn new(rng: &mut SmallRng, a: &Array2<T>) -> Self {
        let (step, margin) = (pick(rng, &[1, 1, 1, 1, -1, 2_isize]), rng.random_range(0..4));
        let (m, n) = (a.nrows() * step.unsigned_abs(), a.ncols() * step.unsigned_abs());
        let mut store = Array2::from_elem((m + 2 * margin, n + 2 * margin).set_f(rng.random()), nan());
        let window = s![margin..margin + m;step, margin..margin + n;step];
        store.slice_mut(window).assign(a);
        Embedded { store, window }
    }

    fn view(&self) -> ArrayView2<'_, T> {
        self.store.slice(self.window)
    }
}

/// What `kernel` makes of `output`, with the same bits in random layouts and with each fused instruction set.
fn run<T: Scalar>(
    rng: &mut SmallRng,
    inputs: &[&Array2<T>],
    output: &Array2<T>,
    check: impl Fn(&Array2<T>),
    mut kernel: impl FnMut(&[ArrayView2<T>], ArrayViewMut2<T>),
) {
    let mut results: [Option<Vec<u8>>; 2] = [None, None];
    on_each_instruction_set(|| {
        for _ in 0..2 {
            let inputs: Vec<_> = inputs.iter().map(|input| Embedded::new(rng, input)).collect();
            let Embedded { mut store, window } = Embedded::new(rng, output);
            kernel(&inputs.iter().map(Embedded::view).collect::<Vec<_>>(), store.slice_mut(window));
            let result = store.slice(window).to_owned();
            store.slice_mut(window).fill(nan());
            assert!(store.iter().all(|x| x.re().to_f64().is_nan()), "written outside the view");
            let first = results[usize::from(instruction_set() == "portable")].get_or_insert_with(|| {
                check(&result);
                bits(&result)
            });
            assert!(*first == bits(&result), "other bits with {}", instruction_set());
        }
    });
}

fn products<T: Scalar>(rng: &mut SmallRng) {
    let factors = [T::zero(), T::one(), -T::one(), number(0.5, 0.0), number(-0.75, 1.25)];
    let wide = [(3, 2100, 2), (70, 2100, 3), (1100, 3, 70), (40, 40, 600)];
    let shapes: Vec<_> = (0..120).map(|_| (pick(rng, &SIZES), pick(rng, &SIZES), pick(rng, &SIZES))).collect();
    for (m, n, k) in shapes.into_iter().chain(wide) {
        let (op_a, op_b, alpha, beta) =
            (pick(rng, &OPS), pick(rng, &OPS), pick(rng, &factors[1..]), pick(rng, &factors));
        let (a, b, c) = (random::<T>(rng, op_a.apply((m, k))), random(rng, op_b.apply((k, n))), random(rng, (m, n)));
        let want = applied(op_a, &a).dot(&applied(op_b, &b)) * alpha + &c * beta;
        let c = if beta.is_zero() { c * nan::<T>() } else { c };
        let check = |got: &Array2<T>| assert_close(got, &want, k + 20);
        run(rng, &[&a, &b], &c, check, |x, c| gemm(alpha, op_a, x[0], op_b, x[1], beta, c));

        let (triangle, c, a) = (pick(rng, &TRIANGLES), random::<T>(rng, (m, m)), a);
        let (alpha, beta, left) = (alpha.re(), beta.re(), applied(op_a, &a));
        let full = left.dot(&applied(Op::Adjoint, &left)) * T::from_real(alpha) + &c * T::from_real(beta);
        let want = Array2::from_shape_fn((m, m), |at| match at {
            (i, j) if i == j => T::from_real(full[at].re()),
            _ if holds(triangle, at) => full[at],
            _ => c[at],
        });
        let check = |got: &Array2<T>| assert_close(got, &want, k + 20);
        run(rng, &[&a], &c, check, |x, c| herk(triangle, op_a, alpha, x[0], beta, c));
    }
}

fn triangles<T: Scalar>(rng: &mut SmallRng) {
    for _ in 0..100 {
        let (side, triangle, op) = (pick(rng, &[Side::Left, Side::Right]), pick(rng, &TRIANGLES), pick(rng, &OPS));
        let (diagonal, n, other) =
            (pick(rng, &[Diagonal::Stored, Diagonal::Unit]), pick(rng, &SIZES), pick(rng, &SIZES));
        let a =
            random::<T>(rng, (n, n)) * T::from_f64(1.0 / (n + 1) as f64) + Array2::<T>::eye(n) * number::<T>(2.0, 1.0);
        let (stored, dense) =
            (masked(triangle, diagonal, &a, nan()), applied(op, &masked(triangle, diagonal, &a, T::zero())));
        let x = random::<T>(rng, if side == Side::Left { (n, other) } else { (other, n) });
        let b = if side == Side::Left { dense.dot(&x) } else { x.dot(&dense) };
        run(rng, &[&stored], &b, |got| assert_close(got, &x, n), |a, b| trsm(side, triangle, op, diagonal, a[0], b));
        run(rng, &[&stored], &x, |got| assert_close(got, &b, n), |a, x| trmm(side, triangle, op, diagonal, a[0], x));
    }
}

fn cholesky_factors<T: Scalar>(rng: &mut SmallRng) {
    for n in SIZES {
        let root = random::<T>(rng, (n, n));
        let a = root.dot(&applied(Op::Adjoint, &root)) + Array2::<T>::eye(n);
        let check = |got: &Array2<T>| {
            let l = masked(Triangle::Lower, Diagonal::Stored, got, T::zero());
            assert_close(&l.dot(&applied(Op::Adjoint, &l)), &a, n);
            assert!(got.indexed_iter().all(|((i, j), x)| i >= j || !x.is_finite()), "the upper triangle changed");
        };
        run(rng, &[], &masked(Triangle::Lower, Diagonal::Stored, &a, nan()), check, |_, a| potrf(a, 0).unwrap());

        for bad in [-1.0, f64::NAN, f64::INFINITY].into_iter().filter(|_| n > 0) {
            let (mut a, row) = (a.clone(), rng.random_range(..n));
            a[[row, row]] = T::from_f64(bad);
            assert_eq!(potrf(a.view_mut(), 10).unwrap_err().row, 10 + row);
        }
    }
}

/// Scales at which squares overflow or underflow.
fn scales<T: Scalar>() -> [T; 3] {
    let tiny = T::Real::MIN_POSITIVE.to_f64() / T::EPSILON * 1e3;
    [1.0, tiny, 1.0 / tiny].map(T::from_f64)
}

fn stacked<T>(a: ArrayViewMut2<T>) -> [ArrayViewMut2<T>; 3] {
    let (m, n) = a.dim();
    let (top, rest) = a.split_at(ndarray::Axis(0), n);
    let (middle, bottom) = rest.split_at(ndarray::Axis(0), (m - n) / 3);
    [top, middle, bottom]
}

fn lu_factors<T: Scalar>(rng: &mut SmallRng) {
    for n in SIZES {
        let m = n + pick(rng, &[0, 0, 1, 300]);
        let a = random::<T>(rng, (m, n)) * pick(rng, &scales::<T>());
        let pivots = std::cell::RefCell::new(vec![0; n]);
        let check = |got: &Array2<T>| {
            let l = masked(Triangle::Lower, Diagonal::Unit, got, T::zero());
            let u = masked(Triangle::Upper, Diagonal::Stored, &got.slice(s![..n, ..]).to_owned(), T::zero());
            assert!(l.iter().all(|x| x.abs().to_f64() <= if T::IS_COMPLEX { 1.42 } else { 1.0 + T::EPSILON }));
            let mut swapped = a.clone();
            swap_rows(swapped.view_mut(), &pivots.borrow());
            assert_close(&l.dot(&u), &swapped, n);
        };
        run(rng, &[], &a, check, |_, a| getrf_stacked(&mut stacked(a), &mut pivots.borrow_mut(), 0).unwrap());

        if n > 0 {
            let (mut a, column) = (a.clone(), rng.random_range(..n));
            a.column_mut(column).fill(T::zero());
            assert_eq!(getrf(a.view_mut(), &mut pivots.borrow_mut(), 5).unwrap_err().column, 5 + column);
        }
    }
}

fn qr_factors<T: Scalar>(rng: &mut SmallRng) {
    for round in 0..40 {
        let (m, n) = (pick(rng, &SIZES), pick(rng, &SIZES));
        let mut a = random::<T>(rng, (m, n)) * pick(rng, &scales::<T>());
        if n > 4 && round % 3 == 0 {
            let first = a.column(0).to_owned();
            a.column_mut(2).assign(&first);
            a.column_mut(3).fill(T::zero());
        }
        let in_one_group = m >= n && round % 2 == 0;
        let t = Array2::from_elem((if in_one_group { n } else { pick(rng, &[1, 7, 32]) }, m.min(n)), nan::<T>());
        let t = std::cell::RefCell::new(t);
        let check = |got: &Array2<T>| {
            let (mut q, mut reduced) = (Array2::eye(m), a.clone());
            apply_q(Op::None, got.view(), t.borrow().view(), q.view_mut());
            apply_q(Op::Adjoint, got.view(), t.borrow().view(), reduced.view_mut());
            let r = masked(Triangle::Upper, Diagonal::Stored, got, T::zero());
            assert_close(&q.dot(&r), &a, m);
            assert_close(&reduced, &r, m);
            assert_close(&q.dot(&applied(Op::Adjoint, &q)), &Array2::eye(m), m);
        };
        run(rng, &[], &a, check, |_, a| match in_one_group {
            true => geqrt_stacked(&mut stacked(a), t.borrow_mut().view_mut()),
            false => geqrt(a, t.borrow_mut().view_mut()),
        });
    }
}

#[test]
#[should_panic(expected = "cannot multiply shapes (2, 3) and (2, 3) into (2, 3)")]
fn wrong_shapes_panic() {
    let a = Array2::<f64>::zeros((2, 3));
    gemm(1.0, Op::None, a.view(), Op::None, a.view(), 0.0, a.clone().view_mut());
}

fn copies<T: Scalar>(rng: &mut SmallRng) {
    for _ in 0..30 {
        let shape = (pick(rng, &SIZES[..14]), pick(rng, &SIZES[..14]));
        let (a, b) = (random::<T>(rng, shape), random::<T>(rng, shape));
        run(rng, &[&a], &b, |got| assert!(*got == a), |x, b| copy(x[0], b));
        for alpha in [T::one(), number(-2.0, 0.5)] {
            let want = &b + &a.mapv(|x| alpha * x);
            run(rng, &[&a], &b, |got| assert!(*got == want), |x, b| add_scaled(alpha, x[0], b));
        }
    }
}
