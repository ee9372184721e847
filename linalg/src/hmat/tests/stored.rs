//! Factors that are saved and loaded, or that do not fit in memory.

use froth_core::{Saved, Simulation};

use super::*;

#[test]
fn saved_factors_load_on_other_ranks_for_the_same_matrix_alone() {
    let (case, b) = (covariance(sphere(300), 0.3, 0.1), random::<f64>((300, 1)));
    for is_hermitian in [true, false] {
        let folder = tempfile::tempdir().unwrap();
        let builder = |case: &Case<f64>| if is_hermitian { case.builder(1e-6).hermitian() } else { case.builder(1e-6) };
        let save = |rt: &Runtime| {
            let matrix = builder(&case).assemble(rt).unwrap();
            let factors = if is_hermitian { matrix.cholesky(rt) } else { matrix.lu(rt) }.unwrap();
            factors.save(rt, &folder).unwrap();
            (factors.solve(rt, b.view()).unwrap().x, factors.log_det())
        };
        let expected = Simulation::hostile(2, 1).run(save).unwrap().results.remove(0);
        let load = |rt: &Runtime, case| builder(case).load_factors(rt, &Saved::open(rt, &folder).unwrap());
        let solve =
            |rt: &Runtime| load(rt, &case).map(|factors| (factors.solve(rt, b.view()).unwrap().x, factors.log_det()));
        assert_eq!(solve(&runtime()).unwrap(), expected);
        assert_eq!(Simulation::hostile(3, 1).run(solve).unwrap().results.remove(0).unwrap(), expected);
        for other in [covariance(sphere(300), 0.3, 0.1001), covariance(sphere(299), 0.3, 0.1)] {
            let rt = runtime();
            let refusal = builder(&other).load_factors(&rt, &Saved::open(&rt, &folder).unwrap()).unwrap_err();
            assert!(refusal.to_string().contains("another matrix"), "{refusal}");
        }
    }
}

#[test]
fn loaded_factors_keep_their_scaling_where_a_rounding_would_change_it() {
    let (rt, folder, b) = (runtime(), tempfile::tempdir().unwrap(), random::<f64>((8, 1)));
    let case = |unit: f64| Case::new(sphere(8), |i, _, distance| (-distance).exp() * if i == 0 { unit } else { 1.0 });
    let is_scaled = |unit| case(unit).builder(1e-6).prepare(&rt).unwrap().problem.source.scaling.is_some();
    let (mut plain, mut scaled) = (1f64, 1e6);
    assert!(!is_scaled(plain) && is_scaled(scaled));
    while plain.next_up() < scaled {
        let middle = plain.midpoint(scaled);
        *if is_scaled(middle) { &mut scaled } else { &mut plain } = middle;
    }
    for (then, now) in [(plain, scaled), (scaled, plain)] {
        case(then).builder(1e-6).assemble(&rt).unwrap().lu(&rt).unwrap().save(&rt, &folder).unwrap();
        let factors = case(now).builder(1e-6).load_factors(&rt, &Saved::open(&rt, &folder).unwrap()).unwrap();
        assert!(case(now).residual(factors.solve(&rt, b.view()).unwrap().x.view(), b.view()) < 1e-9);
    }
}

#[test]
fn a_disk_changes_no_bit() {
    let (case, b) = (covariance(sphere(1500), 0.3, 0.1), random::<f64>((1500, 1)));
    let solve = |rt: &Runtime| {
        let factors = case.builder(1e-4).hermitian().assemble(rt).unwrap().cholesky(rt).unwrap();
        (factors.solve(rt, b.view()).unwrap().x, factors.stored_bytes() as u64)
    };
    let (expected, bytes) = solve(&runtime());
    let rt = Runtime::builder().workers(2).gpus(0).memory(bytes * 2 / 3).disk(std::env::temp_dir()).build().unwrap();
    assert_eq!(solve(&rt).0, expected);
    assert!(rt.stats().unwrap().disk_bytes_read > 0);
}
