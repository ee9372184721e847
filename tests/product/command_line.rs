//! What all commands share, and `info`.

use crate::support::{FROTH, Scratch, assert_contains, froth, launch, rank_counts, run};

#[test]
fn rank_0_prints_one_object_with_the_common_keys() {
    for ranks in rank_counts(&[1, 3]) {
        let run = froth(ranks, "info --json --workers 2 --gpus 0");
        let counts = "seconds tasks gpu_tasks splits messages bytes_sent peak_live_tasks cores numa_nodes";
        assert!(counts.split(' ').all(|key| run.number(key) >= 0.0));
        assert_eq!(["ranks", "workers", "gpus"].map(|key| run.number(key)), [ranks as f64, 2.0, 0.0]);
        assert!(run.number("peak_memory_bytes") > 1e6);
        assert_eq!(run.json()["binding"][ranks - 1]["rank"], ranks - 1);
    }
}

#[test]
fn options_outrank_variables() {
    let info = |arguments: &[&str]| run(launch(1, FROTH).env("FROTH_WORKERS", "3").args(arguments));
    assert_contains(info(&["info"]).success(), "3 workers");
    assert_contains(info(&["--workers", "5", "info"]).success(), "5 workers");
    run(launch(1, FROTH).env("FROTH_WORKERS", "many").arg("info")).fails(1, "FROTH_WORKERS=many");
}

#[test]
fn bad_usage_has_status_2() {
    for (arguments, cause) in [
        ("", "Usage"),
        ("dissolve", "dissolve"),
        ("info --workers 0", "--workers"),
        ("info --block 0", "--block"),
        ("info --margin 7", "--margin"),
        ("info --policy size:0", "--policy"),
        ("info --policy sometimes", "--policy"),
    ] {
        froth(1, arguments).fails(2, cause);
    }
    for ranks in rank_counts(&[2]) {
        let run = froth(ranks, "info --colour");
        run.fails(2, "--colour");
        assert_eq!(run.stderr.matches("Usage").count(), 1);
    }
}

#[test]
fn an_output_that_cannot_be_written_fails_on_every_rank() {
    for ranks in rank_counts(&[1, 2]) {
        let run = froth(ranks, &format!("info --trace {}", Scratch::new().path("absent/trace.json")));
        run.fails(1, "absent/trace.json");
        assert_eq!(run.stderr.matches("folder does not exist").count(), ranks);
    }
}

#[test]
#[cfg(not(feature = "mpi"))]
fn a_build_without_mpi_refuses_several_ranks() {
    let launched = [("OMPI_COMM_WORLD_SIZE", "2"), ("OMPI_COMM_WORLD_RANK", "0")];
    run(launch(1, FROTH).envs(launched).arg("info")).fails(1, "mpi");
}
