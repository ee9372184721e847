//! The runtime as a program sees it.

mod balance;
mod borrowing;
mod builder;
mod cancel;
mod checkpoints;
mod collective;
mod data;
mod ending;
mod fetch;
mod fusion;
mod gpus;
mod loops;
mod memory;
mod postponed;
mod program;
mod replay;
mod ring;
mod saving;
mod stats;
mod tracing;
mod tuning;
mod visits;

pub use borrowing::BorrowingScope;
pub use builder::Builder;
pub use cancel::Canceller;
pub use checkpoints::{Checkpoints, OutOfTime};
pub use data::Registration;
pub use loops::Loop;
pub use saving::{Contents, Savable, Saved};
pub use stats::{Progress, Stats};

use crate::error::{Error, Result};
use crate::exec::{Engine, Host};
use crate::pack::{Pack, packed};
use crate::task::Scope;
use crate::topology::Topology;
use program::Program;
use std::cell::OnceCell;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

/// Runs a program's tasks on this rank's workers and GPUs, together with the other ranks if a launcher started any.
///
/// It dereferences to the top-level [`Scope`], and stays on the thread that made it, so that there is one program order.
/// That thread runs no kernel: tasks make progress wherever it is, in its own calls to MPI too.
///
/// Every rank must run the same program: make the same data, and submit, fetch, drop and wait in the same order. The
/// runtime ends, after its tasks, when it and all its data have been dropped.
pub struct Runtime {
    scope: Scope,
    program: Rc<Program>,
    /// The program's, with the GPUs.
    topology: OnceCell<Topology>,
}

impl Runtime {
    /// Starts a runtime with the settings of the `FROTH_*` variables, or the defaults.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts choosing settings.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// `obstacle` keeps this rank from running, and so all the others.
    pub(crate) fn start(
        engine: Arc<Engine>,
        host: Box<dyn Host>,
        topology: Topology,
        obstacle: Option<Error>,
    ) -> Result<Self> {
        let runtime = Self::of(Rc::new(Program::new(engine, host, topology)));
        runtime.program.agree_on_settings(obstacle)?;
        runtime.program.engine.find_wanted_gpus();
        Ok(runtime)
    }

    fn of(program: Rc<Program>) -> Self {
        Self { scope: Scope { sink: program.clone() }, program, topology: OnceCell::new() }
    }

    /// Another handle on the same runtime, for a binding that cannot hold a reference.
    #[doc(hidden)]
    pub fn share(&self) -> Self {
        Self::of(self.program.clone())
    }

    /// Waits for all tasks on all ranks. Returns the earliest error in program order since the last wait, on every rank.
    ///
    /// The runtime stays usable after an error. What the failed task was to write is poisoned until it is overwritten
    /// through an [`Out`](crate::Out) part: tasks that read it are skipped, and pass the error on.
    pub fn wait(&self) -> Result<()> {
        self.program.wait("wait")
    }

    /// Waits for all tasks, ends the program's run, and writes its trace if it is traced. Dropping the runtime does the same, but can only print an error.
    pub fn finish(self) -> Result<()> {
        self.program.finish()
    }

    /// Gives every rank each rank's `value`, in order of rank. It waits for the other ranks' programs, and for no task.
    pub fn all_gather<T: Pack>(&self, value: &T) -> Result<Vec<T>> {
        let gathered = self.program.step("all_gather", |digest| digest)?.all_gather(packed(value))?;
        gathered.iter().map(|bytes| Ok(T::unpack(bytes)?)).collect()
    }

    /// This process's rank, from 0. Algorithms have no use for it; printing does.
    pub fn rank(&self) -> usize {
        self.program.engine.settings.rank
    }

    /// The number of ranks.
    pub fn ranks(&self) -> usize {
        self.program.engine.settings.ranks
    }

    /// All the ranks, to be divided into shares.
    pub fn team(&self) -> crate::Team {
        crate::Team::of(0..self.ranks())
    }

    /// The number of CPU workers of this rank.
    pub fn workers(&self) -> usize {
        self.program.engine.settings.workers
    }

    /// The number of ranks on this rank's host.
    #[doc(hidden)]
    pub fn ranks_on_host(&self) -> usize {
        self.program.topology.ranks_on_host
    }

    /// The time since the runtime started: on the virtual clock in a simulation.
    pub fn elapsed(&self) -> Duration {
        self.program.host.elapsed()
    }

    pub(crate) fn spend(&self, nanoseconds: u64) {
        self.program.host.spend(&self.program.engine, nanoseconds);
    }
}

impl Deref for Runtime {
    type Target = Scope;

    #[inline]
    fn deref(&self) -> &Scope {
        &self.scope
    }
}
