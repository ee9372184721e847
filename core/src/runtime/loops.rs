//! A loop body that is recorded once, and run many times.

use super::Runtime;
use super::balance::Watch;
use super::postponed::Submission;
use super::program::{Program, Turn};
use super::replay::Replay;
use super::tuning::Tuning;
use crate::data::{DatumId, DatumState};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::exec::Until;
use crate::graph::Node;
use crate::task::{Access, Claim, Fetch, Form, In, IntoArgs, Scope, Sink, Snapshot, Task, Work};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

/// Plans settle by the second round, or the third where copies are dropped. A loop that has not by this one never will.
const MOST_ATTEMPTS: usize = 4;

/// The body of a loop, from [`Runtime::record_loop`].
///
/// Running it means the same as submitting its tasks again for each round, but their dependencies and messages are
/// worked out once. Rounds overlap as far as their data allows, and memory does not grow with their number.
///
/// On movable data, the ranks now and then wait for their tasks and compare their times. They move blocks as
/// [`Runtime::rebalance`] does, if they were uneven twice in a row and the rounds to come would repay it.
#[must_use = "a loop does nothing until it is repeated"]
pub struct Loop<'a> {
    runtime: &'a Runtime,
    body: Vec<Submission>,
    lag: usize,
    /// How many times blocks had moved when its partial results were last put in place.
    moves: Cell<u64>,
}

struct Recorder {
    program: Rc<Program>,
    /// Tells this loop's temporaries from those of others.
    step: u64,
    body: RefCell<Vec<Submission>>,
}

impl Sink for Recorder {
    fn resolve(&self, claim: &Claim) -> Result<Arc<DatumState>, &'static str> {
        self.program.resolve(claim)
    }

    fn accept(&self, task: Task) {
        self.body.borrow_mut().push(Submission::Task(task));
    }

    fn submitted(&self) -> u64 {
        self.body.borrow().len() as u64
    }

    fn temporary_id(&self, ahead: usize) -> DatumId {
        let recorded = Digest::default().with_text("loop").with(self.step);
        DatumId::temporary(recorded.with(self.body.borrow().len() as u64).with(ahead as u64))
    }

    fn release(&self, temporary: Arc<DatumState>) {
        self.body.borrow_mut().push(Submission::Release(temporary));
    }
}

impl Runtime {
    /// Records what `body` submits to the scope that it is given, and runs none of it.
    ///
    /// Plain arguments keep their recorded values. What changes from round to round belongs in data, such as an object.
    ///
    /// # Panics
    /// If `body` uses the runtime itself, or [`spawn`](Scope::spawn)s a closure, which can run only once.
    #[track_caller]
    pub fn record_loop(&self, body: impl FnOnce(&Scope)) -> Loop<'_> {
        // If the job has ended, the next call that can return the error does.
        _ = self.program.step("record", |digest| digest);
        let step = self.program.steps.get();
        let recorder = Rc::new(Recorder { program: self.program.clone(), step, body: RefCell::default() });
        body(&Scope { sink: recorder.clone() });
        assert!(
            self.program.steps.get() == step,
            "a recorded body may only submit to the scope that it is given: it cannot make, drop, fetch or wait"
        );
        let moves = self.program.balancing.moves.clone();
        let recorded = Loop { runtime: self, body: recorder.body.take(), lag: 0, moves };
        assert!(
            recorded.tasks().filter_map(Task::job).all(|job| job.can_repeat()),
            "a closure given to `spawn` runs only once, so it cannot be recorded: use a kind, or `for_each`"
        );
        recorded
    }
}

impl Loop<'_> {
    /// Lets [`repeat_until`](Self::repeat_until) test a round's value only after it has submitted this many more rounds.
    ///
    /// Ranks then need not wait for each other at each test. The loop runs exactly that many rounds longer.
    pub fn lag(self, rounds: usize) -> Self {
        Self { lag: rounds, ..self }
    }

    /// Submits the body `rounds` times. It returns once the last few rounds are submitted, and waits for no result.
    ///
    /// # Panics
    /// If data that the body uses is gone.
    #[track_caller]
    pub fn repeat(&self, rounds: usize) {
        let mut run = Run::new(self, rounds, None);
        // If the job has ended, the next call that can return the error does.
        _ = (0..rounds).try_for_each(|_| run.enter_round().map(drop));
    }

    /// Submits the body until `stop` accepts the value that a round leaves in `object`, or `most_rounds` times.
    ///
    /// Returns the number of rounds submitted, or `None` if `stop` accepted no value. Every rank sees the same values, and
    /// must give the same answers. A test waits only for the tasks that lead to its value. If one of them has failed, the
    /// result is that of [`Runtime::wait`].
    ///
    /// `stop` may use the runtime. What it does comes after the rounds submitted so far, and the rounds that follow are
    /// planned one by one, which costs as much as submitting them.
    ///
    /// # Panics
    /// If data that the body uses is gone.
    #[track_caller]
    pub fn repeat_until<D: Fetch>(
        &self,
        object: impl IntoArgs<In<D>>,
        most_rounds: usize,
        mut stop: impl FnMut(&D::Owned) -> bool,
    ) -> Result<Option<usize>> {
        const { assert!(!D::IS_ARRAY, "a loop is stopped by the value of an `Object`") };
        let (program, watched) = (&*self.runtime.program, self.runtime.access(object.into_args().claim(Form::Plain)));
        let (owner, region) = (watched.datum.first_owner(&watched.region), watched.region);
        let _pinned = program.pin_owners(watched.datum.id);
        let mut run = Run::new(self, most_rounds, (owner == self.runtime.rank()).then_some(watched));
        run.may_stop = true;
        let mut untested = VecDeque::new();
        loop {
            while run.rounds < most_rounds && untested.len() <= self.lag {
                untested.push_back(run.enter_round()?);
            }
            let Some(watch) = untested.pop_front() else { return Ok(None) };
            let mut turn = program.step("stop test", |digest| digest)?;
            watch.iter().try_for_each(|(node, _)| turn.top.block(&Until::Finished(node.clone())))?;
            let packed = turn.broadcast(owner, || watch.map(|(_, snapshot)| snapshot.take()).unwrap_or_default())?;
            drop(turn);
            let mut value = D::blank(&[1, 1]);
            if !packed.is_empty() {
                D::fill(&mut value, region, &packed)?;
            } else if program.engine.settings.has_data {
                drop(run);
                return Err(self.runtime.wait().err().unwrap_or_else(|| Error::new("the loop's value is lost")));
            }
            program.paused_replay.set(run.replay.take());
            let is_over = stop(&value);
            run.replay = program.paused_replay.take();
            if is_over {
                return Ok(Some(run.rounds));
            }
        }
    }

    fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.body
            .iter()
            .filter_map(|submission| if let Submission::Task(task) = submission { Some(task) } else { None })
    }
}

