//! `froth bench cholesky|lu|qr|gemm`, and the Cholesky example.

use crate::support::{assert_contains, example, froth, rank_counts};

const OPERATIONS: [&str; 4] = ["cholesky", "lu", "qr", "gemm"];

#[test]
fn checksums_do_not_depend_on_workers_or_ranks() {
    let rank_counts = rank_counts(&[1, 4]);
    for operation in OPERATIONS {
        let checksum = |ranks, size, workers| {
            let options = "--block 32 --policy size:20 --gpus 0 --repeat 1 --json";
            let run = froth(ranks, &format!("bench {operation} --size {size} --workers {workers} {options}"));
            assert!(run.number("residual") < 1e-13 && run.number("gflops") > 0.0);
            run.json()["checksum"].as_str().unwrap().to_owned()
        };
        let alone = checksum(1, 131, 1);
        assert_ne!(checksum(1, 1, 1), alone);
        rank_counts.iter().for_each(|&ranks| assert_eq!(checksum(ranks, 131, 2), alone, "{operation}, {ranks} ranks"));
    }
}

#[test]
fn impossible_sizes_are_refused() {
    for operation in OPERATIONS {
        froth(1, &format!("bench {operation} --size 100000000")).fails(1, "too large");
    }
    froth(1, "bench lu --size 5000 --block 1").fails(2, "limit");
    froth(1, "bench lu --size 0").fails(2, "--size");
}

#[test]
fn the_example_solves_its_system() {
    for ranks in rank_counts(&[1, 2]) {
        if let Some(run) = example(ranks, "cholesky", "") {
            assert_contains(run.success(), "largest error of 0e0");
        }
    }
}

#[test]
fn traffic_does_not_depend_on_the_policy() {
    for ranks in rank_counts(&[2]) {
        let traffic = ["whole", "size:8", "auto"].map(|policy| {
            let run =
                froth(ranks, &format!("bench cholesky --size 200 --block 16 --workers 1 --policy {policy} --json"));
            [run.number("messages"), run.number("bytes_sent")]
        });
        assert!(traffic[0][0] > 0.0 && traffic.iter().all(|counts| *counts == traffic[0]), "{traffic:?}");
    }
}
