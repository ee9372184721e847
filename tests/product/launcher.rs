//! Starting programs under `mpirun`. The tests of `froth-partition` include this file too.

use std::io::Write;
use std::process::Command;

/// Says, past the test harness's capture, that a test cannot run here.
pub fn cannot_run(reason: &str) {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    _ = writeln!(std::io::stderr(), "SKIPPED {test}: {reason}");
}

/// A command that runs the one in its arguments, and ends it if it hangs.
pub fn time_limit() -> Command {
    let mut command = Command::new("timeout");
    command.args(["--kill-after=5", "120"]);
    command
}

/// A command that starts its arguments on `ranks` ranks of this machine, each bound to `binding`, if there is an `mpirun`.
pub fn mpirun(ranks: usize, binding: &str) -> Option<Command> {
    /// Shared memory alone, however few the cores and whoever the user. MPICH's launcher needs no telling.
    const OPEN_MPI: &str = "--allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,vader \
                            --mca oob_tcp_if_include lo --mca odls_base_sigkill_timeout 0";
    let version = Command::new("mpirun").arg("--version").output().ok()?.stdout;
    let options = if String::from_utf8_lossy(&version).contains("HYDRA") { "" } else { OPEN_MPI };
    let mut command = time_limit();
    command.arg("mpirun").args(options.split_whitespace()).args(["--bind-to", binding, "-n", &ranks.to_string()]);
    Some(command)
}

pub fn run(command: &mut Command) -> Run {
    // Launchers that start together race to create the same session folder, unless each has its own.
    let folder = tempfile::tempdir().unwrap();
    let output = command.env("OMPI_MCA_orte_tmpdir_base", folder.path()).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// A program that has ended.
#[derive(Debug)]
pub struct Run {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}
