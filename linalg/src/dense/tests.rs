//! Accuracy as LAPACK tests it: residuals, scaled by the size, the norms and the precision, stay under a threshold.

use std::sync::Arc;

use froth_core::{Policy, Runtime, Simulation};
use froth_kernels as kernels;
use froth_partition::{Matrix, Placement};
use ndarray::{Array2, ShapeBuilder, array, s};
use num_complex::Complex;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::reduce::size;
use super::*;
use crate::{Diagonal, NotPositiveDefinite, Op, Real, Scalar, Side, Singular, Triangle};

const THRESHOLD: f64 = 30.0;
const BLOCK: usize = 8;
/// Around each of the first borders of blocks.
const SIZES: [usize; 11] = [0, 1, 2, 7, 8, 9, 15, 16, 17, 23, 41];
const OPS: [Op; 3] = [Op::None, Op::Transpose, Op::Adjoint];

fn policy(text: &str) -> Policy {
    text.parse().unwrap()
}

/// Runs `test` on one rank and on several, whole and split finely, with the same random numbers on each rank.
fn on_each_machine(test: impl Fn(&Runtime, &mut SmallRng) + Sync) {
    for (ranks, text) in [(1, "whole"), (1, "size:3"), (3, "auto"), (4, "size:5")] {
        let settings = Runtime::builder().workers(if ranks == 1 { 2 } else { 1 }).gpus(0).split_policy(policy(text));
        settings
            .run_ranks(ranks, |rt| test(rt, &mut SmallRng::seed_from_u64(ranks as u64 + text.len() as u64)))
            .unwrap();
    }
}

macro_rules! for_each_scalar {
    ($($test:ident),*) => {$(
        mod $test {
            use super::*;
            #[test]
            fn real() {
                on_each_machine($test::<f32>);
                on_each_machine($test::<f64>);
            }
            #[test]
            fn complex() {
                on_each_machine($test::<Complex<f32>>);
                on_each_machine($test::<Complex<f64>>);
            }
        }
    )*};
}
for_each_scalar!(products, triangular_solves, norms, cholesky_factors, lu_factors, qr_factors, solves);

mod indefinite;
mod kept;
mod parts;
mod scaled;

fn pick<T: Copy>(rng: &mut SmallRng, choices: &[T]) -> T {
    choices[rng.random_range(..choices.len())]
}

fn random<T: Scalar>(rng: &mut SmallRng, shape: (usize, usize)) -> Array2<T> {
    let is_column_major = rng.random();
    let mut part = || T::Real::from_f64(rng.random_range(-1.0..1.0));
    Array2::from_shape_simple_fn(shape.set_f(is_column_major), || T::from_parts(part(), part()))
}

/// Mostly the usual blocks; otherwise one block, or rows and columns that are cut unlike and owned at random.
fn placed<T: Scalar>(rt: &Runtime, rng: &mut SmallRng, a: &Array2<T>) -> Matrix<T> {
    let salt = rng.random_range(1..100);
    let placement = match rng.random_range(0..6) {
        0 => Placement::single(),
        1 => Placement::blocks(pick(rng, &[5, 11]), pick(rng, &[6, 100])),
        2 => Placement::block_cyclic(7).owners(move |i, j, ranks| (i * i + salt * j + salt) % ranks),
        _ => Placement::block_cyclic(BLOCK),
    };
    Matrix::placed(rt, a.clone(), placement)
}

fn applied<T: Scalar>(op: Op, a: &Array2<T>) -> Array2<T> {
    let entry = |at| if op == Op::Adjoint { a[op.apply(at)].conj() } else { a[op.apply(at)] };
    Array2::from_shape_fn(op.apply(a.dim()), entry)
}

fn part_of<T: Scalar>(triangle: Triangle, diagonal: Diagonal, a: &Array2<T>) -> Array2<T> {
    Array2::from_shape_fn(a.dim(), |(i, j)| match diagonal {
        Diagonal::Unit if i == j => T::one(),
        _ if i == j || (i > j) == (triangle == Triangle::Lower) => a[[i, j]],
        _ => T::zero(),
    })
}

fn one_norm<T: Scalar>(a: &Array2<T>) -> f64 {
    reduce::largest(a.columns().into_iter().map(|column| column.iter().map(|&entry| size(entry)).sum()))
}

