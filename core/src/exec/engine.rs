//! The state that a rank's threads share, and the routing of ready tasks.

use super::counters::{Count, Counters, Tally};
use super::cutoff::Cutoffs;
use super::depth::DeepRecursions;
use super::devices::Devices;
use super::feed::Feeds;
use super::lending::Lending;
use super::load::Census;
use super::paging::Loan;
use super::pipeline::Pipeline;
use super::scheduling::Lists;
use super::sleep::{DEPUTY, Sleep};
use crate::error::Error;
use crate::graph::{Cascade, Node, Table, Wire};
use crate::memory::{Account, Disk};
use crate::model::{Models, Sampler};
use crate::net::{Chore, Network, Outcome, Traffic};
use crate::policy::SplitPolicy;
use crate::schedule::{Item, Scheduler};
use crate::settings::Settings;
use crate::task::{Locals, Task, Work};
use crate::topology::Cores;
use crate::trace::{Log, Tracer};
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use rand::rngs::SmallRng;
use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

pub(crate) struct Engine {
    pub settings: Settings,
    pub counters: Counters,
    pub network: Option<Network>,
    pub devices: Option<Devices>,
    /// Present if this rank may lend and borrow tasks.
    pub lending: Option<Lending>,
    pub models: Models,
    pub account: Arc<Account>,
    /// Set before the first task, if the run is traced.
    pub tracer: OnceLock<Tracer>,
    pub peak_live: AtomicUsize,
    /// Workers that have found nothing to do.
    pub idle: CachePadded<AtomicUsize>,
    pub(super) policy: Arc<dyn SplitPolicy>,
    pub(super) lists: Lists,
    pub(super) census: CachePadded<Census>,
    pub(super) feeds: Feeds,
    pub(super) sleep: CachePadded<Sleep>,
    pub(super) pipeline: Pipeline,
    pub(super) deep_recursions: DeepRecursions,
    pub(super) cutoffs: Cutoffs,
    /// Whether every kernel is timed.
    pub(super) is_clocking: AtomicBool,
    /// The earliest error on this rank since the program last waited.
    failure: Mutex<Option<Error>>,
    fatal: OnceLock<Error>,
}

/// How much a rank may hold in host memory, and where the rest goes.
pub(crate) struct HostMemory {
    pub bytes: u64,
    /// Whether that is only its share of a host, which the other ranks may not need.
    pub may_grow: bool,
    pub disk: Option<Disk>,
}

/// What decides on a rank's splits and on the order of its tasks, and the cores that they decide for.
pub(crate) struct Choosers {
    pub policy: Arc<dyn SplitPolicy>,
    /// `None` for the default.
    pub scheduler: Option<Box<dyn Scheduler>>,
    pub cores: Cores,
}

/// What one thread needs to advance the engine.
pub(crate) struct Worker {
    /// Its queue. The program uses the deputy's, and other threads that run no kernel share the one after the workers'.
    pub lane: usize,
    pub(super) tally: Tally,
    pub(super) cascade: Cascade,
    /// A task that it released and runs next, without a queue.
    pub(super) next: Option<Item>,
    /// Of the task of its last item.
    pub(super) was_heavy: bool,
    pub(super) last_cost: u64,
    pub(super) locals: Locals,
    pub(super) sampler: RefCell<Sampler>,
    pub(super) items: Vec<Item>,
    /// What it has done since its last census.
    pub(super) steps: usize,
    /// In a hostile simulation, the source of random choices.
    pub scramble: Option<SmallRng>,
}

impl Worker {
    pub fn new(lane: usize) -> Self {
        let (cascade, locals, sampler) = Default::default();
        let (tally, items) = (Tally::Worker(lane), Vec::new());
        Self {
            lane,
            tally,
            cascade,
            next: None,
            was_heavy: true,
            last_cost: u64::MAX,
            locals,
            sampler,
            items,
            steps: 0,
            scramble: None,
        }
    }

    pub fn tally(&self) -> Tally {
        self.tally
    }

    /// The state of the program's thread, which enters tasks and moves messages.
    pub fn of_program() -> Self {
        Self { tally: Tally::Program, ..Self::new(DEPUTY) }
    }
}

/// What a blocked program waits for.
#[derive(Clone)]
pub(crate) enum Until {
    Drained,
    /// The window has room again.
    Room,
    /// Enough of the data that the program has dropped has been freed.
    Freed,
    Lent(Loan),
    Finished(Arc<Node>),
    MailFrom(usize),
    /// The neighbouring ranks have taken this many steps of the program.
    NeighboursAt(u64),
}

