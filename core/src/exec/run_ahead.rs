//! Keeps a rank from holding much more memory than its program would, run in order.
//!
//! Workers that are idle would fill temporaries long before their use, and the program would make data far faster than the
//! tasks are done with what it has dropped. Each waits only while an earlier task is running, and so nothing deadlocks.

use crate::data::{DatumId, DatumState};
use crate::graph::Node;
use crate::schedule::Item;
use crate::task::Access;
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst, fence};

/// The most bytes of temporaries ahead, and of dropped data; or an eighth of the rank's memory, if that is less.
const MOST_BYTES: u64 = 48 << 20;
/// A larger job may have more temporaries ahead, by this much for each worker of all its ranks. A worker needs a few to stay
/// busy, such as the terms of a sum that is not yet whole, and the more ranks there are, the longer those wait for each other.
const BYTES_AHEAD_PER_WORKER: u64 = 24 << 20;
const MEMORY_SHARE: u64 = 8;

/// Smaller data is not followed. The window bounds how much of it there is.
const LEAST_BYTES: u64 = 128 << 10;

/// The position of a worker that runs nothing.
const RESTING: u64 = u64::MAX;

pub(super) struct RunAhead {
    most_ahead: u64,
    most_dropped: u64,
    /// The position in the program of each worker's latest task.
    running: Box<[CachePadded<AtomicU64>]>,
    ledger: Mutex<Ledger>,
    /// Its sums, to be read without the lock.
    temporary_bytes: AtomicU64,
    held: AtomicUsize,
    dropped_bytes: AtomicU64,
    dropped: AtomicUsize,
}

#[derive(Default)]
struct Ledger {
    /// The bytes of each temporary that has been written, by the position of its first writer.
    temporaries: BTreeMap<(u64, DatumId), u64>,
    positions: FxHashMap<DatumId, u64>,
    /// By position, and then by the order of coming.
    held: BTreeMap<(u64, u64), Item>,
    arrivals: u64,
    dropped: FxHashMap<DatumId, u64>,
}

/// Whether a datum has been, or may become, large enough to be followed.
fn may_be_large(datum: &DatumState) -> bool {
    datum.pages.has_varying_sizes() || datum.weight(&datum.grid.whole()) >= LEAST_BYTES
}

/// The estimate, or what objects have been measured at if that is more.
fn bytes_of(datum: &DatumState) -> u64 {
    let measured =
        if datum.dense().is_none() { (0..datum.pages.count()).map(|at| datum.page_bytes(at)).sum() } else { 0 };
    datum.weight(&datum.grid.whole()).max(measured)
}

impl RunAhead {
    pub fn new(workers: usize, ranks: usize, memory: u64) -> Self {
        let (ledger, temporary_bytes, held, dropped_bytes, dropped) = Default::default();
        let running = (0..workers).map(|_| CachePadded::new(RESTING.into())).collect();
        Self {
            most_ahead: MOST_BYTES.max((workers * ranks) as u64 * BYTES_AHEAD_PER_WORKER).min(memory / MEMORY_SHARE),
            most_dropped: MOST_BYTES.min(memory / MEMORY_SHARE),
            running,
            ledger,
            temporary_bytes,
            held,
            dropped_bytes,
            dropped,
        }
    }

    /// Notes that a worker is about to take an item. Until it begins one, it may have the earliest in its hands.
    #[inline]
    pub fn look(&self, lane: usize) {
        if self.running[lane].load(Relaxed) == RESTING {
            self.running[lane].store(0, Relaxed);
        }
    }

    /// Notes that a worker is about to run a task. Returns whether the task must go through [`pass`](Self::pass) first.
    #[inline]
    pub fn begin(&self, lane: usize, node: &Node) -> bool {
        self.running[lane].store(node.order.position(), Relaxed);
        self.temporary_bytes.load(Relaxed) > self.most_ahead
    }

    /// Gives the item back unless it would fill one more temporary far ahead. Then it keeps it until some task has ended.
    pub fn pass(&self, item: Item) -> Option<Item> {
        let mut ledger = self.ledger.lock();
        let is_new = |Access { datum, .. }: &Access| {
            datum.id.is_temporary() && may_be_large(datum) && !ledger.positions.contains_key(&datum.id)
        };
        let position = item.node.order.position();
        if item.node.task.job().is_none()
            || !item.node.task.written().any(is_new)
            || !self.is_far_ahead(&ledger, position)
        {
            return Some(item);
        }
        ledger.arrivals += 1;
        let key = (position, ledger.arrivals);
        ledger.held.insert(key, item);
        self.held.store(ledger.held.len(), Relaxed);
        None
    }

    fn is_far_ahead(&self, ledger: &Ledger, position: u64) -> bool {
        let earliest = self.running.iter().map(|running| running.load(Relaxed)).min().unwrap_or(RESTING);
        let (mut later, mut sum) = (ledger.temporaries.iter().rev().take_while(|((at, _), _)| *at > earliest), 0);
        earliest < position
            && later.any(|(_, bytes)| {
                sum += bytes;
                sum > self.most_ahead
            })
    }

    /// A few of the items that it keeps, to be tried again now that a task has ended.
    #[inline]
    pub fn release(&self) -> Vec<Item> {
        if self.held.load(Relaxed) == 0 { Vec::new() } else { self.take(2, |_, _| true) }
    }

