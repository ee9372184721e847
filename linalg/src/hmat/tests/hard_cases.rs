//! Problems on which plain cross approximation or plain truncation goes wrong.

use super::*;

#[test]
fn a_tolerance_too_loose_for_the_smallest_eigenvalue_is_tightened() {
    covariance(sphere(1500), 0.5, 0.01).check(true, 1e-2, 0.15);

    let rt = &runtime();
    let smooth = Case::new(sphere(900), |i, j, r| (-r * r).exp() + if i == j { 1e-5 } else { 0.0 });
    let assembled = || smooth.builder(1e-2).hermitian().assemble(rt).unwrap();
    for factors in [assembled().cholesky(rt).unwrap(), assembled().lu(rt).unwrap()] {
        assert!(factors.tolerance() < 1e-4);
        smooth.check_factors(rt, &factors, 0.15);
    }
}

#[test]
fn every_point_given_twice() {
    let once = sphere(500);
    covariance(Array2::from_shape_fn((1000, 3), |(i, axis)| once[[i % 500, axis]]), 0.3, 0.01).check(true, 1e-7, 1e-5);
}

/// Entries vanish between points of one face, so blocks across an edge are patchworks of zeros.
#[test]
fn a_double_layer_across_the_edges_of_a_cube() {
    let (side, per_face) = (15, 225);
    let normal = |i: usize| (i / per_face % 3, if i / per_face < 3 { 1.0 } else { -1.0 });
    let points = Array2::from_shape_fn((6 * per_face, 3), |(i, axis)| {
        let centre = |cell: usize| (2 * (cell % side) + 1) as f64 / side as f64 - 1.0;
        [normal(i).1, centre(i), centre(i / side)][(axis + 3 - normal(i).0) % 3]
    });
    for diagonal in [0.5, 0.0] {
        let case = Case::new(points.clone(), |i, j, r| {
            let (axis, sign) = normal(j);
            let height = sign * (points[[j, axis]] - points[[i, axis]]);
            if i == j { diagonal } else { height / r.powi(3) / PI / per_face as f64 }
        });
        let rt = &runtime();
        for (leaf_size, eta) in [(12, 2.0), (32, 10.0), (96, 100.0)] {
            let matrix = case.builder(1e-7).leaf_size(leaf_size).admissibility(eta).assemble(rt).unwrap();
            case.check_product(rt, &matrix, 1e-6);
            if diagonal > 0.0 {
                case.check_factors(rt, &matrix.lu(rt).unwrap(), 1e-6);
            }
        }
    }
}

#[test]
fn five_hundred_coincident_points() {
    covariance(Array2::ones((500, 3)), 0.3, 0.01).check(true, 1e-7, 1e-5);
    let others = sphere(900);
    let mixed = Array2::from_shape_fn((900, 3), |(i, axis)| others[[i.max(499), axis]]);
    covariance(mixed, 0.3, 0.01).check(true, 1e-7, 1e-5);
}

#[test]
fn all_points_on_a_line() {
    let along = random::<f64>((900, 1));
    for direction in [[1.0, 0.0, 0.0], [1.0, -2.0, 0.5]] {
        covariance(Array2::from_shape_fn((900, 3), |(i, axis)| along[[i, 0]] * direction[axis]), 0.3, 0.01)
            .check(true, 1e-7, 1e-5);
    }
}

/// Between two clusters, only the few points that face each other have any entry.
#[test]
fn a_kernel_of_short_reach() {
    for reach in [0.03, 0.1, 0.2, 0.4, 0.8] {
        covariance(random((1200, 2)), reach / 20.0, 0.1).check(true, 1e-7, 1e-6);
        let wendland = |_, _, r: f64| (1.0 - r / reach).max(0.0).powi(4) * (1.0 + 4.0 * r / reach);
        Case::new(random((1200, 2)), |i, j, r| wendland(i, j, r) + f64::from(i == j)).check(true, 1e-7, 1e-6);
    }
}

#[test]
fn blocks_that_do_not_compress_are_kept_dense() {
    let noise = random::<f64>((500, 500));
    let points = Array2::from_shape_fn((500, 1), |(i, _)| (i + i / 125 * 200) as f64);
    let rough = |i: usize, j: usize, r: f64| if r > 200.0 { noise[[i.min(j), i.max(j)]] } else { 50.0 * (-r).exp() };
    Case::new(points, |i, j, r| rough(i, j, r) + 50.0 * f64::from(i == j)).check(true, 1e-8, 1e-7);
}

#[test]
fn the_scale_of_the_entries_does_not_matter() {
    for scale in [1e-100, 1e100] {
        Case::new(sphere(500), |_, _, r| scale * (-r / 0.2).exp()).check(true, 1e-6, 1e-5);
    }
    let graded = |i: usize| 10f64.powf(i as f64 / 200.0);
    Case::new(sphere(600), |i, j, r| graded(i) * graded(j) * (-r / 0.2).exp()).check(true, 1e-6, 1e-3);
}