/// The difference is small beside `scale`.
#[track_caller]
fn assert_residual<T: Scalar>(got: &Array2<T>, want: &Array2<T>, scale: f64) {
    let (error, n) = (one_norm(&(got - want)), got.nrows().max(1) as f64);
    assert!(
        error == 0.0 || error / scale / n / T::EPSILON < THRESHOLD,
        "{error:e} beside {scale:e}, in {:?}",
        got.dim()
    );
}

fn unitary<T: Scalar>(rng: &mut SmallRng, n: usize) -> Array2<T> {
    let (mut a, mut t, mut q) = (random(rng, (n, n)), Array2::zeros((8, n)), Array2::eye(n));
    kernels::geqrt(a.view_mut(), t.view_mut());
    kernels::apply_q(Op::None, a.view(), t.view(), q.view_mut());
    q
}

/// LAPACK's families: well and ill conditioned, graded, and near underflow and overflow.
fn family<T: Scalar>(rng: &mut SmallRng, round: usize, (m, n): (usize, usize), hermitian: bool) -> Array2<T> {
    let tiny = T::Real::MIN_POSITIVE.to_f64() / T::EPSILON * 4.0;
    let (condition, scale, grade) = match round % 6 {
        0 => (2.0, 1.0, 1.0),
        1 => (T::EPSILON.sqrt().recip(), 1.0, 1.0),
        2 => (0.01 / T::EPSILON, 1.0, 1.0),
        3 => (2.0, 1.0, T::EPSILON),
        4 => (2.0, tiny, 1.0),
        _ => (2.0, 1.0 / tiny, 1.0),
    };
    let decay = |to: f64, i: usize, count: usize| to.powf(i as f64 / (count.max(2) - 1) as f64);
    let singular = |(i, j)| T::from_f64(if i == j { decay(1.0 / condition, i, m.min(n)) } else { 0.0 });
    let left = unitary::<T>(rng, m);
    let right = if hermitian { applied(Op::Adjoint, &left) } else { unitary(rng, n) };
    let a = left.dot(&Array2::from_shape_fn((m, n), singular)).dot(&right);
    let a = if hermitian { (&a + applied(Op::Adjoint, &a)) * T::from_f64(0.5) } else { a };
    Array2::from_shape_fn((m, n), |(i, j)| a[[i, j]] * T::from_f64(decay(grade, i, m) * decay(grade, j, n) * scale))
}

/// Each size with a family, which differs between runs.
fn cases(rng: &mut SmallRng) -> impl Iterator<Item = (usize, usize)> + use<> {
    (rng.random_range(0..6)..).zip(SIZES)
}

fn products<T: Scalar>(rt: &Runtime, rng: &mut SmallRng) {
    for m in SIZES {
        let (n, k, op_a, op_b) = (pick(rng, &SIZES), pick(rng, &SIZES), pick(rng, &OPS), pick(rng, &OPS));
        let (alpha, beta) = (random::<T>(rng, (1, 1))[[0, 0]], T::from_f64(pick(rng, &[0.0, 1.0, -0.5])));
        let (a, b, c) = (random::<T>(rng, op_a.apply((m, k))), random(rng, op_b.apply((k, n))), random(rng, (m, n)));
        let (left, right, result) = (placed(rt, rng, &a), placed(rt, rng, &b), placed(rt, rng, &c));
        gemm(rt, alpha, (op_a, &left), (op_b, &right), beta, &result);
        let want = applied(op_a, &a).dot(&applied(op_b, &b)) * alpha + c * beta;
        assert_residual(&result.into_array().unwrap(), &want, (k + 1) as f64);

        let (op, triangle) =
            (if op_a == Op::None { op_a } else { Op::Adjoint }, pick(rng, &[Triangle::Lower, Triangle::Upper]));
        let mut want = random::<T>(rng, (m, m));
        let result = placed(rt, rng, &want);
        herk(rt, triangle, alpha.re(), (op, &left), beta.re(), &result);
        kernels::herk(triangle, op, alpha.re(), a.view(), beta.re(), want.view_mut());
        assert_residual(&result.into_array().unwrap(), &want, (k + 1) as f64);
    }
}

