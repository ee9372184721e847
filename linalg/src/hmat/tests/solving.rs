//! Ordinary problems.

use ndarray::Axis;
use num_complex::Complex32;

use super::*;

#[test]
fn errors_follow_the_tolerance() {
    let case = covariance(sphere(1100), 0.2, 0.01);
    for tolerance in [1e-3, 1e-7, 1e-12] {
        case.check(true, tolerance, 10.0 * tolerance);
    }
}

#[test]
fn every_scalar_works() {
    scattering(900).check(false, 1e-6, 1e-5);
    let turned = |i: usize, j: usize, r: f64| Complex64::cis(i as f64 - j as f64) * (-r / 0.2).exp();
    Case::new(sphere(700), turned).check(true, 1e-6, 1e-5);
    Case::new(sphere(700), |_, _, r| (-r / 0.2).exp() as f32).check(true, 1e-4, 1e-3);
    Case::new(sphere(300), |_, _, r| Complex32::cis(r as f32) * (-r / 0.1).exp() as f32).check(false, 1e-4, 1e-3);
}

#[test]
fn the_smallest_sizes_work() {
    let rt = &runtime();
    for n in [1, 2, 3, 5, 33] {
        let case = covariance(sphere(n), 1.0, 0.1);
        let factors = case.builder(1e-10).leaf_size(2).hermitian().assemble(rt).unwrap().cholesky(rt).unwrap();
        case.check_factors(rt, &factors, 1e-8);
        assert_eq!(factors.solve(rt, Array2::zeros((n, 0)).view()).unwrap().x.dim(), (n, 0));
        assert_eq!(factors.solve(rt, Array2::zeros((n, 1)).view()).unwrap().residual, 0.0);
    }
}

#[test]
fn many_right_hand_sides_and_their_quadratic_forms() {
    let (rt, case) = (&runtime(), covariance(random((600, 2)), 0.5, 0.01));
    let factors = case.builder(1e-9).hermitian().assemble(rt).unwrap().cholesky(rt).unwrap();
    let b = random((130, 600)).reversed_axes();
    let x = factors.solve(rt, b.view()).unwrap().x;
    assert!(case.residual(x.view(), b.view()) < 1e-7);
    for (form, expected) in factors.quadratic_forms(rt, b.view()).unwrap().iter().zip((&b * &x).sum_axis(Axis(0))) {
        assert!((form / expected - 1.0).abs() < 1e-12);
    }
}

#[test]
fn a_block_function_and_lu_of_a_hermitian_indefinite_matrix() {
    let (rt, case) = (
        &runtime(),
        Case::new(sphere(600), |i, j, r| (-r / 0.1).exp() - if i == j { 20.0 * (i % 2) as f64 } else { 0.0 }),
    );
    let dense = case.dense.clone();
    let builder = HMatrix::from_blocks(case.points.view(), move |rows, columns, mut out| {
        out.indexed_iter_mut().for_each(|((i, j), entry)| *entry += dense[[rows[i], columns[j]]]);
    });
    case.check_factors(rt, &builder.hermitian().assemble(rt).unwrap().lu(rt).unwrap(), 1e-5);
}

#[test]
fn lu_exchanges_rows() {
    let pairs = Array2::from_shape_fn((512, 1), |(i, _)| (i / 2) as f64);
    let case = Case::new(pairs, |i, j, r| if i == j { 0.0 } else { 1.0 / (0.1 + r * r) });
    case.check(false, 1e-8, 1e-7);
}

#[test]
fn coarse_factors_precondition_iterations() {
    let (rt, stop) = (&runtime(), Stop::at(1e-10));
    let case = covariance(sphere(1000), 0.2, 0.01);
    let (matrix, b) = (case.builder(1e-11).hermitian().assemble(rt).unwrap(), random((1000, 2)));
    let coarse = matrix.coarsened(rt, 1e-2).unwrap().cholesky(rt).unwrap();
    assert!(2 * coarse.stored_bytes() < matrix.stored_bytes(rt).unwrap());
    let solution = matrix.cg(rt, &coarse, b.view(), stop).unwrap();
    assert!((2..15).contains(&solution.iterations) && solution.residual < 1e-9, "{}", solution.residual);
    let cut_short = matrix.cg(rt, &coarse, b.view(), stop.max_iterations(1));
    assert!(matches!(cut_short, Err(HMatrixError::NotConverged { iterations: 1, .. })));

    let case = scattering(800);
    let (matrix, b) = (case.builder(1e-11).assemble(rt).unwrap(), random((800, 1)));
    let solution = matrix.gmres(rt, &matrix.coarsened(rt, 1e-2).unwrap().lu(rt).unwrap(), b.view(), stop).unwrap();
    assert!((2..15).contains(&solution.iterations) && case.residual(solution.x.view(), b.view()) < 1e-9);
}

#[test]
fn the_residual_is_that_of_the_exact_matrix() {
    let (rt, case) = (&runtime(), covariance(sphere(800), 0.2, 0.01));
    let (matrix, b) = (case.builder(1e-3).sampled_rows(800).hermitian().assemble(rt).unwrap(), random((800, 1)));
    let factors = matrix.coarsened(rt, 1e-3).unwrap().cholesky(rt).unwrap();
    let solution = matrix.cg(rt, &factors, b.view(), Stop::at(1e-13)).unwrap();
    assert!(solution.residual > 1e-6);
    assert!((solution.residual / case.residual(solution.x.view(), b.view()) - 1.0).abs() < 1e-6);
}

#[test]
fn the_picture_shows_each_leaf_with_its_rank() {
    let (rt, line) = (&runtime(), Array2::from_shape_fn((128, 1), |(i, _)| i as f64));
    let builder = covariance(line, 100.0, 0.0).builder(1e-6).admissibility(100.0);
    let matrix = builder.clone().assemble(rt).unwrap();
    let count = |svg: &str| ["<rect", ", dense<", ", rank 1<", ">1</text>"].map(|text| svg.matches(text).count());
    assert_eq!(count(&matrix.svg(rt).unwrap()), [10, 4, 6, 6]);
    assert_eq!(matrix.stored_bytes(rt).unwrap(), 8 * (4 * 32 * 32 + 4 * 64 + 2 * 128));
    assert_eq!(count(&builder.hermitian().assemble(rt).unwrap().cholesky(rt).unwrap().svg()), [7, 4, 3, 3]);
}
