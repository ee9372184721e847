//! `froth solve`.

use froth::io::{read_matrix, write_matrix};
use froth::ndarray::{Array2, array};
use froth::num_complex::{Complex64, c64};

use crate::support::{FROTH, Scratch, assert_close, assert_contains, froth, launch, rank_counts, run};

/// The second difference on `n` points, with `last` in place of 2 in its last row.
fn second_difference(n: usize, last: f64) -> String {
    let entries = (1..n).map(|i| format!("{i} {i} 2\n{} {i} -1\n", i + 1)).collect::<String>();
    format!("%%MatrixMarket matrix coordinate real symmetric\n{n} {n} {}\n{entries}{n} {n} {last}\n", 2 * n - 1)
}

#[test]
fn a_positive_definite_system_has_its_exact_answer_on_any_ranks() {
    let scratch = Scratch::new();
    let (a, x) = (scratch.file("a.mtx", second_difference(101, 2.0)), scratch.path("x.npy"));
    for ranks in rank_counts(&[1, 2, 4]) {
        let run = froth(ranks, &format!("solve {a} --block 16 --output {x} --json"));
        assert_eq!(run.json()["method"], "cholesky");
        assert_eq!([run.number("rows"), run.number("columns"), run.number("ranks")], [101.0, 101.0, ranks as f64]);
        assert_close(run.number("log_abs_det"), 102f64.ln(), 1e-12);
        assert!(run.number("backward_error") < 1e-15 && run.number("tasks") > 0.0);
        assert_eq!(run.number("messages") > 0.0, ranks > 1);
        let exact = Array2::from_shape_fn((101, 1), |(i, _)| ((i + 1) * (101 - i)) as f64 / 2.0);
        assert_close(run.number("solution_norm"), exact.pow2().sum().sqrt(), 1e-11);
        assert!((read_matrix::<f64>(&x).unwrap() - exact).iter().all(|error| error.abs() < 1e-8));
    }
    assert_contains(froth(1, &format!("solve {a}")).success(), "cholesky");
}

#[test]
fn the_method_follows_from_the_values() {
    let scratch = Scratch::new();
    for (matrix, method, solution_norm) in [
        ("2,1\n1,2", "cholesky", 2f64.sqrt() / 3.0),
        ("2,1\n1.0000000000000002,2", "cholesky", 2f64.sqrt() / 3.0),
        ("2,1j\n-1j,2", "cholesky", 10f64.sqrt() / 3.0),
        ("2,1\n1.000000001,2", "lu", 2f64.sqrt() / 3.0),
        ("2,1j\n1j,2", "ldlt", 0.4f64.sqrt()),
        ("1+1j,0\n0,1", "ldlt", 1.5f64.sqrt()),
        ("0,2\n2,0", "ldlt", 0.5f64.sqrt()),
        ("3,1,0\n0,3,1\n1,0,3", "lu", 3f64.sqrt() / 4.0),
        ("1\n2", "qr", 0.6),
        ("3,4", "qr", 0.2),
    ] {
        let run = froth(1, &format!("solve {} --json", scratch.file("a.csv", matrix)));
        assert_eq!(run.json()["method"], method, "{matrix}");
        assert_close(run.number("solution_norm"), solution_norm, 1e-8);
    }
}

#[test]
fn cholesky_gives_way_at_once_at_a_bad_first_pivot() {
    let scratch = Scratch::new();
    let a = scratch.file("a.mtx", second_difference(32, 2.0).replacen("\n1 1 2\n", "\n1 1 -2\n", 1));
    let solve = format!("solve {a} --block 2 --workers 1 --gpus 0 --policy whole --json");
    let [after_cholesky, alone] = ["auto", "ldlt"].map(|method| froth(1, &format!("{solve} --method {method}")));
    assert_contains(&after_cholesky.json()["fallback"], "row 1");
    // All of Cholesky has 245.
    assert!(after_cholesky.number("splits") - alone.number("splits") < 100.0);
}

#[test]
fn right_hand_sides_may_be_many_complex_or_a_row() {
    let scratch = Scratch::new();
    let a = array![[1.0, 2.0, 0.0], [0.0, 1.0, 3.0], [4.0, 0.0, 1.0]];
    let x = array![[c64(1, 2), c64(0, 1)], [c64(3, 0), c64(0, 0)], [c64(-1, 1), c64(5, 5)]];
    let [a_path, b_path, x_path] = ["a.npy", "b.mtx.gz", "x.csv"].map(|name| scratch.path(name));
    write_matrix(&a_path, a.view()).unwrap();
    write_matrix(&b_path, a.mapv(Complex64::from).dot(&x).view()).unwrap();
    for (ranks, method) in rank_counts(&[1, 3]).into_iter().zip(["qr", "lu"]) {
        froth(ranks, &format!("solve {a_path} --rhs {b_path} --output {x_path} --block 2 --method {method}")).success();
        assert!((read_matrix::<Complex64>(&x_path).unwrap() - &x).iter().all(|error| error.norm() < 1e-13));
    }
    let with_rhs = |rhs| froth(1, &format!("solve {a_path} --json --rhs {}", scratch.file("b.csv", rhs)));
    assert_close(with_rhs("3,4,5").number("solution_norm"), 3f64.sqrt(), 1e-14);
    with_rhs("3\n4").fails(1, "b.csv: the right-hand side is 2 x 1, but the matrix has 3 rows");
}

