//! Factors have the same bits however they come about: in memory, beside a disk, in stages over several runs, or loaded.

use std::sync::Arc;
use std::time::Duration;

use froth_core::{Builder, Checkpoints, OutOfTime, Policy, Result, Runtime, Saved, Simulation};
use froth_partition::{Matrix, Placement};
use ndarray::{Array2, array};

use crate::dense::*;

const SIZE: usize = 44;
const BLOCK: usize = 4;

fn matrix(rt: &Runtime, shift: f64, is_definite: bool) -> Matrix {
    Matrix::from_fn(rt, (SIZE, SIZE), Placement::block_cyclic(BLOCK), move |i, j| {
        ((i * j + i + j) as f64).sin() + shift + if is_definite && i == j { SIZE as f64 } else { 0.0 }
    })
}

/// Memory for a sixth of the matrix, or for all of it.
fn settings(has_disk: bool) -> Builder {
    let settings = Runtime::builder().split_policy(Policy::Whole);
    if has_disk { settings.memory(6000).disk("unused") } else { settings }
}

fn on<T: Send>(ranks: usize, has_disk: bool, program: impl Fn(&Runtime) -> Result<T> + Sync) -> Result<T> {
    Ok(Simulation::hostile(ranks, 3).settings(settings(has_disk)).run(program)?.transpose()?.results.remove(0))
}

macro_rules! same_bits {
    ($test:ident: $factor:ident, $factors:ident, $is_definite:literal) => {
        #[test]
        fn $test() {
            let solution = |rt: &Runtime, factors: &$factors| -> Result<Array2<f64>> {
                let b = Matrix::from_fn(rt, (SIZE, 1), Placement::block_cyclic(BLOCK), |i, _| i as f64);
                factors.solve(rt, &b);
                b.into_array()
            };
            let [saved, checkpoints] = [(); 2].map(|()| tempfile::tempdir().unwrap());
            let plain = |rt: &Runtime| {
                let factors = $factor(rt, matrix(rt, 0.0, $is_definite));
                factors.save(rt, &saved).and_then(|()| solution(rt, &factors))
            };
            let expected = on(1, false, plain).unwrap();
            assert_eq!(on(1, true, plain).unwrap(), expected);
            assert_eq!(on(3, true, plain).unwrap(), expected);
            assert_eq!(on(2, false, |rt| solution(rt, &$factors::load(rt, &saved)?)).unwrap(), expected);

            let one_stage = |rt: &Runtime, shift| {
                let mut checkpoints = Checkpoints::open(rt, &checkpoints)?.time_limit(Duration::ZERO);
                solution(rt, &$factors::with_checkpoints(rt, matrix(rt, shift, $is_definite), &mut checkpoints)?)
            };
            let machines = [(1, false), (3, false), (1, true), (2, false), (2, true)].into_iter().cycle();
            let runs = machines.map(|(ranks, has_disk)| on(ranks, has_disk, |rt| one_stage(rt, 0.0)));
            let is_stopped = |run: &Result<_>| run.as_ref().is_err_and(|error| error.downcast::<OutOfTime>().is_some());
            let (stopped, last) = runs.enumerate().find(|(_, run)| !is_stopped(run)).unwrap();
            assert!(stopped >= 3 && last.unwrap() == expected);
            assert!(on(1, false, |rt| one_stage(rt, 1e-9)).unwrap_err().message().contains("another matrix"));
            assert!(on(1, false, |rt| $factors::<f64>::load(rt, &checkpoints).map(drop)).is_err());
        }
    };
}

same_bits!(of_cholesky: cholesky, Cholesky, true);
same_bits!(of_lu: lu, Lu, false);
same_bits!(of_qr: qr, Qr, false);

#[test]
fn cholesky_moves_few_triangles_with_a_quarter_of_one_in_memory() {
    let (size, triangle) = (16384, 16384 * 16384 * 4);
    let program = |rt: &Runtime| {
        let a = lower_from_fn(rt, size, Placement::symmetric(default_block(rt, size)), |_, _| 0.0);
        let before = rt.stats()?;
        potrf::<f64>(rt, &a);
        let after = rt.stats()?;
        Result::Ok(after.disk_bytes_read + after.disk_bytes_written - before.disk_bytes_written)
    };
    let settings = Runtime::builder().workers(2).memory(triangle / 4).disk("unused");
    let moved: Result<_> = Simulation::modelled(1).settings(settings).run(program).unwrap().results.remove(0);
    let triangles = moved.unwrap() as f64 / triangle as f64;
    assert!((2.0..4.5).contains(&triangles), "{triangles}");
}

/// With a row of `unit` times the others.
fn system(unit: f64) -> Arc<Array2<f64>> {
    Arc::new(array![[2.0, 1.0], [3.0 * unit, unit]])
}

#[test]
fn a_keeper_serves_many_solves_with_the_factors_that_it_loads() {
    let (folder, b) = (tempfile::tempdir().unwrap(), array![[3.0], [4.0]]);
    let rt = settings(false).workers(1).gpus(0).build().unwrap();
    let solve = |keeper: &Keeper| solve_keeping(&rt, system(1.0), b.view(), SolveOptions::new(), keeper);
    let expected = solve(&Keeper::new().save(folder.path())).unwrap().x;
    let keeper = Keeper::new().load(Saved::open(&rt, &folder).unwrap());
    assert_eq!([solve(&keeper).unwrap().x, solve(&keeper).unwrap().x], [&expected; 2]);
    // Only a solve that reads the factors again can miss them.
    std::fs::remove_file(folder.path().join("save-000001.data-0")).unwrap();
    assert!(solve(&keeper).is_err());
}

#[test]
fn the_factors_of_a_scaled_system_do_not_pass_for_those_of_its_matrix() {
    let folder = tempfile::tempdir().unwrap();
    let solve_by_loaded = |unit: f64| {
        on(1, false, |rt| {
            let b = array![[3.0], [4.0 * unit]];
            solve_keeping(rt, system(unit), b.view(), SolveOptions::new(), &Keeper::new().save(folder.path()))?;
            let x = Matrix::new(rt, b);
            Lu::load(rt, &folder)?.solve(rt, &x);
            x.into_array()
        })
    };
    assert!(solve_by_loaded(1.0).unwrap().iter().all(|x| (x - 1.0).abs() < 1e-15));
    assert!(solve_by_loaded(1e6).unwrap_err().message().contains("may have scaled its matrix"));

    let reverse = on(1, false, |rt| {
        lu(rt, Matrix::new(rt, (*system(1.0)).clone())).save(rt, &folder)?;
        let keeper = Keeper::new().load(Saved::open(rt, &folder)?);
        solve_keeping(rt, system(1.0), Array2::ones((2, 1)).view(), SolveOptions::new(), &keeper)
    });
    assert!(reverse.unwrap_err().message().contains("no solve has saved"));
}
