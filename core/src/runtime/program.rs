//! The top level of a rank's program: its steps and its window.

use super::balance::Balancing;
use super::ending::{DROP_STEP, is_on_the_way_out};
use super::postponed::{Postponed, Submission};
use super::replay::{Capture, Replay};
use super::tracing::Tracing;
use super::visits::Visited;
use crate::data::{DatumId, DatumState};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::exec::{Count, Engine, Host, Loan, Until, Worker};
use crate::graph::{Node, Table, Wire};
use crate::net::{CHECKPOINT_STEPS, MAX_LEAD};
use crate::plan::{Budget, Planner, TopLevel};
use crate::settings::Balance;
use crate::task::{Access, Claim, Sink, Task};
use crate::topology::Topology;
use crate::trace::Tracer;
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// The most tasks that enter between two counts of the live ones, which workers raise by splitting.
const COUNT_EVERY: usize = 64;

pub(super) struct Program {
    pub engine: Arc<Engine>,
    pub host: Rc<dyn Host>,
    pub topology: Topology,
    /// The least that a rank may hold, once the ranks have agreed.
    pub least_memory: Cell<u64>,
    /// Tells this runtime's parts from those of others in the process.
    pub serial: u64,
    pub data: RefCell<FxHashMap<DatumId, Arc<DatumState>>>,
    pub registered: Cell<u64>,
    /// The last error that a fetch returned. The end of the program does not report it again.
    pub fetched_error: RefCell<Option<Error>>,
    /// Present until a traced run has written its files.
    pub tracing: Cell<Option<Tracing>>,
    /// Submissions, registrations, drops and collective calls so far.
    pub steps: Cell<u64>,
    /// The submissions that replayed rounds have stood for.
    pub replayed: Cell<u64>,
    /// `steps` after the last call of `finish`.
    pub finished_at: Cell<u64>,
    pub visits: RefCell<Vec<Visited>>,
    /// A replay that the program has left to test a value. The next step, if there is one meanwhile, ends it.
    pub paused_replay: Cell<Option<Box<Replay>>>,
    pub postponed: RefCell<Postponed>,
    pub balancing: Balancing,
    /// The sum of the digests of the data dropped since the last other step. It does not depend on their order.
    dropped: Cell<u64>,
    /// Both are borrowed during a step, so that a split body which calls the runtime is found out.
    planner: RefCell<Planner>,
    graph: RefCell<TopGraph>,
}

struct TopGraph {
    worker: Worker,
    table: Table,
    entered: u64,
    /// How many more tasks may enter before the window is looked at.
    room: usize,
    /// Present while a round of a loop is planned, to be replayed.
    capture: Option<Capture>,
}

/// One step of the program, in progress.
pub(super) struct Turn<'a> {
    pub planner: RefMut<'a, Planner>,
    pub top: Top<'a>,
}

pub(super) struct Top<'a> {
    pub engine: &'a Engine,
    host: &'a dyn Host,
    graph: RefMut<'a, TopGraph>,
    /// Whether the program goes on after this step, if the job is ending.
    pub may_leave: bool,
}

impl Top<'_> {
    pub fn block(&mut self, until: &Until) -> Result<()> {
        let start = self.engine.trace(Tracer::now);
        self.engine.set_program_blocked(true);
        self.host.block(self.engine, &mut self.graph.worker, until);
        self.engine.set_program_blocked(false);
        self.engine.trace(|tracer| tracer.blocked(start));
        self.engine.fatal().map_or(Ok(()), |error| Err(error.clone()))
    }

    /// Sends what has been posted to the network.
    pub fn flush(&mut self) {
        self.engine.progress(&mut self.graph.worker);
    }

    pub fn count(&self, count: Count, amount: u64) {
        self.engine.counters.add(self.graph.worker.tally(), count, amount);
    }

    /// Counts a task that is about to enter, and returns its number.
    #[inline]
    pub fn next_number(&mut self) -> u64 {
        self.graph.room = self.graph.room.saturating_sub(1);
        self.graph.entered += 1;
        self.graph.entered - 1
    }

    #[inline]
    fn append(&mut self, node: Arc<Node>) {
        let TopGraph { worker, table, .. } = &mut *self.graph;
        self.engine.enter(worker, table, node);
    }

    /// Enters a task that the program will wait for.
    pub fn enter_node(&mut self, mut task: Task) -> Arc<Node> {
        self.engine.trace(|tracer| tracer.entered(&mut task));
        let node = Node::top_level(task, self.next_number());
        self.append(node.clone());
        node
    }

    /// Enters a task of a replayed round.
    #[inline]
    pub fn enter_wired<'a>(
        &mut self,
        node: &Arc<Node>,
        wires: impl Iterator<Item = (&'a Arc<Node>, &'a Wire)>,
        uses_table: bool,
    ) {
        let TopGraph { worker, table, .. } = &mut *self.graph;
        self.engine.enter_wired(worker, node, wires, uses_table.then_some(table));
    }

    /// Shows later tasks one that entered without the table.
    pub fn list(&mut self, node: &Arc<Node>) {
        let TopGraph { worker, table, .. } = &mut *self.graph;
        self.engine.list(worker, table, node);
    }

    pub fn start_capture(&mut self) {
        self.graph.capture = Some(Capture::default());
    }

    pub fn end_capture(&mut self) -> Option<Capture> {
        self.graph.capture.take()
    }
}

