//! Running a test's own closure on real MPI ranks: the launcher starts this binary again, on that test alone.

use crate::launcher::{Run, cannot_run, mpirun, run};
use std::time::{Duration, SystemTime};

const MARK: &str = "FROTH_TEST_IS_RANK";
const STARTED: &str = "started at ";

/// The launcher's run, and how long it went on once MPI had started, which on a busy machine takes a while. `None` on the
/// ranks themselves, and where it cannot be done.
pub fn on_ranks(ranks: usize, program: impl FnOnce()) -> Option<(Run, Duration)> {
    if !cfg!(feature = "mpi") {
        cannot_run("it needs --features mpi");
        return None;
    }
    let run = launched(ranks, "none", || {
        drop(froth_core::Runtime::builder().workers(1).build().unwrap());
        println!("{STARTED}{}", now().as_millis());
        program();
    })?;
    let started = run.stdout.lines().find_map(|line| line.split_once(STARTED)?.1.parse().ok());
    let time = now() - Duration::from_millis(started.unwrap_or_else(|| panic!("no rank started: {run:#?}")));
    Some((run, time))
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap()
}

/// As `on_ranks`, in any build, with each rank bound to `binding`.
pub fn launched(ranks: usize, binding: &str, program: impl FnOnce()) -> Option<Run> {
    if std::env::var_os(MARK).is_some() {
        program();
        return None;
    }
    let test = std::thread::current().name().expect("a test's thread has its name").to_owned();
    let Some(mut command) = mpirun(ranks, binding) else {
        cannot_run("it needs mpirun");
        return None;
    };
    command.arg(std::env::current_exe().unwrap()).args(["--exact", &test, "--nocapture"]);
    Some(run(command.env(MARK, "1").env("RUST_BACKTRACE", "0")))
}
