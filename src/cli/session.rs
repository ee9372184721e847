//! One run of a command: its runtime, what it prints, and how it ends.

use std::cell::{OnceCell, RefCell};
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use froth::io::{format_bytes, memory_limit};
use froth::{Builder, Runtime};

use super::options::Options;
use super::progress::Bar;
use super::{Error, Report, Result};

pub struct Session {
    pub options: Options,
    runtime: OnceCell<Runtime>,
    bar: OnceCell<Bar>,
    warnings: RefCell<Vec<String>>,
}

impl Session {
    pub fn new(options: Options) -> Self {
        Self { options, runtime: OnceCell::new(), bar: OnceCell::new(), warnings: RefCell::default() }
    }

    /// The runtime, started at the first call. The report of a command that calls this gets the common keys.
    pub fn runtime(&self) -> Result<&Runtime> {
        self.runtime_with(|builder| builder)
    }

    /// As [`runtime`](Self::runtime), for a command that has settings of its own.
    pub fn runtime_with(&self, adjust: impl FnOnce(Builder) -> Builder) -> Result<&Runtime> {
        if let Some(rt) = self.runtime.get() {
            return Ok(rt);
        }
        let started = adjust(self.options.builder()).build()?;
        Ok(self.runtime.get_or_init(|| started))
    }

    fn rank(&self) -> usize {
        self.runtime.get().map_or_else(froth::launcher_rank, Runtime::rank)
    }

    /// Names what the progress bar shows from here on.
    pub fn stage(&self, name: &str) {
        if let Some(rt) = self.runtime.get().filter(|rt| rt.rank() == 0 && io::stderr().is_terminal()) {
            self.bar.get_or_init(|| Bar::show(rt.progress())).stage(name);
        }
    }

    /// Prints a warning on standard error, once for the job, and keeps it for the report's `warnings`.
    pub fn warn(&self, warning: impl Display) {
        let print = || print_diagnostic(&format!("warning: {warning}"));
        match self.bar.get() {
            Some(bar) => bar.suspend(print),
            None if self.rank() == 0 => print(),
            None => {}
        }
        self.warnings.borrow_mut().push(warning.to_string());
    }

    /// Fails on every rank if `outcome` is an error on any, as with a file that one host lacks. All ranks must call it.
    pub fn agree<T>(&self, outcome: std::result::Result<T, impl Into<Error>>) -> Result<T> {
        let outcome = outcome.map_err(Into::into);
        let failures = self.runtime()?.all_gather(&outcome.as_ref().err().map(|e| (e.message.clone(), e.status)))?;
        match failures.into_iter().enumerate().find_map(|(rank, failure)| Some((rank, failure?))) {
            None => outcome,
            Some((0, (message, status))) => Err(Error { message, status }),
            Some((rank, (message, status))) => Err(Error { message: format!("{message} (on rank {rank})"), status }),
        }
    }

    /// Has rank 0 write a file, and tells every rank how it went.
    pub fn write(&self, write: impl FnOnce() -> std::result::Result<(), froth::io::Error>) -> Result<()> {
        self.agree(if self.runtime()?.rank() == 0 { write() } else { Ok(()) })
    }

    /// Refuses an output file before the work rather than after it.
    pub fn check_writable(&self, path: &Path) -> Result<()> {
        self.write(|| froth::io::check_writable(path))
    }

    /// Refuses `what` on every rank if a host cannot hold its share of `bytes`, which are spread over all ranks.
    pub fn check_memory(&self, what: impl Display, bytes: f64) -> Result<()> {
        let rt = self.runtime()?;
        let (share, limit) = (bytes / rt.ranks() as f64 * rt.topology().ranks_on_host as f64, memory_limit() as f64);
        self.agree(if share <= limit {
            Ok(())
        } else {
            let (share, limit) = (format_bytes(share), format_bytes(limit));
            Err(Error::new(format!("{what} is too large: it needs {share} of memory on a host that has {limit}")))
        })
    }

    /// Refuses an H-matrix that no tolerance would make fit.
    pub fn check_hmatrix_memory(&self, points: usize) -> Result<()> {
        const LEAST_BYTES_PER_POINT: f64 = 2000.0;
        self.check_memory(format!("an H-matrix of {points} points"), points as f64 * LEAST_BYTES_PER_POINT)
    }

    /// Prints the report on rank 0, or the error on every rank, and gives the exit status.
    pub fn end(mut self, outcome: Result<Report>) -> ExitCode {
        let (rank, ranks) = (self.rank(), self.runtime.get().map_or(1, Runtime::ranks));
        let complain = |error: Error| {
            let who = if ranks > 1 { format!(" on rank {rank}") } else { String::new() };
            print_diagnostic(&format!("error{who}: {}", error.message));
            ExitCode::from(error.status)
        };
        let outcome = outcome.and_then(|report| self.with_common_keys(report));
        self.bar.take();
        // Ranks meet as their runtimes end, so each has printed its error before a launcher sees one of them fail.
        let outcome = outcome.map_err(complain);
        let finished = self.runtime.take().map_or(Ok(()), Runtime::finish);
        let print = |report: Report| {
            let text = if self.options.json { report.json() } else { report.summary() };
            match (rank == 0).then(|| io::stdout().write_all(text.as_bytes())) {
                Some(Err(error)) if error.kind() != io::ErrorKind::BrokenPipe => {
                    Err(Error::new(format!("cannot print: {error}")))
                }
                _ => Ok(ExitCode::SUCCESS),
            }
        };
        match outcome {
            Ok(report) => finished.map_err(Error::from).and_then(|()| print(report)).unwrap_or_else(complain),
            Err(status) => status,
        }
    }

    fn with_common_keys(&self, mut report: Report) -> Result<Report> {
        if let Some(rt) = self.runtime.get() {
            rt.wait()?;
            let machine = [rt.ranks(), rt.workers(), rt.gpus()];
            report = report.with_run(rt.elapsed().as_secs_f64(), machine, &rt.stats()?);
        }
        Ok(report.with_detail("warnings", self.warnings.take()))
    }
}

/// One write for the whole line, so that those of several ranks do not mix.
fn print_diagnostic(line: &str) {
    _ = io::stderr().write_all(format!("froth: {line}\n").as_bytes());
}