/// While it lives, the pages of some parts stay in memory.
pub(super) struct Borrowed<'a>(&'a Engine, Option<Loan>);

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        self.1.iter().for_each(|loan| self.0.end_loan(loan));
    }
}

impl<'a> Top<'a> {
    /// Gets memory for parts that the program holds. It fails on this rank alone: if it is to write what does not fit.
    pub fn borrow(&mut self, parts: &[Access]) -> Result<Borrowed<'a>> {
        let borrowed = Borrowed(self.engine, (!parts.is_empty()).then(|| self.engine.ask_for_loan(parts)).flatten());
        match &borrowed.1 {
            Some(loan) => {
                if loan.get().is_none() {
                    self.block(&Until::Lent(loan.clone()))?;
                }
                loan.get().expect("it has been answered").clone()?;
            }
            None if parts.iter().any(|part| part.mode.writes()) => self.engine.account.admit(parts)?,
            None => parts.iter().for_each(|part| self.engine.account.take(part)),
        }
        Ok(borrowed)
    }
}

impl TopLevel for Top<'_> {
    #[inline(always)]
    fn enter(&mut self, mut task: Task) {
        self.engine.trace(|tracer| tracer.entered(&mut task));
        if let Some(capture) = &mut self.graph.capture {
            capture.push(&task);
        }
        let number = self.next_number();
        self.append(Node::top_level(task, number));
    }

    #[inline]
    fn between_tasks(&mut self, visited: u64) {
        if let Some(capture) = &mut self.graph.capture {
            capture.end_task();
        }
        self.host.submitted(self.engine, &mut self.graph.worker, visited);
        if self.graph.room == 0 {
            let window = self.engine.settings.window;
            let mut live = self.engine.take_census();
            if live >= window {
                // If the job has ended, the next call that can return the error does.
                _ = self.block(&Until::Room);
                live = self.engine.counters.live().min(window - 1);
            }
            self.graph.room = COUNT_EVERY.min(window - live);
        }
    }

    fn begin_shared(&mut self, bubble: &Task) {
        self.engine.trace(|tracer| tracer.shared(bubble));
    }

    fn in_memory<T>(&mut self, parts: &[Access], read: impl FnOnce() -> T) -> Result<T> {
        self.borrow(parts).map(|_borrowed| read())
    }

    fn enter_and_wait(&mut self, task: Task) -> Result<()> {
        self.graph.capture.iter_mut().for_each(|capture| capture.is_void = true);
        let node = self.enter_node(task);
        self.block(&Until::Finished(node))
    }
}

impl Program {
    pub fn new(engine: Arc<Engine>, host: Box<dyn Host>, topology: Topology) -> Self {
        static RUNTIMES: AtomicU64 = AtomicU64::new(0);
        Self {
            planner: RefCell::new(Planner::new(&engine.settings)),
            graph: RefCell::new(TopGraph {
                worker: Worker::of_program(),
                table: Table::default(),
                entered: 0,
                room: 0,
                capture: None,
            }),
            serial: RUNTIMES.fetch_add(1, Ordering::Relaxed),
            engine,
            host: host.into(),
            topology,
            least_memory: Cell::new(0),
            data: RefCell::default(),
            registered: Cell::new(0),
            fetched_error: RefCell::default(),
            tracing: Cell::new(None),
            steps: Cell::new(0),
            replayed: Cell::new(0),
            finished_at: Cell::new(u64::MAX),
            visits: RefCell::default(),
            paused_replay: Cell::new(None),
            postponed: RefCell::default(),
            balancing: Balancing::default(),
            dropped: Cell::new(0),
        }
    }