#[test]
fn a_bad_pivot_is_named_on_every_rank_and_the_output_stays() {
    let scratch = Scratch::new();
    let (a, x) = (scratch.file("a.mtx", second_difference(50, -1.0)), scratch.file("x.csv", "old"));
    for ranks in rank_counts(&[1, 3]) {
        let run = froth(ranks, &format!("solve {a} --method cholesky --block 8 --output {x} --json"));
        run.fails(1, "not positive definite");
        assert_eq!(run.stderr.matches("pivot of row 50").count(), ranks, "{}", run.stderr);
        assert_eq!(std::fs::read_to_string(&x).unwrap(), "old");
        assert_eq!(froth(ranks, &format!("solve {a} --block 8 --json")).json()["method"], "ldlt");
    }
}

#[test]
fn singular_matrices_say_so() {
    let scratch = Scratch::new();
    let solve = |matrix| froth(1, &format!("solve {} --json", scratch.file("a.csv", matrix)));
    solve("1,2\n2,4").fails(1, "singular");
    assert_contains(&solve("4,0\n2,0\n3,0").json()["warnings"][0], "singular");
    let nearly = solve("1,2\n1,2.0000000000000004");
    assert_contains(&nearly.stderr, "numerically singular: its condition number is about");
    assert_contains(&nearly.json()["warnings"][0], "singular");
}

#[test]
fn bad_input_has_status_1() {
    let scratch = Scratch::new();
    let solve = |matrix: &str, options| froth(1, &format!("solve {} {options}", scratch.file("a", matrix)));
    let huge = "%%MatrixMarket matrix coordinate real symmetric\n2000000000 2000000000 1\n1 1 1\n";
    solve(huge, "").fails(1, "line 2: a 2000000000 x 2000000000 matrix is too large");
    solve("1,2\n3,4", "--method cholesky").fails(1, "symmetric");
    solve("1,2", "--method lu").fails(1, "square");
    solve("1", "--output /").fails(1, "folder");
    solve("1", "--method magic").fails(2, "magic");
    for ranks in rank_counts(&[1, 2]) {
        let truncated = scratch.file("a.mtx", second_difference(9, 2.0).replace("9 9 2\n", ""));
        froth(ranks, &format!("solve {truncated}")).fails(1, "a.mtx, line 18: the file is truncated");
    }
}

#[test]
fn a_file_that_one_rank_lacks_ends_all_ranks() {
    let scratch = Scratch::new();
    scratch.file("a0.csv", "1");
    for ranks in rank_counts(&[2]) {
        let script = format!("exec {FROTH} solve {}${{OMPI_COMM_WORLD_RANK:-$PMI_RANK}}.csv", scratch.path("a"));
        let run = run(launch(ranks, "sh").args(["-c", &script]));
        run.fails(1, "(on rank 1)");
        assert_eq!(run.stderr.matches("a1.csv: No such file").count(), ranks);
    }
}

#[test]
fn a_matrix_may_come_through_a_pipe() {
    let script = format!("echo 4 | {FROTH} solve /dev/stdin --json");
    assert_eq!(run(launch(1, "sh").args(["-c", &script])).number("solution_norm"), 0.25);
}

#[test]
fn cg_solves_or_gives_the_residual_reached() {
    let scratch = Scratch::new();
    let solve = |ranks, last, options| {
        let a = scratch.file("a.mtx", second_difference(40, last));
        froth(ranks, &format!("solve {a} --method cg --json {options}"))
    };
    let exact = (1..=40).map(|i| f64::from(i * (41 - i)) / 2.0).fold(0.0, f64::hypot);
    for ranks in rank_counts(&[1, 3]) {
        // The right-hand side has a part along half of the eigenvectors.
        let run = solve(ranks, 2.0, "--block 7");
        assert_eq!((run.json()["method"].as_str(), run.number("iterations")), (Some("cg"), 20.0));
        assert_close(run.number("solution_norm"), exact, 1e-10);
        solve(ranks, 2.0, "--max-iterations 5").fails(1, "relative residual of");
    }
    solve(1, 0.1, "").fails(1, "not positive definite");
    solve(1, -1.0, "").fails(1, "row 40");
    froth(1, &format!("solve {} --method cg", scratch.file("a.csv", "2,1\n0,2"))).fails(1, "symmetric");
    froth(1, &format!("solve {} --method cg", scratch.file("a.csv", "2,1"))).fails(1, "square");
}

#[test]
fn a_large_sparse_matrix_gets_cg_if_it_is_positive_definite() {
    let scratch = Scratch::new();
    let solve = |n: usize, listed: usize, first: f64| {
        let entries: String = (2..=listed).map(|i| format!("{i} {i} 4\n")).collect();
        let matrix = format!("%%MatrixMarket matrix coordinate real general\n{n} {n} {listed}\n1 1 {first}\n{entries}");
        froth(1, &format!("solve {} --json", scratch.file("a.mtx", matrix)))
    };
    let run = solve(40_000, 40_000, 4.0);
    assert_eq!(run.json()["method"], "cg");
    assert_close(run.number("solution_norm"), 50.0, 1e-12);
    solve(40_000, 5, 4.0).fails(1, "singular: row 6");
    let indefinite = solve(40_000, 40_000, -4.0);
    assert_eq!(indefinite.json()["method"], "sparse");
    assert_close(indefinite.number("solution_norm"), 50.0, 1e-12);
}