/// One run of a loop. It plans rounds until all ranks find that the plan repeats, and then replays.
struct Run<'a> {
    program: &'a Program,
    recorded: &'a Loop<'a>,
    /// The object to take a snapshot of after each round, if this rank owns it.
    watched: Option<Access>,
    rounds: usize,
    most_rounds: usize,
    /// Whether it tests a value.
    may_stop: bool,
    replay: Option<Box<Replay>>,
    /// The rounds before blocks last moved.
    settled: usize,
    /// Present if it uses movable data.
    watch: Option<Watch>,
}

impl<'a> Run<'a> {
    #[track_caller]
    fn new(recorded: &'a Loop, most_rounds: usize, watched: Option<Access>) -> Self {
        let program = &*recorded.runtime.program;
        let is_stale =
            |access: &&Access| !access.datum.id.is_temporary() && !program.data.borrow().contains_key(&access.datum.id);
        if let Some(access) = recorded.tasks().flat_map(|task| &task.accesses).find(is_stale) {
            panic!("the loop uses {access:?}, which is stale: its datum is gone");
        }
        if let Err(error) = program.step("repeat", |digest| digest.with(most_rounds as u64).with(recorded.lag as u64)) {
            assert!(program.engine.fatal().is_some(), "{error}");
        }
        let watch = recorded.tasks().flat_map(Task::parts).any(|part| part.datum.movable().is_some()).then(Watch::new);
        Self { program, recorded, watched, rounds: 0, most_rounds, may_stop: false, replay: None, settled: 0, watch }
    }

    /// Returns the task that takes this round's snapshot, if this rank has one.
    fn enter_round(&mut self) -> Result<Option<(Arc<Node>, Arc<Snapshot>)>> {
        if let Some(watch) = &mut self.watch {
            watch.look(self.program, [self.rounds, self.most_rounds - self.rounds], |turn| {
                self.replay.take().into_iter().for_each(|replay| replay.end(turn));
                self.settled = self.rounds;
            })?;
        }
        self.rounds += 1;
        let snapshot = self.watched.as_ref().map(|_| Arc::new(Snapshot::default()));
        let work = snapshot.clone().map(|snapshot| Work::Job(snapshot));
        let node = match &mut self.replay {
            Some(replay) => {
                replay.enter_round(self.program, &mut self.program.step("round", |digest| digest)?, work)?
            }
            None => self.plan_round(work)?,
        };
        Ok(node.zip(snapshot))
    }

    fn plan_round(&mut self, snapshot: Option<Work>) -> Result<Option<Arc<Node>>> {
        let (program, first_step) = (self.program, self.program.steps.get());
        if self.recorded.moves.replace(program.balancing.moves.get()) != program.balancing.moves.get() {
            self.recorded.tasks().for_each(Task::move_partials);
        }
        let mark = {
            let Turn { planner, mut top } = program.step("round", |digest| digest)?;
            (self.rounds - self.settled <= MOST_ATTEMPTS && self.rounds + 1 < self.most_rounds).then(|| {
                top.start_capture();
                planner.mark()
            })
        };
        for submission in &self.recorded.body {
            match submission {
                Submission::Task(task) => program.accept(task.clone()),
                Submission::Release(temporary) => program.release(temporary.clone()),
            }
        }
        let mut turn = program.step("end of a round", |digest| digest)?;
        let capture = turn.top.end_capture();
        let mut last =
            snapshot.zip(self.watched.clone()).map(|(work, access)| Task::new(work, [access].into_iter().collect()));
        if let Some(task) = &mut last {
            program.check_parts(task);
            task.place.index = program.place_index();
        }
        let node = last.clone().map(|task| turn.top.enter_node(task));
        if let (Some(mark), Some(capture)) = (mark, capture) {
            // A log names the shared level above each task, and so needs every round planned.
            let is_usable = !capture.is_void && !program.engine.trace(|tracer| tracer.keeps_log());
            let stride = turn.planner.stride_since(mark).filter(|_| is_usable);
            if turn.all_reduce(stride.is_some(), |a, b| a && b)? {
                let submissions = program.steps.get() - first_step;
                let tuning =
                    Tuning::new(&program.engine.settings, (self.most_rounds - self.rounds) as u64, self.may_stop);
                self.replay = stride.map(|it| Box::new(Replay::new(program, capture, last, (submissions, it), tuning)));
            }
        }
        Ok(node)
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        if let Some(replay) = self.replay.take() {
            replay.end(&mut self.program.turn().expect("a run outlives the turns of its rounds"));
        }
    }
}
