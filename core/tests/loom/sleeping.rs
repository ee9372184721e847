//! No wake-up is lost. If one were, loom would report a deadlock.

use crate::model;
use crate::sleep::{SUBMITTER, Sleep};
use crate::sync::{AtomicUsize, Ordering::Relaxed};
use loom::thread::{JoinHandle, spawn};
use std::sync::Arc;

/// Work is published with no ordering of its own, as the queues do it.
struct Rank {
    sleep: Sleep,
    items: [AtomicUsize; 2],
}

fn rank() -> Arc<Rank> {
    Arc::new(Rank { sleep: Sleep::new(3), items: [AtomicUsize::new(0), AtomicUsize::new(0)] })
}

/// A thread that sleeps until there is something in `items[which]`.
fn sleeper(rank: &Arc<Rank>, worker: usize, which: usize) -> JoinHandle<()> {
    let rank = rank.clone();
    spawn(move || {
        let is_idle = || rank.items[which].load(Relaxed) == 0;
        while is_idle() {
            rank.sleep.sleep(worker, None, is_idle);
        }
    })
}

#[test]
fn a_worker_that_falls_asleep_as_work_comes_is_woken() {
    model(6, || {
        let rank = rank();
        let worker = sleeper(&rank, 1, 0);
        rank.items[0].store(1, Relaxed);
        rank.sleep.wake(1);
        worker.join().unwrap();
        assert_eq!(rank.sleep.sleepers(), 0);
    });
}

#[test]
fn two_items_wake_two_workers() {
    model(3, || {
        let rank = rank();
        let workers = [1, 2].map(|worker| sleeper(&rank, worker, 0));
        rank.items[0].store(2, Relaxed);
        (0..2).for_each(|_| rank.sleep.wake(1));
        workers.into_iter().for_each(|worker| worker.join().unwrap());
    });
}

#[test]
fn the_submitter_is_woken_whoever_else_sleeps() {
    model(3, || {
        let rank = rank();
        let (submitter, worker) = (sleeper(&rank, SUBMITTER, 0), sleeper(&rank, 1, 1));
        rank.items[0].store(1, Relaxed);
        rank.sleep.wake_submitter();
        submitter.join().unwrap();
        rank.items[1].store(1, Relaxed);
        rank.sleep.wake(1);
        worker.join().unwrap();
    });
}
