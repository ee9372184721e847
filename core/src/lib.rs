//! The runtime of froth: parts, kinds, the task graph, split policies, workers, devices and ranks.
//!
//! Programs use it through the `froth` package. Each module imports only from those before it, but for `error` and `pack`,
//! which need each other:
//!
//! 1. `region`, `box_map`, `digest`, `contention`, `prefetch`, `sync`, `error`, `pack`
//! 2. `cuda`, `file`, `variable`, `settings`, `topology`, `transport`
//! 3. `data`, `task`
//! 4. `graph`, `memory`, `plan`, `model`, `trace`
//! 5. `device`, `policy`, `schedule`
//! 6. `net`, `exec`
//! 7. `saves`, `runtime`, `sim`

mod box_map;
mod contention;
mod cuda;
mod data;
mod device;
mod digest;
mod error;
mod exec;
mod file;
#[cfg(test)]
mod fixtures;
mod graph;
mod memory;
mod model;
mod net;
mod pack;
mod plan;
mod policy;
mod prefetch;
mod region;
mod runtime;
mod saves;
mod schedule;
mod settings;
mod sim;
mod sync;
mod task;
mod topology;
mod trace;
mod transport;
mod variable;

pub use data::{MAX_AXES, MAX_BLOCKS};
pub use error::{Error, Failure, Result};
pub use pack::Pack;
pub use policy::{Decision, Offer, Policy, Processor, SplitPolicy};
pub use region::MAX_EXTENT;
pub use runtime::{
    BorrowingScope, Builder, Canceller, Checkpoints, Contents, Loop, OutOfTime, Progress, Runtime, Saved, Stats,
};
pub use schedule::{Scheduler, Scheduling};
pub use sim::{Simulated, Simulation};
pub use task::{
    Args, Commute, Cpu, Cuda, Data, Dividable, Gathered, In, InOut, IntoArgs, Kind, Lendable, Local, MAX_DEPTH,
    Operator, Out, Part, Peek, Piece, Pieces, Reduce, Rows, Scope, Split, TaskBuilder, Team, Value, mode,
};
pub use topology::Topology;
pub use trace::Recording;
pub use transport::launcher_rank;

/// What a [`Scheduler`] sees, and the pieces that it can be made of.
pub mod scheduler {
    pub use crate::schedule::{EarliestFinish, PriorityList, Ready, Shuffled, Stealing};
    pub use crate::topology::Cores;
}

/// What `froth-partition` builds its types of data from, and `froth` its files. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::cuda::Library;
    pub use crate::data::{AtomicStore, Axes, Cuts, DenseStore, Grid, Owners, Store, Strided};
    pub use crate::file::{check_writable, replace_file};
    pub use crate::region::{AXES, Region, positions};
    pub use crate::runtime::{Registration, Savable};
    pub use crate::saves::{Description, Shape};
    pub use crate::task::{Claim, Datum, Fetch, Form, Incoming, Outgoing, Peekable, Reducible, Site, Sites, Survey};
    pub use crate::topology::host_memory;
    pub use crate::variable::Size;
}
