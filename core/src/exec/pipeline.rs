//! The way of a task from ready to running, and out again.
//!
//! It passes these stages in order. A stage gives the item back, or keeps it and later sends it through all of them again,
//! where it passes those that it has passed before. What it holds from one stage, it never gives up for a later one.
//!
//! | Stage | The task waits for | It applies to |
//! |---|---|---|
//! | [`Paging`] | its pages | a rank with a disk |
//! | [`RunAhead`] | an earlier task, if it would fill a temporary far ahead | tasks on cores |
//! | [`Exclusion`] | the boxes that it commutes on | tasks on cores and on GPUs |
//! | [`Coherence`](crate::memory::Coherence) | its data to come from GPUs | all but tasks on GPUs, whose driver asks |
//!
//! Between paging and the others, the policy decides on a bubble. Transfers need their pages only while they are packed or
//! unpacked: holding them while another rank is awaited could deadlock.

use super::exclusion::Exclusion;
use super::paging::Paging;
use super::run_ahead::RunAhead;
use super::{Engine, Worker};
use crate::data::DatumState;
use crate::graph::Node;
use crate::memory::{self, Account, Disk};
use crate::schedule::{Item, Stage};
use crate::task::Work;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub(super) struct Pipeline {
    paging: Option<Paging>,
    pub run_ahead: RunAhead,
    exclusion: Mutex<Exclusion>,
}

impl Pipeline {
    pub fn new(workers: usize, ranks: usize, gpus: usize, account: &Arc<Account>, disk: Option<Disk>) -> Self {
        // A task to run and one to follow for each worker, and enough to fill each GPU's streams and prefetches.
        let enough_tasks = |for_each_gpu| 2 * workers + for_each_gpu * gpus;
        Self {
            paging: disk.map(|disk| Paging::new(account.clone(), disk, enough_tasks(8) + 2)),
            run_ahead: RunAhead::new(workers, ranks, account.limit()),
            exclusion: Mutex::new(Exclusion::new(enough_tasks(32))),
        }
    }
}

impl Engine {
    #[inline]
    pub fn paging(&self) -> Option<&Paging> {
        self.pipeline.paging.as_ref()
    }

    /// Sends what a worker's cascade has released on its way. What is for the cores is left in its `items`.
    #[inline]
    pub(super) fn route_released(&self, worker: &mut Worker) {
        while let Some(node) = worker.cascade.ready.pop() {
            match (&node.task.work, &self.network) {
                (Work::Send(_) | Work::Receive(_), Some(network)) => {
                    let Some(Item { node, .. }) = self.on_host(Item::new(node, Stage::Ready), false) else { continue };
                    if matches!(node.task.work, Work::Send(_)) && self.paging().is_none() {
                        self.account.take(&node.task.accesses[0]);
                    }
                    self.trace(|tracer| tracer.transfer_ready(&node.task));
                    network.transfer(node);
                }
                // The program waits for it, and must not wait for a free worker too.
                (Work::Hold, _) => {
                    if let Some(Item { node, .. }) = self.on_host(Item::new(node, Stage::Ready), false) {
                        worker.cascade.finish(node);
                    }
                }
                (Work::Job(job), _) if node.task.can.be_needless && job.is_needless() => {
                    job.end();
                    worker.cascade.finish(node);
                }
                _ if self.paging().is_some() => worker.items.push(Item::new(node, Stage::Ready)),
                _ if node.task.can.be_lent => {
                    let for_cores = self.unless_for_gpus(Item::new(node, Stage::Ready));
                    worker.items.extend(for_cores.map(|item| self.list_for_lending(item)));
                }
                _ => worker.items.extend(self.unless_for_gpus(Item::new(node, Stage::Ready))),
            }
        }
        while let Some(node) = worker.cascade.offers.pop() {
            worker.items.extend(node.is_claimable().then(|| Item::new(node, Stage::Early)));
        }
        if let Some(paging) = self.paging() {
            self.line_up(paging, std::mem::take(&mut worker.items));
        }
        while let Some(bubble) = worker.cascade.with_room.pop() {
            worker.items.push(Item::feeding(bubble));
        }
    }

    /// Hands a ready task to the GPUs' drivers if it may be for them, and otherwise gives it back.
    #[inline]
    fn unless_for_gpus(&self, item: Item) -> Option<Item> {
        match &self.devices {
            Some(devices) if item.node.task.wants_gpu() && devices.may_have_gpus() => {
                devices.arrive(item.node);
                None
            }
            _ => Some(item),
        }
    }

