//! Which worker first wrote each block. The system puts a page on the NUMA node of the thread that first touches it.

use crate::digest::Digest;
use crate::task::Task;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const SLOTS: usize = 1 << 16;
const LANE_BITS: u32 = 16;

/// A hash table in which a new block replaces an old one. A block that is forgotten only loses its preference.
pub(crate) struct Homes(Box<[AtomicU64]>);

impl Homes {
    pub fn new() -> Self {
        // Slot by slot, it would take a fifth of a short simulation's time in a build that is not optimized.
        let rows = (0..SLOTS / 256).map(|_| [const { AtomicU64::new(0) }; 256]);
        Self(Vec::from_iter(rows).into_flattened().into())
    }

    /// The slot of the block or object where the task's first written part begins, and what tells it from others there.
    fn find(&self, task: &Task) -> Option<(&AtomicU64, u64)> {
        let part = task.written().next()?;
        let (datum, start) = (&part.datum, part.region.start);
        let index =
            if datum.dense().is_some() { datum.grid.number(datum.grid.position_of(start)) } else { start[0] as usize };
        let tag = Digest::default().with(datum.id.number()).with(index as u64).0 >> LANE_BITS;
        Some((&self.0[(tag >> LANE_BITS) as usize % SLOTS], tag))
    }

    /// The worker that first wrote what a task writes.
    pub fn of(&self, task: &Task) -> Option<usize> {
        let (slot, tag) = self.find(task)?;
        Some(slot.load(Relaxed)).filter(|known| known >> LANE_BITS == tag).map(|known| usize::from(known as u16))
    }

    /// Notes that a worker is about to run a task.
    pub fn note(&self, task: &Task, lane: usize) {
        if let Some((slot, tag)) = self.find(task)
            && slot.load(Relaxed) >> LANE_BITS != tag
        {
            slot.store(tag << LANE_BITS | lane as u64, Relaxed);
        }
    }
}
