//! Putting idle workers to sleep, and waking them.
//!
//! No wake-up is lost. A sleeper announces itself, passes a fence, and then looks for work once more; a waker publishes
//! the work, passes a fence, and then looks for sleepers. Whichever fence comes second sees what preceded the other.

use crate::sync::{AtomicBool, AtomicUsize, Condvar, Mutex, Ordering, fence};
use std::time::Duration;

/// The worker that runs the program, and works only while that is blocked.
pub(crate) const SUBMITTER: usize = 0;

pub(crate) struct Sleep {
    asleep: Mutex<Vec<usize>>,
    /// Summaries of `asleep`, to be read without the lock.
    sleepers: AtomicUsize,
    submitter_sleeps: AtomicBool,
    alarms: Box<[Condvar]>,
}

impl Sleep {
    pub fn new(workers: usize) -> Self {
        Self {
            asleep: Mutex::new(Vec::new()),
            sleepers: AtomicUsize::new(0),
            submitter_sleeps: AtomicBool::new(false),
            alarms: (0..workers).map(|_| Condvar::new()).collect(),
        }
    }

    pub fn sleepers(&self) -> usize {
        self.sleepers.load(Ordering::Relaxed)
    }

    fn publish(&self, asleep: &[usize]) {
        self.sleepers.store(asleep.len(), Ordering::Relaxed);
        self.submitter_sleeps.store(asleep.contains(&SUBMITTER), Ordering::Relaxed);
    }

    /// Sleeps if `is_idle` still holds, until woken or for `limit`. It may also return for no reason.
    pub fn sleep(&self, worker: usize, limit: Option<Duration>, is_idle: impl FnOnce() -> bool) {
        let mut asleep = self.asleep.lock();
        asleep.push(worker);
        self.publish(&asleep);
        fence(Ordering::SeqCst);
        if is_idle() {
            match limit {
                Some(limit) => _ = self.alarms[worker].wait_for(&mut asleep, limit),
                None => self.alarms[worker].wait(&mut asleep),
            }
        }
        asleep.retain(|&sleeper| sleeper != worker);
        self.publish(&asleep);
    }

    /// Wakes up to `count` workers, for work that has been published.
    #[inline]
    pub fn wake(&self, count: usize) {
        fence(Ordering::SeqCst);
        if self.sleepers() > 0 {
            let mut asleep = self.asleep.lock();
            let kept = asleep.len().saturating_sub(count);
            asleep.drain(kept..).for_each(|worker| _ = self.alarms[worker].notify_one());
            self.publish(&asleep);
        }
    }

    /// Wakes the submitter, because what it waits for may have happened.
    #[inline]
    pub fn wake_submitter(&self) {
        fence(Ordering::SeqCst);
        if self.submitter_sleeps.load(Ordering::Relaxed) {
            let mut asleep = self.asleep.lock();
            asleep.retain(|&sleeper| sleeper != SUBMITTER);
            self.alarms[SUBMITTER].notify_one();
            self.publish(&asleep);
        }
    }
}