fn triangular_solves<T: Scalar>(rt: &Runtime, rng: &mut SmallRng) {
    for n in SIZES.into_iter().chain([17; 6]) {
        let (side, triangle) = (pick(rng, &[Side::Left, Side::Right]), pick(rng, &[Triangle::Lower, Triangle::Upper]));
        let (op, diagonal, other) =
            (pick(rng, &OPS), pick(rng, &[Diagonal::Stored, Diagonal::Unit]), pick(rng, &SIZES));
        let a = random::<T>(rng, (n, n)) + Array2::<T>::eye(n) * T::from_f64(2.0);
        let b = random::<T>(rng, if side == Side::Left { (n, other) } else { (other, n) });
        let x = placed(rt, rng, &b);
        trsm(rt, side, triangle, diagonal, (op, &placed(rt, rng, &a)), &x);
        let (x, a) = (x.into_array().unwrap(), applied(op, &part_of(triangle, diagonal, &a)));
        assert_residual(&if side == Side::Left { a.dot(&x) } else { x.dot(&a) }, &b, one_norm(&a) * one_norm(&x));
    }
}

fn norms<T: Scalar>(rt: &Runtime, rng: &mut SmallRng) {
    for (round, m) in cases(rng) {
        let n = pick(rng, &SIZES);
        let mut a = family::<T>(rng, round, (m, n), false);
        let most = reduce::largest(a.iter().map(|&entry| size(entry)));
        let frobenius = most * a.iter().map(|&entry| (size(entry) / most).powi(2)).sum::<f64>().sqrt();
        let wanted = [
            (Norm::One, one_norm(&a)),
            (Norm::Infinity, one_norm(&a.t().to_owned())),
            (Norm::Frobenius, frobenius),
            (Norm::Max, most),
        ];
        let matrix = placed(rt, rng, &a);
        a.iter_mut().take(1).for_each(|entry| *entry = T::from_f64(f64::NAN));
        let spoilt = placed(rt, rng, &a);
        for (which, want) in wanted {
            assert!((norm(rt, which, &matrix).unwrap() - want).abs() <= 1e-13 * want, "{which:?}");
            assert_eq!(norm(rt, which, &spoilt).unwrap().is_nan(), !a.is_empty());
        }
    }
}

/// Checks `solve` on right-hand sides that have a solution of modest size.
#[track_caller]
fn check_solve<T: Scalar>(rt: &Runtime, rng: &mut SmallRng, a: &Array2<T>, solve: impl Fn(&Matrix<T>)) {
    let sides = pick(rng, &[1, 3, 19]);
    let b = a.dot(&random::<T>(rng, (a.ncols(), sides)));
    let mut padded = random::<T>(rng, (a.nrows().max(a.ncols()), sides));
    padded.slice_mut(s![..b.nrows(), ..]).assign(&b);
    let x = placed(rt, rng, &padded);
    solve(&x);
    let x = x.into_array().unwrap().slice_move(s![..a.ncols(), ..]);
    assert_residual(&a.dot(&x), &b, one_norm(a) * one_norm(&x));
}

/// The estimate is near the condition number, where the inverse is accurate enough to tell.
#[track_caller]
fn check_condition<T: Scalar>(rt: &Runtime, a: &Array2<T>, estimate: f64, solve: impl Fn(&Matrix<T>)) {
    let root = one_norm(a).sqrt();
    let inverse = Matrix::new(rt, Array2::<T>::eye(a.nrows()) * T::from_f64(root));
    solve(&inverse);
    let condition = root * one_norm(&inverse.into_array().unwrap());
    assert!(a.is_empty() || (condition / 10.0..=condition * 1.1).contains(&estimate), "{estimate:e} for {condition:e}");
}