    /// Notes that a worker has found nothing to run. Returns an item that only this worker's last task was holding up.
    pub fn rest(&self, lane: usize) -> Option<Item> {
        self.running[lane].store(RESTING, Relaxed);
        // Of two workers that rest, one of which has just left an item here, at least one sees all that the other did.
        fence(SeqCst);
        (self.held.load(Relaxed) > 0).then(|| self.take(1, |ledger, at| !self.is_far_ahead(ledger, at)).pop())?
    }

    #[cold]
    fn take(&self, most: usize, may_go: impl Fn(&Ledger, u64) -> bool) -> Vec<Item> {
        let (mut ledger, mut items) = (self.ledger.lock(), Vec::new());
        while items.len() < most && ledger.held.keys().next().is_some_and(|&(position, _)| may_go(&ledger, position)) {
            items.extend(ledger.held.pop_first().map(|(_, item)| item));
        }
        self.held.store(ledger.held.len(), Relaxed);
        items
    }

    /// Notes that a task has written a temporary.
    pub fn note_filled(&self, node: &Node, temporary: &DatumState) {
        let bytes = bytes_of(temporary);
        if bytes >= LEAST_BYTES {
            let mut ledger = self.ledger.lock();
            let position = *ledger.positions.entry(temporary.id).or_insert(node.order.position());
            let before = ledger.temporaries.insert((position, temporary.id), bytes).unwrap_or(0);
            self.temporary_bytes.fetch_add(bytes.wrapping_sub(before), Relaxed);
        }
    }

    /// Notes that the program has dropped a datum, of which this rank has one part in `owners`.
    pub fn note_dropped(&self, datum: &DatumState, owners: usize) {
        let bytes = bytes_of(datum) / owners as u64;
        if bytes >= LEAST_BYTES {
            self.ledger.lock().dropped.insert(datum.id, bytes);
            self.dropped_bytes.fetch_add(bytes, Relaxed);
            self.dropped.fetch_add(1, Relaxed);
        }
    }

    /// Notes that all of a datum has been freed. Returns whether the program had dropped it, and may be waiting for that.
    pub fn note_freed(&self, datum: &DatumState) -> bool {
        let followed = if datum.id.is_temporary() { &self.temporary_bytes } else { &self.dropped_bytes };
        if followed.load(Relaxed) == 0 || !may_be_large(datum) {
            return false;
        }
        let mut ledger = self.ledger.lock();
        let position = ledger.positions.remove(&datum.id);
        let temporary = position.and_then(|position| ledger.temporaries.remove(&(position, datum.id)));
        let dropped = ledger.dropped.remove(&datum.id);
        followed.fetch_sub(temporary.or(dropped).unwrap_or(0), Relaxed);
        dropped.inspect(|_| _ = self.dropped.fetch_sub(1, Relaxed)).is_some()
    }

    /// Whether the program should wait for dropped data to be freed, on a rank with this memory and so many `busy` workers.
    pub fn has_much_dropped(&self, memory: u64, busy: usize) -> bool {
        let (bytes, count) = (self.dropped_bytes.load(Relaxed), self.dropped.load(Relaxed));
        bytes > self.most_dropped && count > busy + 2 || bytes > memory / 4
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{BLOCK_BYTES, blocks, task_on};
    use crate::schedule::Stage;
    use crate::task::mode::Use;

    /// Lets worker 1 fill temporaries at `positions`, and returns them.
    fn filled(gate: &RunAhead, positions: std::ops::Range<usize>) -> Vec<std::sync::Arc<DatumState>> {
        let fill = |position| {
            let temporary = blocks(1);
            gate.note_filled(&task_on(position, &temporary, 0..1, Use::Write), &temporary);
            temporary
        };
        positions.map(fill).collect()
    }

    #[test]
    fn only_what_lies_after_the_earliest_running_task_counts_as_ahead() {
        let gate = RunAhead::new(2, 1, 3 * MEMORY_SHARE * BLOCK_BYTES);
        let temporaries = filled(&gate, 10..15);
        let is_far_ahead_of = |earliest| {
            gate.begin(0, &task_on(earliest, &temporaries[0], 0..1, Use::Read));
            gate.is_far_ahead(&gate.ledger.lock(), task_on(20, &temporaries[0], 0..1, Use::Read).order.position())
        };
        assert_eq!([5, 10, 11, 30].map(is_far_ahead_of), [true, true, false, false]);
        temporaries[..2].iter().for_each(|temporary| assert!(!gate.note_freed(temporary)));
        assert!(!is_far_ahead_of(5));
    }

    #[test]
    fn a_worker_that_has_yet_to_begin_holds_the_others_back() {
        let gate = RunAhead::new(2, 1, 3 * MEMORY_SHARE * BLOCK_BYTES);
        let late = task_on(20, &filled(&gate, 10..15)[0], 0..1, Use::Write);
        gate.begin(1, &late);
        let is_far_ahead = || gate.is_far_ahead(&gate.ledger.lock(), late.order.position());
        assert!(!is_far_ahead());
        gate.look(0);
        assert!(is_far_ahead());
        gate.rest(0);
        assert!(!is_far_ahead());
    }

    #[test]
    fn the_last_worker_to_rest_takes_what_was_held() {
        let gate = RunAhead::new(2, 1, 0);
        let (temporary, mut ledger) = (filled(&gate, 10..11).remove(0), gate.ledger.lock());
        let late = task_on(20, &temporary, 0..1, Use::Write);
        ledger.held.insert((late.order.position(), 0), Item::new(late, Stage::Ready));
        drop(ledger);
        gate.held.store(1, Relaxed);
        gate.begin(0, &task_on(5, &temporary, 0..1, Use::Read));
        assert!(gate.rest(1).is_none() && gate.rest(0).is_some());
    }
}
