//! Running one rank's graph. Everything here is a non-blocking step; a thread is a thin loop around one, and the
//! simulator drives the same steps on a virtual clock.

mod counters;
mod custom;
mod cutoff;
mod decide;
mod depth;
mod devices;
mod doorbell;
mod driver;
mod engine;
mod exclusion;
mod feed;
mod gather;
mod lending;
mod load;
mod paging;
mod pipeline;
mod place;
mod run;
mod run_ahead;
mod scheduling;
mod search;
mod setbacks;
mod sleep;
mod threads;
mod work_times;

pub(crate) use counters::Count;
pub(crate) use decide::Step;
pub(crate) use devices::{Appetite, Devices};
pub(crate) use driver::Driver;
pub(crate) use engine::{Choosers, Engine, HostMemory, Until, Worker};
pub(crate) use paging::Loan;
pub(crate) use run::Running;
pub(crate) use search::Search;
pub(crate) use threads::Threads;

/// What carries a rank's program: real threads, or the simulator.
pub(crate) trait Host {
    /// Returns once `engine` has reached `until`. The program may move messages meanwhile, as `worker`, but runs no task.
    fn block(&self, engine: &Engine, worker: &mut Worker, until: &Until);

    /// Lets the rank react to a submission, the last of `visited` tasks that it has seen. Returns soon.
    fn submitted(&self, engine: &Engine, worker: &mut Worker, visited: u64);

    /// Lets virtual time pass, in place of work that the program does on its own.
    fn spend(&self, _: &Engine, _nanoseconds: u64) {}

    /// The time since the rank started.
    fn elapsed(&self) -> std::time::Duration;
}
