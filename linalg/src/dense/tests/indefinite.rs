//! LDLᵀ against LU, and what `solve` does where pivots from within blocks are not enough.

use std::sync::Arc;
use std::time::Duration;

use froth_core::{Checkpoints, OutOfTime, Policy, Runtime, Saved, Simulation};
use froth_kernels::lowrank::{adjoint, norm};
use froth_partition::{Matrix, Placement};
use ndarray::Array2;
use num_complex::Complex64;

use crate::dense::*;
use crate::{Op, Scalar, Singular};

const SIZE: usize = 45;

/// It equals `op` of itself, and has no diagonal.
fn indefinite<T: Scalar<Real = f64>>(op: Op) -> Array2<T> {
    let entry =
        |(i, j): (usize, usize)| T::from_parts(((i * i + 7 * j * j + i * j) as f64).sin(), ((3 * i * j) as f64).cos());
    let half = Array2::from_shape_fn((SIZE, SIZE), |at| if at.0 > at.1 { entry(at) } else { T::zero() });
    &half + &if op == Op::Adjoint { adjoint(half.view()) } else { half.t().to_owned() }
}

fn runtime() -> Runtime {
    Runtime::builder().workers(2).gpus(0).build().unwrap()
}

fn check_factors<T: Scalar<Real = f64>>(op: Op) {
    let (a, folder) = (Arc::new(indefinite::<T>(op)), tempfile::tempdir().unwrap());
    let x = Array2::from_shape_fn((SIZE, 9), |(i, j)| T::from_parts(i as f64, j as f64));
    let solution = |rt: &Runtime, factors: &Ldlt<T>| {
        // These blocks are not those of the factors.
        let b = Matrix::placed(rt, a.dot(&x), Placement::block_cyclic(7));
        factors.solve(rt, &b);
        (b.into_array().unwrap(), factors.log_abs_det(rt).unwrap())
    };
    let program = |rt: &Runtime| {
        let lower = a.clone();
        let factors = ldlt(rt, op, lower_from_fn(rt, SIZE, Placement::symmetric(10), move |i, j| lower[[i, j]]));
        factors.save(rt, &folder).unwrap();
        solution(rt, &factors)
    };
    let settings = || Runtime::builder().split_policy(Policy::Whole);
    let expected = program(&settings().gpus(0).build().unwrap());
    assert!(norm((&expected.0 - &x).view()) < 1e-9 * norm(x.view()));
    let rt = &runtime();
    assert!((expected.1 - lu(rt, Matrix::new(rt, (*a).clone())).log_abs_det(rt).unwrap()).abs() < 1e-9);

    let beside_a_disk = settings().memory(1100 * size_of::<T>() as u64).disk("unused");
    for (ranks, settings) in [(3, settings()), (1, beside_a_disk)] {
        let results = Simulation::hostile(ranks, 5).settings(settings).run(program).unwrap().results;
        assert!(results.iter().all(|result| *result == expected));
    }
    let loaded = |rt: &Runtime| solution(rt, &Ldlt::load(rt, &folder).unwrap());
    assert_eq!(Simulation::hostile(2, 1).settings(settings()).run(loaded).unwrap().results[1], expected);
}

#[test]
fn factors_solve_with_the_same_bits_on_any_machine() {
    check_factors::<f64>(Op::Transpose);
    check_factors::<Complex64>(Op::Transpose);
    check_factors::<Complex64>(Op::Adjoint);
}

fn solved<T: Scalar>(a: &Array2<T>, options: SolveOptions) -> froth_core::Result<Solution<T>> {
    solve(&runtime(), Arc::new(a.clone()), Array2::ones((a.nrows(), 2)).view(), options.block(10))
}

fn check_driver<T: Scalar<Real = f64>>(op: Op) {
    let units = |i: usize| if i.is_multiple_of(3) { 1e3 } else { 1.0 };
    let even = indefinite::<T>(op);
    let uneven = Array2::from_shape_fn(even.dim(), |(i, j)| even[[i, j]].scale(units(i) * units(j)));
    for a in [even, uneven] {
        let [by_lu, by_ldlt] = [SolveOptions::new(), SolveOptions::new().try_ldlt()].map(|it| solved(&a, it).unwrap());
        assert_eq!((by_lu.method, by_ldlt.method), (Method::Lu, Method::Ldlt));
        assert!(by_ldlt.backward_error < 1e-14 && norm((&by_ldlt.x - &by_lu.x).view()) < 1e-11 * norm(by_lu.x.view()));
        assert!((by_ldlt.log_abs_det.unwrap() - by_lu.log_abs_det.unwrap()).abs() < 1e-9);
        assert!((by_ldlt.condition / by_lu.condition - 1.0).abs() < 1e-6);
    }
}

#[test]
fn the_driver_agrees_with_lu() {
    check_driver::<f64>(Op::Transpose);
    check_driver::<Complex64>(Op::Transpose);
    check_driver::<Complex64>(Op::Adjoint);
}

#[test]
fn a_block_without_good_pivots_is_left_to_lu() {
    let only_ldlt = SolveOptions::new().method(Method::Ldlt);
    for corner in [0.0, 1e-14] {
        let mut a = indefinite::<f64>(Op::Transpose);
        a.slice_mut(ndarray::s![..10, ..10]).mapv_inplace(|entry| corner * entry);
        let solution = solved(&a, SolveOptions::new().try_ldlt()).unwrap();
        assert!(solution.method == Method::Lu && solution.backward_error < 1e-14);
        assert!(solved(&a, only_ldlt).unwrap_err().message().contains("only within blocks"));
    }
    let singular = ndarray::array![[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, 0.0]];
    for options in [only_ldlt, SolveOptions::new().try_ldlt()] {
        assert_eq!(solved(&singular, options).unwrap_err().downcast::<Singular>().unwrap().column, 2);
    }
    assert!(solved(&ndarray::array![[1.0, 2.0], [3.0, 4.0]], only_ldlt).unwrap_err().message().contains("symmetric"));
}

#[test]
fn the_driver_goes_on_from_checkpoints_and_from_saves() {
    // Under `auto`, the splits and so the bits would depend on measured times.
    let rt = &Runtime::builder().workers(2).gpus(0).split_policy(Policy::Whole).build().unwrap();
    let (a, b) = (Arc::new(indefinite::<Complex64>(Op::Transpose)), Array2::ones((SIZE, 1)));
    let [saved, checkpoints] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let run =
        |keeper: &Keeper| solve_keeping(rt, a.clone(), b.view(), SolveOptions::new().try_ldlt().block(10), keeper);
    let expected = run(&Keeper::new().save(saved.path())).unwrap().x;
    let loading = Keeper::new().load(Saved::open(rt, &saved).unwrap());
    assert!(run(&loading).unwrap().x == expected && loading.has_resumed());

    let one_stage = || run(&Keeper::new().checkpoints(Checkpoints::open(rt, &checkpoints)?.time_limit(Duration::ZERO)));
    let is_stopped =
        |run: &Result<_, froth_core::Error>| run.as_ref().is_err_and(|it| it.downcast::<OutOfTime>().is_some());
    let (stopped, last) = std::iter::repeat_with(one_stage).enumerate().find(|(_, run)| !is_stopped(run)).unwrap();
    assert!(stopped >= 3 && last.unwrap().x == expected);
}
