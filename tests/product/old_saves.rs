//! Saves and checkpoints of every kind still load. Those in `saves/` are never written again.
//!
//! A new kind or version gets a new folder, which a run with `FROTH_WRITE_SAVES=1` writes. The matrices' entries are
//! rational, so that they have the same bits on any machine.

use std::path::Path;

use froth::linalg::hmat::{Builder, Factors, HMatrix, HMatrixError};
use froth::linalg::{Scalar, dense};
use froth::ndarray::Array2;
use froth::num_complex::Complex64;
use froth::{Contents, Matrix, Runtime, Saved};

use crate::support::{Scratch, assert_close, assert_contains, froth};

/// A copy of a committed folder, since a run that goes on from a checkpoint writes others.
fn committed(scratch: &Scratch, name: &str, write: impl FnOnce(&str)) -> String {
    let (folder, copy) = (format!("{}/tests/product/saves/{name}", env!("CARGO_MANIFEST_DIR")), scratch.path(name));
    if std::env::var_os("FROTH_WRITE_SAVES").is_some() && !Path::new(&folder).exists() {
        write(&folder);
    }
    std::fs::create_dir(&copy).unwrap();
    for file in std::fs::read_dir(&folder).expect(&folder).map(Result::unwrap) {
        std::fs::copy(file.path(), Path::new(&copy).join(file.file_name())).unwrap();
    }
    copy
}

fn runtime() -> Runtime {
    Runtime::builder().workers(1).gpus(0).build().unwrap()
}

const DEFINITE: &str = "4,1,2\n1,5,1\n2,1,6\n";
const GENERAL: &str = "1,4,2\n3,1,1\n2,1,6\n";

#[test]
fn the_factors_of_a_solve_load() {
    for (name, matrix, options) in [
        ("cholesky", DEFINITE, "--block 2"),
        ("ldlt", "0,3,1\n3,0,2\n1,2,-5\n", "--block 2"),
        ("ldlt-complex", "1+1j,3,1\n3,2j,2\n1,2,-5\n", "--block 2"),
        ("lu", GENERAL, "--block 2"),
        ("lu-scaled", "1,4,2\n3e6,1e6,1e6\n2,1,6\n", "--block 2"),
        ("qr", "1,4,2\n3,1,1\n2,1,6\n1,1,-2\n", "--block 2"),
        ("sparse-cholesky", DEFINITE, "--method sparse"),
        ("sparse-lu", GENERAL, "--method sparse"),
        (
            "sparse-lu-large-fronts",
            "0,4,2,0,0\n3,0,1,0,0\n2,1,6,1,2\n0,0,1,0,5\n0,0,3,4,1\n",
            "--method sparse --block 2",
        ),
    ] {
        let scratch = Scratch::new();
        let solve = format!("solve {} --json", scratch.file("a.csv", format!("# dense\n{matrix}")));
        let folder = committed(&scratch, name, |to| _ = froth(1, &format!("{solve} {options} --save {to}")).success());
        let (loaded, fresh) = (froth(1, &format!("{solve} --load {folder}")), froth(1, &format!("{solve} {options}")));
        assert_eq!((&loaded.json()["resumed"], &loaded.json()["method"]), (&true.into(), &fresh.json()["method"]));
        // Refinement could mend a solution by wrong factors, but not the estimate of the condition.
        for key in ["solution_norm", "condition"] {
            assert_close(loaded.number(key), fresh.number(key), 1e-12);
        }
    }
}

#[test]
fn dense_factors_load() {
    let (scratch, rt) = (Scratch::new(), runtime());
    let a = froth::ndarray::array![[1f32, 4.0], [2.0, 2.0]];
    let folder =
        committed(&scratch, "lu-single", |to| dense::lu(&rt, Matrix::new(&rt, a.clone())).save(&rt, to).unwrap());
    let x = Matrix::new(&rt, a.clone());
    dense::Lu::load(&rt, folder).unwrap().solve(&rt, &x);
    assert!((x.into_array().unwrap() - Array2::<f32>::eye(2)).iter().all(|error| error.abs() < 1e-6));
}

