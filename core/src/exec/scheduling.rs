//! Handing ready items to the rank's scheduler, and taking them back.

use super::custom::{Custom, Fault};
use super::{Engine, Worker};
use crate::contention;
use crate::error::{Error, Failure, guarded};
use crate::graph::Node;
use crate::policy::{Offer, Processor};
use crate::schedule::{Backlog, Effort, Homes, Item, Queues, Ready, Scheduler, Stage};
use crate::task::{Task, Work};
use crate::topology::Cores;
use crossbeam_deque::Injector;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// The cost of a task that takes some tens of microseconds.
const LONG_COST: u64 = 2_000_000;

/// Where ready items wait for a core.
pub(super) struct Lists {
    /// The default scheduler, which is unused beside a custom one.
    queues: Queues<Item>,
    custom: Option<Custom>,
    /// Ready bubbles that the policy put off.
    pub deferred: Injector<Arc<Node>>,
    cores: Cores,
    /// Present where anything depends on it.
    homes: Option<Homes>,
    /// Once a task has a priority, workers compare queues even between light tasks.
    pub has_priorities: AtomicBool,
}

impl Lists {
    pub fn new(cores: Cores, custom: Option<Box<dyn Scheduler>>) -> Self {
        Self {
            queues: Queues::new(&cores),
            homes: (custom.is_some() || cores.has_several_nodes()).then(Homes::new),
            custom: custom.map(|scheduler| Custom::new(scheduler, cores.workers())),
            deferred: Injector::new(),
            cores,
            has_priorities: AtomicBool::new(false),
        }
    }

    #[inline]
    fn effort(&self, worker: &Worker) -> Effort {
        match worker.was_heavy {
            true if worker.last_cost >= LONG_COST => Effort::Led,
            false if !self.has_priorities.load(Relaxed) => Effort::Least,
            _ => Effort::Sampled,
        }
    }

    /// Notes that a worker is about to run a task.
    #[inline]
    pub fn note_running(&self, lane: usize, node: &Node) {
        if let Some(homes) = &self.homes
            && !matches!(node.task.work, Work::Free(_))
        {
            homes.note(&node.task, lane);
        }
    }

    /// The worker that first wrote what a task writes, unless it is on the NUMA node of `lane`.
    fn far_home(&self, lane: usize, task: &Task) -> Option<usize> {
        let is_far =
            |&home: &usize| lane >= self.cores.workers() || self.cores.numa_node(home) != self.cores.numa_node(lane);
        self.homes.as_ref()?.of(task).filter(is_far)
    }

    /// The backlog, or as much of it as reaches `enough` tasks.
    pub fn backlog(&self, enough: usize) -> Backlog {
        self.custom.as_ref().map_or_else(|| self.queues.backlog(enough), Custom::backlog)
    }
}

impl Engine {
    /// Schedules a worker's `items`. With `keep`, the default scheduler lets it keep one if none that it sees is better.
    #[inline]
    pub(super) fn schedule(&self, worker: &mut Worker, keep: bool) {
        let lists = &self.lists;
        if lists.homes.is_some() {
            self.schedule_by_homes(worker.lane, &mut worker.items);
        }
        if keep
            && let Some((at, item)) = worker.items.iter().enumerate().max_by_key(|(_, item)| *item)
            && lists.queues.best(worker.lane, lists.effort(worker)).is_none_or(|(_, best)| item.order.summary() <= best)
        {
            worker.next = Some(worker.items.swap_remove(at));
        }
        self.queue_at(worker.lane, &mut worker.items);
    }

    /// Schedules items for a thread that has this `lane`.
    pub(super) fn enqueue(&self, lane: usize, mut items: Vec<Item>) {
        self.schedule_by_homes(lane, &mut items);
        self.queue_at(lane, &mut items);
    }

    #[inline]
    fn queue_at(&self, lane: usize, items: &mut Vec<Item>) {
        if !items.is_empty() {
            let count = items.len();
            self.lists.queues.push(lane, items);
            self.sleep.wake(count);
        }
    }