impl Engine {
    pub fn new(
        settings: Settings,
        Choosers { policy, scheduler, cores }: Choosers,
        network: Option<Network>,
        devices: Option<Devices>,
        models: Models,
        memory: HostMemory,
    ) -> Self {
        // GPUs that have yet to be found count as one.
        let gpus = devices.as_ref().map_or(0, |devices| devices.ports().len().max(1));
        let account = Arc::new(Account::new(&settings, memory.bytes, memory.may_grow));
        Self {
            counters: Counters::new(settings.workers),
            lists: Lists::new(cores, scheduler),
            feeds: Feeds::default(),
            census: CachePadded::default(),
            sleep: Sleep::new(settings.workers).into(),
            pipeline: Pipeline::new(settings.workers, settings.ranks, gpus, &account, memory.disk),
            account,
            lending: Lending::new(&settings),
            cutoffs: Cutoffs::default(),
            is_clocking: false.into(),
            settings,
            network,
            devices,
            models,
            policy,
            tracer: OnceLock::new(),
            peak_live: AtomicUsize::new(0),
            idle: CachePadded::default(),
            deep_recursions: DeepRecursions::default(),
            failure: Mutex::default(),
            fatal: OnceLock::new(),
        }
    }

    /// Calls `hook` if the run is traced.
    #[inline]
    pub fn trace<T: Default>(&self, hook: impl FnOnce(&Tracer) -> T) -> T {
        self.tracer.get().map(hook).unwrap_or_default()
    }

    /// The log of a traced rank, once no task is live.
    pub fn take_log(&self) -> Option<Log> {
        let Traffic { messages, bytes_sent, .. } = self.traffic();
        let gpus = self.devices.as_ref().map_or(0, |devices| devices.ports().len());
        Some(Log { gpus, messages, bytes_sent, ..self.tracer.get()?.take_log()? })
    }

    /// The state of the network's thread, or of a GPU's driver.
    pub fn outsider(&self) -> Worker {
        Worker { tally: Tally::Shared, ..Worker::new(self.settings.workers) }
    }

    /// Appends a task to the top level.
    #[inline]
    pub fn enter(&self, worker: &mut Worker, table: &mut Table, node: Arc<Node>) {
        self.expect(worker, &node);
        worker.cascade.enter(table, node);
        self.dispatch_entered(worker);
    }