    /// Sends on an item that the pager has let through.
    pub(super) fn resume_paged(&self, item: Item) {
        let pauses = item.pauses_line();
        let for_cores = match (item.stage, &self.devices) {
            (Stage::Gpu, Some(devices)) => return self.queue_for_gpu(devices, item.node, false),
            (Stage::Ready, _) if item.node.task.can_run_whole() => self.unless_for_gpus(item),
            _ => Some(item),
        };
        match for_cores {
            Some(item) => self.enqueue(self.settings.workers, vec![item]),
            None if pauses => self.go_on_paging(),
            None => {}
        }
    }

    /// Gives a task back if it may run on this worker's core now.
    #[inline]
    pub(super) fn clear_for_core(&self, worker: &mut Worker, node: Arc<Node>, inline: bool) -> Option<Arc<Node>> {
        let may_be_far_ahead = self.pipeline.run_ahead.begin(worker.lane, &node);
        if !may_be_far_ahead && !node.task.commutes() && self.devices.is_none() && self.paging().is_none() {
            return Some(node);
        }
        let mut item = Item::new(node, Stage::Run { inline });
        if let Some(paging) = self.paging() {
            let refusal;
            (item, refusal) = self.page_in(paging, item)?;
            if let Some(failure) = refusal {
                let error = item.node.task.error(failure, self.settings.rank);
                self.skip(worker, item.node, &error);
                return None;
            }
        }
        if may_be_far_ahead {
            item = self.pipeline.run_ahead.pass(item)?;
        }
        self.on_host(self.exclude(item)?, inline).map(|item| item.node)
    }

    /// Gives a task back if it may be queued for the GPUs now.
    pub(super) fn clear_for_gpu(&self, node: Arc<Node>) -> Option<Arc<Node>> {
        let mut item = Item::new(node, Stage::Gpu);
        if let Some(paging) = self.paging() {
            // A task that is refused comes back for a core.
            item = self.page_in(paging, item)?.0;
        }
        self.exclude(item).map(|item| item.node)
    }

    #[inline]
    fn exclude(&self, item: Item) -> Option<Item> {
        if item.node.task.commutes() { self.pipeline.exclusion.lock().acquire(item) } else { Some(item) }
    }

    /// Takes a task out of the pipeline, and has `end` tell the graph that it has ended or been split.
    #[inline]
    pub(super) fn leave(&self, worker: &mut Worker, node: Arc<Node>, end: impl FnOnce(&mut Worker, Arc<Node>)) {
        let paged = self.paging().map(|_| self.send_home(&node));
        self.release_commuted(worker, &node);
        let held = self.pipeline.run_ahead.release();
        if !held.is_empty() {
            self.enqueue(worker.lane, held);
        }
        end(worker, node);
        self.dispatch(worker, true);
        // Only now, so that what it has released is in the line before its room is given away.
        if let Some(node) = paged {
            self.page_out(node);
        }
    }

    /// Starts copying what a task has written on a GPU to its pages, which may go to the disk afterwards.
    #[cold]
    fn send_home(&self, node: &Arc<Node>) -> Arc<Node> {
        // A task that is split or skipped before it holds its commuted boxes has written nothing, and another may be
        // writing them right now: a copy would leave the host with an old value that counts as current.
        let may_have_written = || !node.task.commutes() || self.pipeline.exclusion.lock().is_held_by(node);
        if let Some(devices) =
            self.devices.as_ref().filter(|_| memory::touches_devices(&node.task) && may_have_written())
        {
            devices.coherence.lock().bring_home(node.task.written());
            devices.call();
        }
        node.clone()
    }

    /// Passes the boxes that a task commutes on, if it holds them, to the next in line.
    #[inline(always)]
    pub(super) fn release_commuted(&self, worker: &Worker, node: &Arc<Node>) {
        if node.task.commutes() {
            self.pass_on_commuted(worker, node);
        }
    }

    fn pass_on_commuted(&self, worker: &Worker, node: &Arc<Node>) {
        let mut granted = self.pipeline.exclusion.lock().release(node);
        if let Some(devices) = &self.devices {
            let for_gpu = granted.extract_if(.., |item| item.stage == Stage::Gpu);
            for_gpu.for_each(|item| self.queue_for_gpu(devices, item.node, false));
        }
        self.enqueue(worker.lane, granted);
    }

    /// Notes that the program has dropped a datum.
    pub fn note_dropped(&self, datum: &DatumState) {
        let (whole, rank) = (datum.grid.whole(), self.settings.rank);
        if !whole.is_empty() && datum.owners.include(rank, &whole, &datum.grid) {
            let owners = if datum.owners.are_several(&whole, &datum.grid) { self.settings.ranks } else { 1 };
            self.pipeline.run_ahead.note_dropped(datum, owners);
        }
    }

    /// Whether the program should wait for data that it has dropped to be freed.
    pub fn has_much_dropped(&self) -> bool {
        let busy = self.settings.workers.saturating_sub(self.idle.load(Relaxed));
        self.pipeline.run_ahead.has_much_dropped(self.account.limit(), busy)
    }
}