fn cholesky_factors<T: Scalar>(rt: &Runtime, rng: &mut SmallRng) {
    for (round, n) in cases(rng) {
        let a = family::<T>(rng, round, (n, n), true);
        let marked = Array2::from_shape_fn((n, n), |(i, j)| if i < j { T::from_f64(f64::NAN) } else { a[[i, j]] });
        let factors = cholesky(rt, placed(rt, rng, &marked));
        check_solve(rt, rng, &a, |b| factors.solve(rt, b));
        check_condition(rt, &a, factors.condition(rt, one_norm(&a)).unwrap(), |b| factors.solve(rt, b));
        let (log_det, stored) = (factors.log_det(rt).unwrap(), factors.into_factor().into_array().unwrap());
        assert!(stored.indexed_iter().all(|((i, j), entry)| entry.is_finite() == (i >= j)));
        assert!((log_det - stored.diag().iter().map(|&l| 2.0 * size(l).ln()).sum::<f64>()).abs() < 1e-9);
        let l = part_of(Triangle::Lower, Diagonal::Stored, &stored);
        assert_residual(&l.dot(&applied(Op::Adjoint, &l)), &a, one_norm(&a));
    }
    for row in [0, 7, 8, 20] {
        let mut a = family::<T>(rng, 0, (21, 21), true);
        a[[row, row]] = -T::one();
        let error = cholesky(rt, placed(rt, rng, &a)).log_det(rt).unwrap_err();
        assert_eq!(error.downcast::<NotPositiveDefinite>().unwrap().row, row);
        rt.wait().unwrap_err();
    }
}

fn lu_factors<T: Scalar>(rt: &Runtime, rng: &mut SmallRng) {
    for (round, n) in cases(rng) {
        let (a, op) = (family::<T>(rng, round, (n, n), false), pick(rng, &OPS));
        let factors = lu(rt, placed(rt, rng, &a));
        check_solve(rt, rng, &applied(op, &a), |b| factors.solve_with(rt, op, b));
        check_condition(rt, &a, factors.condition(rt, one_norm(&a)).unwrap(), |b| factors.solve(rt, b));
        let (rows, stored) = (factors.permutation(rt).unwrap(), factors.into_factors().into_array().unwrap());
        let l = part_of(Triangle::Lower, Diagonal::Unit, &stored);
        assert!(
            l.iter().all(|&entry| size(entry) < if T::IS_COMPLEX { 1.42 } else { 1.0001 }),
            "a pivot is not the largest"
        );
        let u = part_of(Triangle::Upper, Diagonal::Stored, &stored);
        assert_residual(&l.dot(&u), &a.select(ndarray::Axis(0), &rows), one_norm(&a));
    }
    for column in [0, 7, 8, 20] {
        let mut a = random::<T>(rng, (21, 21));
        a.column_mut(column).fill(T::zero());
        let _factors = lu(rt, placed(rt, rng, &a));
        assert_eq!(rt.wait().unwrap_err().downcast::<Singular>().unwrap().column, column);
    }
}

fn qr_factors<T: Scalar>(rt: &Runtime, rng: &mut SmallRng) {
    for (round, n) in cases(rng) {
        let m = n + pick(rng, &[0, 0, 1, 8, 13]);
        let a = family::<T>(rng, round, (m, n), false);
        let factors = qr(rt, placed(rt, rng, &a));
        if round % 6 != 3 {
            check_solve(rt, rng, &a, |b| factors.solve(rt, b));
            check_solve(rt, rng, &applied(Op::Adjoint, &a), |b| factors.solve_adjoint(rt, b));
        }
        let q = placed(rt, rng, &Array2::<T>::eye(m));
        factors.apply_q(rt, Op::None, &q);
        let (q, stored) = (q.into_array().unwrap(), factors.into_factors().into_array().unwrap());
        assert_residual(&q.dot(&part_of(Triangle::Upper, Diagonal::Stored, &stored)), &a, one_norm(&a));
        assert_residual(&applied(Op::Adjoint, &q).dot(&q), &Array2::eye(m), 1.0);
    }
}

fn solved<T: Scalar>(rt: &Runtime, a: &Array2<T>, b: &Array2<T>, method: Method) -> froth_core::Result<Solution<T>> {
    solve(rt, Arc::new(a.clone()), b.view(), SolveOptions::new().method(method).block(BLOCK))
}

