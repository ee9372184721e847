//! `froth bench tasks`

use crate::support::froth;

#[test]
fn checksums_are_those_of_the_c_programs_flat_and_nested() {
    let checksums = [
        ("chain", "c38108ad85a3bd46"),
        ("independent", "c3324594f3db5704"),
        ("stencil", "6611250606f88cda"),
        ("cholesky", "61faa660558f8c2f"),
    ];
    for (pattern, checksum) in checksums {
        for nesting in ["", "--nested"] {
            let run = froth(
                1,
                &format!("bench tasks --pattern {pattern} --tasks 20000 --repeat 1 --workers 3 --json {nesting}"),
            );
            assert_eq!(run.json()["checksum"], checksum, "{pattern} {nesting}");
            assert_eq!(run.number("splits") > 0.0, !nesting.is_empty());
        }
    }
}

#[test]
fn live_tasks_do_not_grow_with_the_program() {
    for nesting in ["", "--nested"] {
        let run =
            froth(1, &format!("bench tasks --pattern stencil --tasks 200000 --repeat 1 --workers 2 --json {nesting}"));
        assert_eq!(run.number("tasks"), 200_000.0);
        assert!(run.number("peak_live_tasks") <= 2200.0, "{}", run.stdout);
    }
}
