//! What a split policy sees.

use crate::task::{Access, Task};

/// A kind of processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Processor {
    /// A core.
    Cpu,
    /// A GPU, real or emulated.
    Gpu,
}

/// The state of a rank, read without stopping it.
pub(crate) trait Load {
    fn ranks(&self) -> usize;
    fn workers(&self, processor: Processor) -> usize;
    fn idle(&self, processor: Processor) -> usize;
    fn backlog(&self, processor: Processor) -> usize;
    fn remaining_cost(&self) -> f64;
}

/// A bubble that awaits a decision, and the state of its rank.
pub struct Offer<'a> {
    pub(crate) task: &'a Task,
    pub(crate) ready: bool,
    pub(crate) may_wait: bool,
    pub(crate) load: &'a dyn Load,
}

impl Offer<'_> {
    /// The name of its kind.
    pub fn kind(&self) -> &'static str {
        self.task.name()
    }

    /// The longest side of its parts, unless its kind defines another extent.
    pub fn extent(&self) -> usize {
        self.task.extent()
    }

    /// The numbers of rows and of columns of each of its parts.
    pub fn shapes(&self) -> impl Iterator<Item = (usize, usize)> {
        self.task.accesses.iter().map(|access| access.region.dim())
    }

    /// Its kind's estimate of its work.
    pub fn cost(&self) -> f64 {
        self.task.cost as f64
    }

    /// The number of bubbles above it.
    pub fn depth(&self) -> usize {
        self.task.depth.into()
    }

    /// Whether any of its parts, halos aside, lies in several blocks.
    pub fn spans_blocks(&self) -> bool {
        self.task.parts().any(Access::spans_blocks)
    }

    /// Whether all that it waits for is done.
    pub fn is_ready(&self) -> bool {
        self.ready
    }

    /// Whether [`Later`](crate::Decision::Later) is an answer. If not, it counts as [`Whole`](crate::Decision::Whole).
    pub fn may_wait(&self) -> bool {
        self.may_wait
    }

    /// The number of ranks.
    pub fn ranks(&self) -> usize {
        self.load.ranks()
    }

    /// How many processors of a kind this rank has.
    pub fn workers(&self, processor: Processor) -> usize {
        self.load.workers(processor)
    }

    /// How many of them have nothing to do.
    pub fn idle(&self, processor: Processor) -> usize {
        self.load.idle(processor)
    }

    /// How many ready tasks wait for them.
    pub fn backlog(&self, processor: Processor) -> usize {
        self.load.backlog(processor)
    }

    /// The total cost of the tasks that this rank has taken in and not finished, this one included.
    pub fn remaining_cost(&self) -> f64 {
        self.load.remaining_cost()
    }
}