    /// Takes out all items for a custom scheduler, and otherwise those that belong on another NUMA node.
    #[inline(never)]
    fn schedule_by_homes(&self, lane: usize, items: &mut Vec<Item>) {
        let Lists { queues, custom, cores, homes: Some(homes), .. } = &self.lists else { return };
        if let Some(custom) = custom {
            return items.drain(..).for_each(|item| {
                let pushed = custom.push(self.describe(item, homes), if lane < cores.workers() { lane } else { 0 });
                pushed.unwrap_or_else(|fault| self.blame_scheduler(fault));
                self.sleep.wake(usize::MAX);
            });
        }
        let far_home = |item: &Item| item.node.task.is_heavy().then(|| self.lists.far_home(lane, &item.node.task))?;
        for item in items.extract_if(.., |item| far_home(item).is_some()) {
            contention::note(1);
            queues.push(far_home(&item).unwrap_or(lane), &mut vec![item]);
            self.sleep.wake(1);
        }
    }

    fn describe(&self, item: Item, homes: &Homes) -> Ready {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        let task = &item.node.task;
        let may_run = item.is_task() && (task.can_run_whole() || item.stage != Stage::Ready);
        Ready {
            seconds: if may_run { self.models.kernel_seconds(task, Processor::Cpu) } else { 0.0 },
            transfer_seconds: if may_run { self.transfer_seconds(task, Processor::Cpu) } else { 0.0 },
            home: homes.of(task),
            serial: SERIALS.fetch_add(1, Relaxed),
            item,
        }
    }

    /// A worker's next item, if there is one.
    #[inline]
    pub(super) fn take_item(&self, worker: &mut Worker) -> Option<Item> {
        worker.next.take().or_else(|| match &self.lists.custom {
            None => self.lists.queues.pop(worker.lane, self.lists.effort(worker), |count| self.sleep.wake(count)),
            Some(custom) => self.ask(custom, worker.lane),
        })
    }

    #[cold]
    fn ask(&self, custom: &Custom, lane: usize) -> Option<Item> {
        let item = custom.pop(lane).map_err(|fault| self.blame_scheduler(fault)).ok()??;
        if custom.has_work() {
            self.sleep.wake(usize::MAX);
        }
        Some(item)
    }

    /// The processor that a custom scheduler wants for a task, if it cares.
    pub(super) fn chosen_processor(&self, offer: &Offer) -> Option<Processor> {
        let scheduler = &self.lists.custom.as_ref()?.scheduler;
        let chosen = guarded(|| Ok(scheduler.processor(offer)));
        chosen
            .map_err(|failure| self.blame_scheduler(Fault(Failure::new(format!("the scheduler {failure}")), None)))
            .ok()?
    }

    fn blame_scheduler(&self, Fault(failure, node): Fault) {
        let rank = self.settings.rank;
        self.abort(match node {
            Some(node) => node.task.error(failure, rank),
            None => Error::new(format!("on rank {rank}, {failure}")),
        });
    }

    /// Whether a step of this worker may find anything to do.
    pub fn has_work_for(&self, lane: usize) -> bool {
        self.lists.custom.as_ref().map_or_else(|| self.has_work(), |it| it.has_work_for(lane) || self.has_other_work())
    }

    /// The same for any worker.
    pub fn has_work(&self) -> bool {
        self.lists.custom.as_ref().map_or_else(|| !self.lists.queues.is_empty(), Custom::has_work)
            || self.has_other_work()
    }

    fn has_other_work(&self) -> bool {
        !self.lists.deferred.is_empty() || self.network.as_ref().is_some_and(|network| network.has_chores())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{blocks, task_on};
    use crate::task::mode::Use;

    #[test]
    fn a_task_is_queued_on_the_numa_node_that_first_wrote_its_block() {
        let (lists, datum) = (Lists::new(Cores::synthetic(16, [4, 8]), None), blocks(3));
        let writer = |block: usize| task_on(block, &datum, block..block + 1, Use::ReadWrite);
        for (lane, block) in [(12, 0), (3, 0), (5, 1)] {
            lists.note_running(lane, &writer(block));
        }
        let far_homes = |lane| [0, 1, 2].map(|block| lists.far_home(lane, &writer(block).task));
        assert_eq!([far_homes(0), far_homes(9)], [[Some(12), None, None], [None, Some(5), None]]);
    }
}
