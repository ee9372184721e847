//! `froth bench heat`, `contract`, `poisson` and `loop`, and the iterative examples.

use crate::support::{Scratch, assert_contains, example, froth, rank_counts};

#[test]
fn heat_has_the_checksum_of_the_mpi_program_on_any_ranks_and_blocks() {
    for ranks in rank_counts(&[1, 2, 3, 4]) {
        let blocks = ["--block 32 --policy size:20", ""][ranks % 2];
        for replay in ["", "--no-replay"] {
            let run = froth(ranks, &format!("bench heat --size 90 --steps 61 --repeat 1 --json {blocks} {replay}"));
            assert_eq!(run.json()["checksum"], "15fad90c19ceb15f", "{ranks} ranks {replay}");
            if ranks == 3 {
                assert_eq!(run.number("bytes_sent"), (61 * 4 * 88 * 8) as f64, "only halos travel");
            }
        }
    }
}

#[test]
fn heat_in_a_cube_has_the_checksum_of_the_mpi_program_and_sends_only_faces() {
    for ranks in rank_counts(&[1, 2, 3, 5, 8]) {
        let blocks = if ranks == 2 { "--block 7" } else { "" };
        let run = froth(ranks, &format!("bench heat --dimensions 3 --size 26 --steps 21 --repeat 1 --json {blocks}"));
        assert_eq!(run.json()["checksum"], "3a25bb78ca76c109", "{ranks} ranks");
        assert_eq!(run.number("bytes_sent"), (21 * 2 * (ranks - 1) * 24 * 24 * 8) as f64);
    }
}

#[test]
fn a_contraction_has_the_same_bits_under_every_schedule() {
    let run = |ranks, schedule| {
        froth(ranks, &format!("bench contract --spec ijk,lk->jil --size 20 --json --schedule {schedule}"))
    };
    let alone = run(1, "auto").json();
    assert_eq!(alone["residual"], 0.0);
    for (ranks, schedule) in rank_counts(&[2, 3, 4, 8]).into_iter().zip(["auto", "summa", "cannon", "johnson"]) {
        assert_eq!(run(ranks, schedule).json()["checksum"], alone["checksum"], "{schedule}");
    }
    froth(1, "bench contract --spec ij,jk->il --size 4").fails(2, "`l`, which no operand has");
    froth(1, "bench contract --spec ij->i --size 4 --schedule summa").fails(2, "needs two operands");
}

#[test]
fn heat_refuses_a_grid_with_no_inside_or_no_room() {
    froth(1, "bench heat --size 2 --steps 1").fails(2, "at least 3");
    froth(1, "bench heat --size 90000000 --steps 1").fails(1, "too large");
}

#[test]
fn poisson_takes_as_many_iterations_as_petsc_on_any_ranks() {
    for ranks in rank_counts(&[1, 3]) {
        let run = froth(ranks, "bench poisson --size 12 --method cg --block 300 --repeat 1 --json");
        assert_eq!(run.number("iterations"), 28.0);
        assert!(run.number("residual") < 1e-8);
    }
}

#[test]
fn a_replayed_loop_runs_every_task_and_keeps_few_live() {
    for pattern in ["chain", "independent", "stencil", "cholesky"] {
        let run =
            froth(1, &format!("bench loop --pattern {pattern} --tasks 120 --rounds 200 --repeat 1 --workers 3 --json"));
        assert_eq!(run.number("tasks"), 2.0 * 120.0 * 200.0, "{pattern}");
        assert!(run.number("peak_live_tasks") < 4000.0, "{pattern}");
    }
}

#[test]
fn the_heat_example_draws_the_same_picture_on_any_ranks() {
    let (scratch, mut pictures) = (Scratch::new(), Vec::new());
    for ranks in rank_counts(&[1, 3]) {
        let Some(run) = example(ranks, "heat", &format!("{} 40", scratch.path("heat.ppm"))) else { return };
        assert_contains(run.success(), "mean temperature");
        pictures.push(std::fs::read(scratch.path("heat.ppm")).unwrap());
    }
    let pixels = pictures[0].strip_prefix(b"P6 300 300 255\n").unwrap();
    assert_eq!((pixels.len(), &pixels[..3], &pixels[pixels.len() - 3..]), (3 * 300 * 300, &[255; 3][..], &[0; 3][..]));
    assert!(pictures.iter().all(|picture| *picture == pictures[0]));
}

#[test]
fn the_jacobi_example_converges() {
    for run in rank_counts(&[1, 3]).into_iter().filter_map(|ranks| example(ranks, "jacobi", "")) {
        let error: f64 = run.success().split_whitespace().last().unwrap().parse().unwrap();
        assert!(error < 1e-11, "{error}");
    }
}

#[test]
fn the_cg_example_finds_the_known_value_at_the_centre() {
    for run in rank_counts(&[1, 2]).into_iter().filter_map(|ranks| example(ranks, "cg", "")) {
        assert_contains(run.success(), "the value at the centre is 0.07366,");
    }
}