    /// Appends a task of a replayed round to the top level.
    #[inline]
    pub fn enter_wired<'a>(
        &self,
        worker: &mut Worker,
        node: &Arc<Node>,
        wires: impl Iterator<Item = (&'a Arc<Node>, &'a Wire)>,
        table: Option<&mut Table>,
    ) {
        self.expect(worker, node);
        worker.cascade.enter_wired(node, wires, table);
        self.dispatch_entered(worker);
    }

    /// Shows later tasks of the top level one that entered without the table.
    pub fn list(&self, worker: &mut Worker, table: &mut Table, node: &Arc<Node>) {
        worker.cascade.list(table, node);
        self.dispatch(worker, false);
    }

    #[inline(always)]
    fn expect(&self, worker: &Worker, node: &Arc<Node>) {
        self.count_entered(worker, std::slice::from_ref(&node.task));
        if let (work @ (Work::Send(message) | Work::Receive(message)), Some(network)) = (&node.task.work, &self.network)
        {
            let sends = matches!(work, Work::Send(_));
            network.record_message(message.peer, sends, message.number);
            if !sends {
                network.expect(node.clone());
            }
        }
    }

    #[inline(always)]
    fn dispatch_entered(&self, worker: &mut Worker) {
        if !worker.cascade.ready.is_empty() || !worker.cascade.offers.is_empty() {
            self.dispatch(worker, false);
        }
    }

    #[inline]
    pub(super) fn count_entered(&self, worker: &Worker, tasks: &[Task]) {
        self.counters.add(worker.tally, Count::Entered, tasks.len() as u64);
        self.counters.add(
            worker.tally,
            Count::CostEntered,
            tasks.iter().fold(0, |sum, task| sum.wrapping_add(task.cost)),
        );
        if !self.lists.has_priorities.load(Relaxed)
            && tasks.iter().any(|task| task.priority != 0 && task.job().is_some())
        {
            self.lists.has_priorities.store(true, Relaxed);
        }
    }

    /// Routes what the worker's cascade has released. With `keep`, the worker keeps one item if none queued is better.
    #[inline]
    pub(super) fn dispatch(&self, worker: &mut Worker, keep: bool) {
        self.route_released(worker);
        if !worker.items.is_empty() {
            self.schedule(worker, keep && matches!(worker.tally, Tally::Worker(_)));
        }
        if worker.cascade.finished > 0 {
            self.counters.add(worker.tally, Count::Finished, std::mem::take(&mut worker.cascade.finished) as u64);
            if std::mem::take(&mut worker.cascade.has_ended_awaited) {
                self.sleep.wake_program();
            } else if !matches!(worker.tally, Tally::Worker(_)) {
                self.wake_program_if_few();
            }
        }
    }

    /// Counting the live tasks reads every thread's counters. So a worker that goes from task to task calls this only now
    /// and then, and before it rests; [`dispatch`](Self::dispatch) calls it for all other threads.
    #[inline]
    pub(super) fn wake_program_if_few(&self) {
        self.sleep.wake_program_if_few(|| self.count_live());
    }

    /// For a worker that has waited a while for other ranks.
    pub(super) fn wake_program_if_starved(&self) {
        if self.sleep.is_program_waiting_for(self.settings.refills_at(false) + 1) && self.has_reached(&Until::Room) {
            self.sleep.wake_program();
        }
    }

    /// Moves messages, unless another thread is doing so. Returns whether anything happened.
    pub fn progress(&self, worker: &mut Worker) -> bool {
        let Some(network) = &self.network else { return false };
        self.tend_loans(|| self.idle.load(Relaxed));
        match network.step() {
            Ok(None) => false,
            Ok(Some(outcome)) => {
                self.pass_on(worker, network, outcome);
                true
            }
            Err(error) => {
                self.abort(error);
                false
            }
        }
    }

    pub fn do_chore(&self, worker: &mut Worker, chore: Chore) {
        let network = self.network.as_ref().expect("chores come from the network");
        let transfer = chore.transfer().clone();
        let outcome = network.do_chore(chore);
        // The sizes of what it has unpacked are taken while its pages are still held.
        self.pass_on(worker, network, outcome);
        self.paging().into_iter().for_each(|paging| self.page_out_for(paging, &transfer));
    }

    fn pass_on(&self, worker: &mut Worker, network: &Network, outcome: Outcome) {
        outcome.errors.iter().for_each(|error| self.note_failure(error));
        self.trace(|tracer| outcome.finished.iter().for_each(|node| tracer.transfer_ended(&node.task)));
        outcome.started.iter().for_each(|node| worker.cascade.start(node));
        for node in outcome.finished {
            if matches!(node.task.work, Work::Receive(_)) {
                self.account.take(&node.task.accesses[0]);
                self.note_written(&node, &node.task);
            }
            worker.cascade.finish(node);
        }
        let keep = outcome.chores.is_empty() && worker.next.is_none() && matches!(worker.tally, Tally::Worker(_));
        if let Some(paging) = self.paging() {
            outcome.chores.into_iter().for_each(|chore| self.page_in_for(paging, chore));
        } else if !outcome.chores.is_empty() {
            let count = outcome.chores.len();
            outcome.chores.into_iter().for_each(|chore| network.hand_out(chore));
            self.sleep.wake(count);
        }
        self.dispatch(worker, keep);
        if matches!(worker.tally, Tally::Worker(_)) {
            self.wake_program_if_few();
        }
        outcome.sights.into_iter().for_each(|(from, sight)| self.hear_sight(from, sight));
        outcome.cutoffs.iter().for_each(|(period, error)| self.hear_cutoff(*period, error));
        outcome.notes.into_iter().for_each(|(from, note, payload)| self.hear_note(from, note, &payload));
        if outcome.concerns_program {
            self.sleep.wake_program();
        }
    }

    pub fn traffic(&self) -> Traffic {
        self.network.as_ref().map(Network::traffic).unwrap_or_default()
    }

    pub fn has_reached(&self, until: &Until) -> bool {
        let network = || self.network.as_ref().expect("only ranks wait for each other");
        let reached = match until {
            Until::Drained => self.counters.live() == 0,
            Until::Room => {
                let is_starved = self.network.is_some() && self.idle.load(Relaxed) > 0;
                self.counters.live() <= self.settings.refills_at(is_starved)
            }
            Until::Freed => !self.has_much_dropped(),
            Until::Lent(loan) => loan.get().is_some(),
            Until::Finished(node) => node.is_finished(),
            Until::MailFrom(rank) => network().has_mail(*rank),
            Until::NeighboursAt(steps) => network().neighbours_have_reached(*steps),
        };
        reached || self.fatal().is_some()
    }

    pub fn note_failure(&self, error: &Error) {
        let mut failure = self.failure.lock();
        *failure = Error::earliest(failure.take().into_iter().chain([error.clone()]));
        drop(failure);
        if self.settings.stops_on_error {
            self.cut_off(error);
        }
    }

    /// Counts work outside the graph as a live task, until [`end_outside`](Self::end_outside). For the program's thread.
    pub fn begin_outside(&self) {
        self.counters.add(Tally::Program, Count::Entered, 1);
    }

    pub fn end_outside(&self) {
        self.counters.add(Tally::Shared, Count::Finished, 1);
        self.wake_program_if_few();
    }

    /// The earliest error since the last call, which is made while the rank is quiet.
    pub fn take_failure(&self) -> Option<Error> {
        self.deep_recursions.clear();
        self.failure.lock().take()
    }

    /// Ends the job on every rank. Under MPI this does not return.
    pub fn abort(&self, error: Error) {
        if self.fatal.set(error.clone()).is_ok() {
            self.network.iter().for_each(|network| network.abort(&error));
            self.sleep.wake_all();
        }
    }

    /// Why the job has ended early, if it has. No task starts afterwards, and no data may be handed out.
    #[inline]
    pub fn fatal(&self) -> Option<&Error> {
        self.fatal.get()
    }
}
