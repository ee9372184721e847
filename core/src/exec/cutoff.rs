//! Skipping the rest of a program on all ranks, up to its next `wait`: once it is cancelled, or at its first error.
//!
//! A *cutoff* is an error. Every task that stands after it in the program, and has not begun, fails with it. A
//! cancellation stands before all tasks. Earlier tasks still run, so the earliest error stays the one that is reported.

use super::Engine;
use crate::error::{ByPlace, Cancelled, Error};
use crate::task::Task;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[derive(Default)]
pub(super) struct Cutoffs {
    /// Whether one is in force.
    is_set: AtomicBool,
    state: Mutex<State>,
}

/// A *period* ends with each `wait`. Another rank may already be in the next one.
#[derive(Default)]
struct State {
    period: u64,
    by_period: BTreeMap<u64, ByPlace>,
    /// Whether this rank's tasks are cancelled until further notice, whatever the period.
    is_held: bool,
}

impl State {
    fn in_force(&self) -> Option<Error> {
        let held = self.is_held.then(|| Error::typed(Cancelled));
        held.or_else(|| self.by_period.get(&self.period).map(|error| error.0.clone()))
    }
}

impl Cutoffs {
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state);
        self.is_set.store(state.in_force().is_some(), Relaxed);
        result
    }

    /// Returns its period, if it is the earliest that is known for that.
    fn add(&self, period: Option<u64>, error: &Error) -> Option<u64> {
        self.change(|state| {
            let (period, error) = (period.unwrap_or(state.period), ByPlace(error.clone()));
            let is_new = period >= state.period && state.by_period.get(&period).is_none_or(|known| error < *known);
            is_new.then(|| {
                state.by_period.insert(period, error);
                period
            })
        })
    }
}

impl Engine {
    /// Sets a cutoff here, and tells the other ranks.
    pub fn cut_off(&self, error: &Error) {
        if let (Some(period), Some(network)) = (self.cutoffs.add(None, error), &self.network) {
            let others = (0..self.settings.ranks).filter(|&rank| rank != self.settings.rank);
            others.for_each(|rank| network.send_cutoff(rank, period, error.clone()));
        }
    }

    pub(super) fn hear_cutoff(&self, period: u64, error: &Error) {
        self.cutoffs.add(Some(period), error);
    }

    /// For when all ranks are known to have no task.
    pub fn end_period(&self) {
        self.cutoffs.change(|state| {
            state.by_period.remove(&state.period);
            state.period += 1;
        });
    }

    pub fn hold_cancelled(&self, is_held: bool) {
        self.cutoffs.change(|state| state.is_held = is_held);
    }

    #[inline]
    pub(super) fn has_cutoff(&self) -> bool {
        self.cutoffs.is_set.load(Relaxed)
    }

    /// The cutoff that a task stands after.
    #[inline]
    pub(super) fn cut_off_by(&self, task: &Task) -> Option<Error> {
        let cutoff = self.has_cutoff().then(|| self.cutoffs.state.lock().in_force())?;
        cutoff.filter(|error| error.path() < &task.place.path()[..])
    }

    /// Why a ready task is not to run.
    #[inline]
    pub(super) fn reason_to_skip(&self, task: &Task) -> Option<Error> {
        task.poisoned_input().or_else(|| self.cut_off_by(task))
    }
}

#[test]
fn a_cutoff_counts_only_in_its_period_and_only_if_it_is_earlier() {
    let (cutoffs, [first, second]) = (Cutoffs::default(), ["a", "b"].map(Error::new));
    cutoffs.state.lock().period = 3;
    assert_eq!([Some(2), Some(4)].map(|period| cutoffs.add(period, &second)), [None, Some(4)]);
    assert!(!cutoffs.is_set.load(Relaxed));
    assert_eq!([&second, &second, &first].map(|error| cutoffs.add(None, error)), [Some(3), None, Some(3)]);
    assert!(cutoffs.is_set.load(Relaxed));
}
