//! Scratch files, and runs of the command and the examples, alone or under `mpirun`.

pub use crate::launcher::{Run, cannot_run, run};

use crate::launcher::{mpirun, time_limit};
use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

/// A temporary folder.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    /// Writes a file, and gives its path.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }
}

#[track_caller]
pub fn assert_contains(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "expected `{part}` in: {text}");
}

#[track_caller]
pub fn assert_close(value: f64, expected: f64, relative: f64) {
    assert!((value - expected).abs() <= relative * expected.abs(), "{value} is not within {relative:e} of {expected}");
}

/// The numbers of ranks in `wanted` that can run here. More than one needs `mpirun` and the `mpi` feature.
pub fn rank_counts(wanted: &[usize]) -> Vec<usize> {
    let obstacle = match Command::new("mpirun").arg("--version").output() {
        _ if !cfg!(feature = "mpi") => "several ranks need --features mpi",
        Err(_) => "several ranks need mpirun",
        Ok(_) => return wanted.to_vec(),
    };
    cannot_run(obstacle);
    wanted.iter().copied().filter(|&ranks| ranks == 1).collect()
}

pub const FROTH: &str = env!("CARGO_BIN_EXE_froth");

/// Runs `froth` with these blank-separated arguments, alone or under `mpirun`. Take `ranks` from [`rank_counts`].
pub fn froth(ranks: usize, arguments: &str) -> Run {
    run(launch(ranks, FROTH).args(arguments.split_whitespace()))
}

/// Runs an example, which `cargo test` builds unless it is told to build only some targets.
pub fn example(ranks: usize, name: &str, arguments: &str) -> Option<Run> {
    let program = Path::new(FROTH).with_file_name("examples").join(name);
    if !program.exists() {
        cannot_run(&format!("it needs `cargo build --example {name}`"));
        return None;
    }
    Some(run(launch(ranks, program).args(arguments.split_whitespace())))
}

/// A command that starts `program` on `ranks` ranks, and ends it if it hangs.
pub fn launch(ranks: usize, program: impl AsRef<OsStr>) -> Command {
    let mut command = if ranks > 1 { mpirun(ranks, "none").expect("mpirun is missing") } else { time_limit() };
    command.arg(program);
    command
}

impl Run {
    /// The standard output of a run that must have succeeded.
    #[track_caller]
    pub fn success(&self) -> &str {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        &self.stdout
    }

    /// The one object that a successful run with `--json` prints.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(self.success()).unwrap()
    }

    #[track_caller]
    pub fn number(&self, key: &str) -> f64 {
        self.json()[key].as_f64().unwrap_or_else(|| panic!("no number `{key}` in {}", self.stdout))
    }

    /// Expects this exit status, nothing on standard output, and `cause` on standard error.
    #[track_caller]
    pub fn fails(&self, status: i32, cause: &str) {
        assert_eq!((self.status, self.stdout.as_str()), (Some(status), ""), "{}", self.stderr);
        assert_contains(&self.stderr, cause);
    }
}