    /// `None` while another turn lasts.
    #[inline]
    pub fn turn(&self) -> Option<Turn<'_>> {
        let (planner, graph) = (self.planner.try_borrow_mut().ok()?, self.graph.try_borrow_mut().ok()?);
        Some(Turn { planner, top: Top { engine: &self.engine, host: &*self.host, graph, may_leave: true } })
    }

    /// The place in the program of the current step.
    #[inline]
    pub fn place_index(&self) -> u64 {
        self.steps.get() + self.replayed.get()
    }

    /// Begins a step that every rank takes. `details` adds to the program's digest what the ranks must agree on.
    pub fn step(&self, name: &'static str, details: impl FnOnce(Digest) -> Digest) -> Result<Turn<'_>> {
        let mut turn = self.step_aside(name, details)?;
        self.plan_postponed(&mut turn)?;
        Ok(turn)
    }

    /// An error has ended the job.
    pub fn plan_postponed(&self, Turn { planner, top }: &mut Turn) -> Result<()> {
        let postponed = self.postponed.borrow_mut().take();
        for submission in postponed {
            match submission {
                Submission::Task(task) => {
                    planner.submit(task, top).inspect_err(|error| self.engine.abort(error.clone()))?
                }
                Submission::Release(datum) => planner.release(&datum, top),
            }
        }
        Ok(())
    }

    /// As [`step`](Self::step), for one that may pass the postponed submissions.
    #[inline]
    pub fn step_aside(&self, name: &'static str, details: impl FnOnce(Digest) -> Digest) -> Result<Turn<'_>> {
        let Some(mut turn) = self.turn() else {
            return Err(Error::new(format!(
                "a task called the runtime (`{name}`): tasks may not submit or block, only split"
            )));
        };
        turn.top.may_leave = is_on_the_way_out(name);
        if let Some(error) = self.engine.fatal() {
            return Err(error.clone());
        }
        if let Some(replay) = self.paused_replay.take() {
            replay.end(&mut turn);
        }
        let steps = self.steps.get() + 1;
        self.steps.set(steps);
        self.engine.trace(|tracer| tracer.step(steps));
        if let Some(network) = &self.engine.network {
            let dropped = if name == DROP_STEP { 0 } else { self.dropped.take() };
            turn.planner.program = details(turn.planner.program.with(dropped).with_text(name));
            network.record_step(name, turn.planner.program);
            if steps.is_multiple_of(CHECKPOINT_STEPS) {
                network.probe();
                turn.top.block(&Until::NeighboursAt(steps.saturating_sub(MAX_LEAD)))?;
            }
        }
        Ok(turn)
    }

    /// Frees a datum after the tasks so far. Ranks may take consecutive such steps in any order: they plan no message.
    /// `None` if the job has ended, which the next call that can return the error does.
    pub fn free(&self, datum: &Arc<DatumState>) -> Option<Turn<'_>> {
        let mut turn = self.step_aside(DROP_STEP, |digest| digest).ok()?;
        self.dropped.set(self.dropped.get().wrapping_add(Digest::default().with(datum.id.number()).0));
        if !self.postponed.borrow_mut().keeps(datum) {
            turn.planner.release(datum, &mut turn.top);
        }
        Some(turn)
    }

    /// Panics if the program has dropped a datum since it prepared `task`, or holds one of its parts itself.
    #[inline]
    #[track_caller]
    pub fn check_parts(&self, task: &Task) {
        let has_visits = !self.visits.borrow().is_empty();
        for (at, access) in task.accesses.iter().enumerate() {
            let reason = match access {
                _ if access.datum.is_gone.load(Ordering::Relaxed) => "is stale: its datum is gone",
                _ if has_visits && self.is_visited(access) => "is in use by the callback of `visit_local`",
                _ => continue,
            };
            panic!("part {} of task {}, {access:?}, {reason}", at + 1, task.name());
        }
    }

    pub fn agree_on_settings(&self, obstacle: Option<Error>) -> Result<()> {
        let settings = &self.engine.settings;
        let mine = [
            format!("version {}", env!("CARGO_PKG_VERSION")),
            format!("margin {}", settings.margin),
            format!("window {}", settings.window),
            format!("copy budget {}", settings.copy_budget.map_or("default".into(), |bytes| bytes.to_string())),
            format!("fan-out {}", settings.fan_out.map_or("default".into(), |ranks| ranks.to_string())),
            (if settings.has_disk { "a disk" } else { "no disk" }).into(),
            format!("balance {}", if settings.balance == Balance::Off { "off" } else { "on" }),
        ];
        let own_memory = Some(self.engine.account.limit()).filter(|&bytes| bytes < u64::MAX);
        let (own, mut turn) = ((settings.rank, mine), self.step("start", |digest| digest)?);
        let own = (own.clone(), own, own_memory.unwrap_or(self.topology.memory_bytes), obstacle);
        let (low, high, memory, obstacle) = turn.all_reduce(own, |a, b| {
            let low = std::cmp::min_by(a.0, b.0, |x, y| (&x.1, x.0).cmp(&(&y.1, y.0)));
            (low, std::cmp::max_by(a.1, b.1, |x, y| x.1.cmp(&y.1)), a.2.min(b.2), a.3.or(b.3))
        })?;
        obstacle.map_or(Ok(()), Err)?;
        self.least_memory.set(memory);
        turn.planner.set_budget(settings.copy_budget.map_or(Budget::OfMemory(memory), Budget::Given));
        match low.1.iter().zip(&high.1).find(|(a, b)| a != b) {
            Some((a, b)) => Err(Error::new(format!(
                "ranks differ in their settings: rank {} has {a}, and rank {} has {b}",
                low.0, high.0
            ))),
            None => Ok(()),
        }
    }

    /// Waits until this rank has no live task.
    pub fn drain(&self, name: &'static str) -> Result<Turn<'_>> {
        let mut turn = self.step(name, |digest| digest)?;
        self.engine.take_census();
        self.engine.trace(|tracer| tracer.waits_for(None));
        turn.top.block(&Until::Drained)?;
        turn.top.graph.table.drop_finished();
        Ok(turn)
    }

    pub fn wait(&self, name: &'static str) -> Result<()> {
        let mut turn = self.drain(name)?;
        let outcome = turn.agree_on_error(self.engine.take_failure());
        self.engine.end_period();
        outcome
    }
}

impl Sink for Program {
    #[inline]
    fn resolve(&self, claim: &Claim) -> Result<Arc<DatumState>, &'static str> {
        let data = self.data.borrow();
        let datum = data.get(&claim.datum).filter(|datum| datum.grid.contains(&claim.region));
        datum.cloned().ok_or("is stale or foreign: its datum is gone, or belongs to another runtime")
    }

    #[inline]
    fn accept(&self, mut task: Task) {
        self.check_parts(&task);
        let details = |digest: Digest| {
            let digest = digest.with(task.runs_on.map_or(0, |at| u64::from(at) + 1));
            task.parts().fold(digest, |digest, part| {
                digest.with(part.datum.id.number()).with(part.mode as u64).with_region(&part.region)
            })
        };
        let mut turn = match self.step_aside(task.name(), details) {
            Ok(turn) => turn,
            Err(error) => return assert!(self.engine.fatal().is_some(), "{error}"),
        };
        task.place.index = self.place_index();
        let is_alone = self.engine.settings.ranks == 1;
        if let Some(task) = if is_alone { Some(task) } else { self.postponed.borrow_mut().pass(task) }
            && let Err(error) = turn.planner.submit(task, &mut turn.top)
        {
            self.engine.abort(error);
        } else if !is_alone && self.postponed.borrow().is_full() {
            // If the job has ended, the next call that can return the error does.
            _ = self.plan_postponed(&mut turn);
        }
    }

    fn drop_copies(&self, access: Access) {
        let details = |digest: Digest| digest.with(access.datum.id.number()).with_region(&access.region);
        match self.step_aside("drop_copies", details) {
            Ok(Turn { mut planner, mut top }) => planner.drop_copies(&access, |_| true, &mut top),
            Err(error) => assert!(self.engine.fatal().is_some(), "{error}"),
        }
    }

    fn submitted(&self) -> u64 {
        self.steps.get()
    }

    fn temporary_id(&self, ahead: usize) -> DatumId {
        DatumId::temporary(Digest::default().with_text("top level").with(self.steps.get()).with(ahead as u64))
    }

    fn release(&self, temporary: Arc<DatumState>) {
        self.free(&temporary);
    }
}
