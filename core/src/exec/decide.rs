//! A worker's step: take an item, put it to the policy, and split it or hand it over to be run.

use super::counters::Count;
use super::exclusion::commutes;
use super::queues::{Item, Stage};
use super::{Engine, Running, Worker};
use crate::error::{Error, Failure, guarded};
use crate::graph::Node;
use crate::policy::{Decision, Offer};
use crate::task::{MAX_DEPTH, Task, unroll};
use crate::trace::Tracer;
use rand::Rng;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// What one step of a worker came to.
pub(crate) enum Step {
    /// There is nothing to do.
    Idle,
    /// It dealt with an item, and added this many tasks to the graph.
    Unrolled(usize),
    /// It has a task to [`execute`](Engine::execute) and then [`complete`](Engine::complete).
    Run(Running),
}

impl Engine {
    #[inline]
    pub fn step(&self, worker: &mut Worker) -> Step {
        if self.fatal().is_some() {
            return Step::Idle;
        }
        let thorough = self.is_thorough(worker);
        let item = worker.next.take().or_else(|| match &mut worker.scramble {
            Some(random) => self.queues.pop_any(|count| random.random_range(0..count)),
            None => self.queues.pop(worker.lane, thorough),
        });
        let Some(Item { node, stage, .. }) = item else {
            let deferred = if self.deferred.is_empty() { None } else { self.deferred.steal().success() };
            return deferred.map_or(Step::Idle, |node| self.decide(worker, node, false));
        };
        worker.was_heavy = node.task.is_heavy();
        match stage {
            Stage::Early => self.offer_early(worker, node),
            Stage::Ready if node.task.can.split => self.decide(worker, node, true),
            Stage::Ready => self.begin(worker, node, false),
            Stage::Run { inline } => self.begin(worker, node, inline),
        }
    }

    /// The policy's decision, made possible: never `Whole` if the task cannot run whole, nor `Later` if it may not wait.
    pub(super) fn consult(&self, task: &Task, ready: bool, may_wait: bool) -> Result<Decision, Error> {
        let decision = guarded(|| Ok(self.policy.decide(&Offer { task, ready, may_wait, load: self })))
            .map_err(|failure| task.error(Failure::new(format!("the split policy {failure}")), self.settings.rank))?;
        Ok(match decision {
            Decision::Later if may_wait => Decision::Later,
            Decision::Whole | Decision::Later if task.can.cpu && task.is_viewable() => Decision::Whole,
            Decision::Inline => Decision::Inline,
            _ => Decision::Split,
        })
    }

    fn offer_early(&self, worker: &mut Worker, node: Arc<Node>) -> Step {
        let may_split = node.is_claimable() && node.task.peeked().next().is_none();
        if !may_split
            || self.consult(&node.task, false, true).is_ok_and(|decision| decision != Decision::Split)
            || !node.claim()
        {
            return Step::Unrolled(0);
        }
        let began = self.trace(Tracer::now);
        match self.children(&node.task) {
            Ok(Some(children)) => self.split(worker, &node, children, began),
            unsplit => {
                worker.cascade.unclaim(node, unsplit.err());
                self.dispatch(worker, true);
                Step::Unrolled(0)
            }
        }
    }

    fn decide(&self, worker: &mut Worker, node: Arc<Node>, may_wait: bool) -> Step {
        let decision = match node.failed_split() {
            Some(Some(error)) => Err(error),
            Some(None) => Ok(Decision::Whole),
            None => self.consult(&node.task, true, may_wait),
        };
        let began = self.trace(Tracer::now);
        let children = match decision {
            Ok(Decision::Whole) => Ok(None),
            Ok(Decision::Inline) => return self.begin(worker, node, true),
            Ok(Decision::Later) => {
                self.deferred.push(node);
                self.sleep.wake(1);
                return Step::Unrolled(0);
            }
            Ok(Decision::Split) => self.children(&node.task),
            Err(error) => Err(error),
        };
        match children {
            Ok(Some(children)) => self.split(worker, &node, children, began),
            Ok(None) => self.begin(worker, node, false),
            Err(error) => {
                self.fail(&node.task, &error);
                self.complete(worker, Running { node, inline: false });
                Step::Unrolled(0)
            }
        }
    }

    /// Runs the split body of a task that is ready or peeks at nothing. `None` if it declines.
    #[allow(unsafe_code)]
    pub(super) fn children(&self, task: &Task) -> Result<Option<Vec<Task>>, Error> {
        let poisoned = Error::earliest(task.peeked().filter_map(|access| access.datum.poison.cause(&access.region)));
        if let Some(error) = poisoned.or_else(|| self.runaway_above(task)) {
            return Err(error);
        }
        // SAFETY: a task that peeks is ready, and later writers wait for it.
        let unrolled = unsafe { unroll(task) }.map_err(|failure| task.error(failure, self.settings.rank));
        if let Err(error) = &unrolled
            && usize::from(task.depth) >= MAX_DEPTH
        {
            self.failures.lock().runaways.push((task.place.root(), error.clone()));
            self.has_runaways.store(true, Relaxed);
        }
        Ok(unrolled?.map(|unrolled| unrolled.with_frees()))
    }

    fn runaway_above(&self, task: &Task) -> Option<Error> {
        let root = self.has_runaways.load(Relaxed).then(|| task.place.root())?;
        self.failures.lock().runaways.iter().find(|(runaway, _)| *runaway == root).map(|(_, error)| error.clone())
    }

    fn split(&self, worker: &mut Worker, bubble: &Arc<Node>, mut children: Vec<Task>, began: u64) -> Step {
        self.trace(|tracer| tracer.split(worker.lane, &bubble.task, &mut children, began));
        let count = children.len();
        self.count_entered(worker, &children);
        self.counters.add(worker.lane, Count::CostEntered, bubble.task.cost.wrapping_neg());
        self.counters.add(worker.lane, Count::Splits, 1);
        self.sample_live();
        worker.cascade.split(bubble, children);
        self.dispatch(worker, true);
        Step::Unrolled(count)
    }

    /// Gets a task what it needs to run on this core, or leaves it to come back as [`Stage::Run`].
    #[inline]
    fn begin(&self, worker: &mut Worker, mut node: Arc<Node>, inline: bool) -> Step {
        if commutes(&node.task) {
            let Some(item) = self.exclusion.lock().acquire(Item::new(node, Stage::Run { inline })) else {
                return Step::Unrolled(0);
            };
            node = item.node;
        }
        worker.cascade.start(&node);
        if !worker.cascade.offers.is_empty() {
            self.dispatch(worker, false);
        }
        Step::Run(Running { node, inline })
    }
}
