//! `froth bench hmat`

use crate::support::{Scratch, assert_close, assert_contains, froth, rank_counts};

/// ln det K for 10,000 points at the default length and nugget, from a dense factorization.
const LOG_DET: f64 = -9837.965854072054;

#[test]
fn the_benchmark_is_right_on_any_ranks() {
    let scratch = Scratch::new();
    for ranks in rank_counts(&[1, 3]) {
        let picture = scratch.path(&format!("{ranks}.svg"));
        let run = froth(ranks, &format!("bench hmat --size 10000 --workers 1 --svg {picture} --json"));
        assert_close(run.number("log_det"), LOG_DET, 1e-5);
        assert!(run.number("residual") < 2e-4 && run.number("stored_bytes") < 40e6);
        assert_close(run.number("assembly_seconds") + run.number("factor_seconds"), run.number("seconds"), 1e-9);
        assert_contains(std::fs::read_to_string(picture).unwrap(), "</svg>");
    }
}

#[test]
fn the_benchmark_refuses_what_it_cannot_do() {
    froth(1, "bench hmat --size 100 --tolerance 1").fails(2, "between 0 and 1");
    froth(1, "bench hmat --size 100000000000000").fails(1, "too large");
    froth(1, "bench hmat --size 100 --length 1e300 --nugget 0").fails(1, "not positive definite");
}