fn solves<T: Scalar>(rt: &Runtime, rng: &mut SmallRng) {
    let definite = family::<T>(rng, 0, (19, 19), true);
    let indefinite = &definite
        - Array2::from_diag(&(0..19).map(|i| T::from_f64(f64::from(i / 10) * 3.0)).collect::<ndarray::Array1<_>>());
    let shapes = [(19, 19), (27, 10), (10, 27)].map(|shape| family::<T>(rng, 0, shape, false));
    let methods = [Method::Cholesky, Method::Lu, Method::Lu, Method::Qr, Method::Qr];
    for (a, method) in [&definite, &indefinite].into_iter().chain(&shapes).zip(methods) {
        let b = random::<T>(rng, (a.nrows(), 2));
        let solution = solved(rt, a, &b, Method::Auto).unwrap();
        assert_eq!(
            (solution.method, solution.fell_back.map(|error| error.row)),
            (method, (a == indefinite).then_some(10))
        );
        assert!((1.0..500.0).contains(&solution.condition) && !solution.is_numerically_singular());
        assert_eq!(solution.log_abs_det.is_some(), a.is_square());

        let (residual, adjoint) = (&b - a.dot(&solution.x), applied(Op::Adjoint, a));
        let length = reduce::euclidean(residual.iter().map(|&entry| size(entry)));
        assert!((solution.residual_norm - length).abs() < 100.0 * T::EPSILON * (1.0 + length));
        assert!(a.nrows() > a.ncols() || solution.backward_error < 10.0 * T::EPSILON);
        // A least-squares residual is orthogonal to the columns, and a solution of least norm lies in the rows' span.
        assert_residual(&adjoint.dot(&residual), &Array2::zeros(solution.x.dim()), one_norm(a) * one_norm(&b));
        assert_residual(
            &adjoint.dot(&solved(rt, &adjoint, &solution.x, Method::Qr).unwrap().x),
            &solution.x,
            one_norm(&solution.x),
        );
    }
}

#[test]
fn solve_refuses_or_warns() {
    on_each_machine(|rt, rng| {
        let message = |a: Array2<f64>, rows, method| {
            solved(rt, &a, &Array2::ones((rows, 1)), method).unwrap_err().message().to_owned()
        };
        assert!(message(array![[1.0, 2.0], [2.0, 4.0]], 2, Method::Auto).contains("singular: the pivot of column 2"));
        assert!(
            message(array![[1.0, 2.0], [2.0, 1.0]], 2, Method::Cholesky)
                .contains("not positive definite: the pivot of row 2")
        );
        assert!(message(array![[2.0, 0.0], [1.0, 2.0]], 2, Method::Cholesky).contains("symmetric"));
        assert!(message(array![[1.0, 2.0]], 1, Method::Lu).contains("1 x 2"));
        assert!(message(array![[1.0, f64::NAN, 0.0]], 1, Method::Auto).contains("NaN in row 1, column 2"));
        assert!(message(array![[1.0]], 2, Method::Auto).contains("has 2 rows"));
        assert!(message(array![[1.0, 1e300], [0.0, 1e-300]], 2, Method::Auto).contains("overflows"));

        let hilbert = Array2::from_shape_fn((14, 14), |(i, j)| 1.0 / (i + j + 1) as f64);
        assert!(solved(rt, &hilbert, &Array2::ones((14, 1)), Method::Auto).unwrap().is_numerically_singular());
        assert_eq!(
            solved(rt, &Array2::<f64>::zeros((0, 0)), &Array2::ones((0, 1)), Method::Auto).unwrap().x.dim(),
            (0, 1)
        );

        // Wilkinson's matrix, on which partial pivoting doubles the last column at every step.
        let growing = Array2::from_shape_fn((70, 70), |(i, j)| if i == j || j == 69 { 1.0 } else { -f64::from(i > j) });
        let solution = solved(rt, &growing, &random(rng, (70, 1)), Method::Auto).unwrap();
        assert!(solution.method == Method::Qr && solution.backward_error < 1e-15);
    });
}

#[test]
fn reported_numbers_are_exact_on_a_known_matrix() {
    // The second difference has determinant n + 1, and its 1-norm condition number is (n + 1)² / 2 for odd n.
    let a = Array2::from_shape_fn((21, 21), |(i, j)| [2.0, -1.0, 0.0][i.abs_diff(j).min(2)]);
    on_each_machine(|rt, _| {
        for method in [Method::Cholesky, Method::Lu] {
            let solution = solved(rt, &a, &Array2::ones((21, 1)), method).unwrap();
            assert!(
                (solution.log_abs_det.unwrap() - 22f64.ln()).abs() < 1e-13 && (solution.condition - 242.0).abs() < 1e-9
            );
        }
    });
}

