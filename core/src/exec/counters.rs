//! Counts kept per worker, so that no cache line is written by all, and summed by whoever asks.

use crossbeam_utils::CachePadded;
use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Clone, Copy)]
pub(crate) enum Count {
    Entered,
    Finished,
    Kernels,
    Splits,
    /// The cost of tasks entered, less that of bubbles which were replaced by their children.
    CostEntered,
    CostFinished,
}

pub(crate) struct Counters(Box<[CachePadded<[AtomicU64; 6]>]>);

impl Counters {
    pub fn new(lanes: usize) -> Self {
        Self((0..lanes).map(|_| CachePadded::default()).collect())
    }

    /// Wraps, so that adding a negated amount subtracts. Only the last lane may have several writers.
    #[inline]
    pub fn add(&self, lane: usize, count: Count, amount: u64) {
        let counter = &self.0[lane][count as usize];
        if lane + 1 == self.0.len() {
            counter.fetch_add(amount, Ordering::Release);
        } else {
            counter.store(counter.load(Ordering::Relaxed).wrapping_add(amount), Ordering::Release);
        }
    }

    pub fn sum(&self, count: Count) -> u64 {
        self.0.iter().fold(0, |sum, lane| sum.wrapping_add(lane[count as usize].load(Ordering::Acquire)))
    }

    /// Never less than the truth at some moment of the call: a task is counted as entered before it can finish, and the
    /// finished ones are read first. So zero means that the rank is quiet.
    pub fn live(&self) -> usize {
        let finished = self.sum(Count::Finished);
        (self.sum(Count::Entered) - finished) as usize
    }

    pub fn remaining_cost(&self) -> u64 {
        let finished = self.sum(Count::CostFinished);
        (self.sum(Count::CostEntered).wrapping_sub(finished) as i64).max(0) as u64
    }
}