#[test]
fn runs_go_on_from_checkpoints() {
    let scratch = Scratch::new();
    let solve = format!("solve {} --block 1", scratch.file("a.csv", GENERAL));
    for (name, command, every, key) in [
        ("solve-checkpoint", &solve[..], "0", "solution_norm"),
        ("cholesky-checkpoint", "bench cholesky --size 4 --block 2 --repeat 1", "0", "size"),
        ("heat-checkpoint", "bench heat --size 5 --steps 4 --repeat 1", "2", "checksum"),
        ("heat-cube-checkpoint", "bench heat --dimensions 3 --size 4 --steps 4 --repeat 1", "2", "checksum"),
    ] {
        let with = |folder: &str| format!("{command} --json --every {every} --checkpoint {folder}");
        let folder = committed(&scratch, name, |to| froth(1, &(with(to) + " --time-limit 0")).fails(75, "time limit"));
        // A benchmark checks its own result.
        let (resumed, fresh) = (froth(1, &with(&folder)).json(), froth(1, &format!("{command} --json")).json());
        assert_eq!((&resumed["resumed"], &resumed["warnings"]), (&true.into(), &fresh["warnings"]), "{name}");
        match resumed[key].as_f64() {
            Some(number) => assert_close(number, fresh[key].as_f64().unwrap(), 1e-12),
            None => assert_eq!(resumed[key], fresh[key], "{name}"),
        }
    }
}

#[test]
fn a_gaussian_process_loads() {
    let scratch = Scratch::new();
    let gp = format!("gp {} --coordinates x --value v --json", scratch.file("p.csv", "x,v\n0,1\n1,3\n3,2\n4,0\n"));
    let given = format!("{gp} --length 2 --variance 3 --nugget 0.25");
    let folder = committed(&scratch, "gp", |to| _ = froth(1, &format!("{given} --save {to}")).success());
    let (loaded, fresh) = (froth(1, &format!("{gp} --load {folder}")), froth(1, &given));
    for key in ["length", "variance", "nugget", "mean", "log_likelihood"] {
        assert_close(loaded.number(key), fresh.number(key), 1e-12);
    }
}

/// Over points on a line, with `unit` times the first row and column. Some of its leaves have rank 1.
fn hierarchical<T: Scalar>(diagonal: impl Fn(usize) -> T + Send + Sync + 'static, unit: f64) -> Builder<T> {
    let units = move |i: usize| if i == 0 { unit } else { 1.0 };
    let entry = move |i: usize, j: usize| {
        let plain = if i == j { diagonal(i) } else { T::from_f64(1.0 / f64::from(1 << i.abs_diff(j))) };
        plain.scale(T::Real::from_f64(units(i) * units(j)))
    };
    HMatrix::from_entries(Array2::from_shape_fn((16, 1), |(i, _)| i as f64).view(), entry).leaf_size(4)
}

#[test]
fn the_factors_of_h_matrices_load() {
    type Method<T> = fn(HMatrix<T>, &Runtime) -> Result<Factors<T>, HMatrixError>;
    fn check<T: Scalar>(rt: &Runtime, name: &str, builder: Builder<T>, method: Method<T>) {
        let (scratch, fresh) = (Scratch::new(), method(builder.clone().assemble(rt).unwrap(), rt).unwrap());
        let folder = committed(&scratch, name, |to| fresh.save(rt, to).unwrap());
        let loaded = builder.load_factors(rt, &Saved::open(rt, folder).unwrap()).unwrap();
        assert!(loaded.solve(rt, Array2::ones((16, 1)).view()).unwrap().residual < 1e-9, "{name}");
        assert_eq!(loaded.method(), fresh.method());
        assert_close(loaded.log_det(), fresh.log_det(), 1e-9);
    }
    let rt = &runtime();
    check(rt, "hmat-cholesky", hierarchical(|_| 2.0, 1.0).hermitian(), HMatrix::cholesky);
    check(rt, "hmat-lu-scaled", hierarchical(|_| 2.0, 4096.0), HMatrix::lu);
    check(rt, "hmat-ldlt", hierarchical(|i| [3.0, -3.0][i % 2], 1.0).hermitian(), HMatrix::ldlt);
    check(rt, "hmat-ldlt-complex", hierarchical(|_| Complex64::new(2.0, 1.0), 1.0).symmetric(), HMatrix::ldlt);
}

#[test]
fn a_later_version_is_refused() {
    let (scratch, rt) = (Scratch::new(), runtime());
    let (folder, kinds) = (scratch.path("later"), ["dense factors", "sparse factors", "Gaussian process"]);
    let later = |name: &str| rt.save(&folder, Contents::new().value(name, &u32::MAX)).unwrap();
    let solve = format!("solve {}", scratch.file("a.csv", DEFINITE));
    let gp = format!("gp {} --coordinates x --value v", scratch.file("p.csv", "x,v\n0,1\n1,3\n"));
    for (name, command) in kinds.into_iter().zip([&solve, &solve, &gp]) {
        later(name);
        froth(1, &format!("{command} --load {folder}")).fails(1, &format!("`{name}` of version 4294967295"));
    }
    later("factors of an H-matrix");
    let refusal = hierarchical(|_| 2.0, 1.0).load_factors(&rt, &Saved::open(&rt, &folder).unwrap()).unwrap_err();
    assert_contains(refusal, "version 4294967295, and this build reads 1");
}