/// The three factorizations of one matrix, and the bytes that each sends.
fn factor_all(rt: &Runtime, n: usize, block: usize) -> [(Array2<f64>, u64); 3] {
    let a = random::<f64>(&mut SmallRng::seed_from_u64(7), (n, n));
    let factor = |a: Array2<f64>, factor: &dyn Fn(Matrix) -> Matrix| {
        let before = rt.stats().unwrap().bytes_sent;
        let factors = factor(Matrix::placed(rt, a, Placement::block_cyclic(block)));
        let sent = rt.stats().unwrap().bytes_sent - before;
        (factors.into_array().unwrap(), sent)
    };
    [
        factor(&a + Array2::<f64>::eye(n) * n as f64, &|a| cholesky(rt, a).into_factor()),
        factor(a.clone(), &|a| lu(rt, a).into_factors()),
        factor(a, &|a| qr(rt, a).into_factors()),
    ]
}

#[test]
fn bits_do_not_depend_on_ranks_workers_or_schedule() {
    let settings = |workers| Runtime::builder().workers(workers).gpus(0).split_policy(policy("size:9"));
    let factors = |rt: &Runtime| factor_all(rt, 67, 16).map(|(factors, _)| factors);
    let alone = settings(1).run_ranks(1, factors).unwrap().remove(0);
    for (ranks, workers, margin) in [(1, 3, 0), (2, 2, 0), (4, 1, 1), (6, 1, 2)] {
        let results = settings(workers).margin(margin).run_ranks(ranks, factors).unwrap();
        assert!(results.iter().all(|result| *result == alone), "{ranks} ranks");
        let hostile = Simulation::hostile(ranks, 1).settings(settings(workers).margin(margin));
        hostile.run(|rt| assert!(factors(rt) == alone, "{ranks} simulated ranks")).unwrap();
    }
}

#[test]
fn many_rows_of_blocks_give_the_same_factors_on_any_placement() {
    let a = random::<f64>(&mut SmallRng::seed_from_u64(7), (76, 76));
    let factors = |rt: &Runtime, placement: Placement| {
        let definite = Matrix::placed(rt, &a + Array2::<f64>::eye(76) * 76.0, placement.clone());
        let tall = Matrix::placed(rt, a.slice(s![.., ..9]).to_owned(), placement);
        [cholesky(rt, definite).into_factor(), qr(rt, tall).into_factors()].map(|factor| factor.into_array().unwrap())
    };
    let run = |ranks, placement: Placement| {
        let settings = Runtime::builder().workers(1).gpus(0).split_policy(Policy::Whole);
        settings.run_ranks(ranks, |rt| factors(rt, placement.clone())).unwrap().remove(0)
    };
    let alone = run(1, Placement::block_cyclic(4));
    assert!(run(4, Placement::block_cyclic(4)) == alone && run(7, Placement::symmetric(4)) == alone);
    for (many, one) in alone.iter().zip(&run(1, Placement::single())) {
        assert_residual(many, one, one_norm(one));
    }
}

#[test]
fn blocks_wider_than_a_panel_give_the_same_factors() {
    let run = |ranks, block| {
        Runtime::builder().workers(1).gpus(0).run_ranks(ranks, |rt| factor_all(rt, 601, block)).unwrap().remove(0)
    };
    for ((wide, _), (narrow, _)) in run(4, 280).iter().zip(&run(1, 100)) {
        assert_residual(wide, narrow, one_norm(narrow));
    }
}

#[test]
fn lu_on_16_ranks_sends_at_most_four_times_as_much_as_cholesky() {
    let results = Runtime::builder().workers(1).gpus(0).run_ranks(16, |rt| factor_all(rt, 384, 32)).unwrap();
    let [(_, cholesky), (_, lu), _] = results[0];
    assert!(lu <= 4 * cholesky, "{lu} bytes against {cholesky}");
}

#[test]
fn an_array_goes_in_and_comes_out_without_a_copy() {
    let rt = Runtime::builder().workers(2).gpus(0).build().unwrap();
    for is_column_major in [false, true] {
        let a = Array2::from_shape_fn((20, 20).set_f(is_column_major), |(i, j)| f64::from(i == j) + 0.01);
        let address = a.as_ptr();
        let factors = lu(&rt, Matrix::placed(&rt, a, Placement::block_cyclic(BLOCK)));
        assert_eq!(factors.into_factors().into_array().unwrap().as_ptr(), address);
    }
}
