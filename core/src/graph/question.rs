//! Questions about boxes, and the shared answers that stand between levels.

use super::Node;
use super::node::GUARD;
use crate::data::DatumId;
use crate::region::Region;
use crate::sync::{AtomicU32, Mutex};
use smallvec::SmallVec;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Need {
    /// The box holds the value that it has after the task.
    Written,
    /// The task is done with the box and, if it writes it, so is all that it had to follow.
    Free,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Question {
    pub need: Need,
    pub datum: DatumId,
    pub region: Region,
}

/// The end of a bubble that a question is put to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Side {
    /// From a child to what came before the bubble. The answer is a `partition`.
    Entry,
    /// From a later task to the children. The answer is an `unpartition`.
    Exit,
}

/// Who waits for an answer.
#[derive(Clone)]
pub(super) enum Asker {
    Task(Arc<Node>),
    Answer(Arc<Answer>),
}

/// A pseudo-task that joins the questions that one question was refined into. It never passes through a queue.
pub(super) struct Answer {
    pub unanswered: AtomicU32,
    /// `None` once it is given.
    pub waiters: Mutex<Option<SmallVec<[Asker; 2]>>>,
}

impl Answer {
    pub fn awaited_by(asker: Asker) -> Arc<Self> {
        Arc::new(Self { unanswered: AtomicU32::new(GUARD), waiters: Mutex::new(Some(SmallVec::from_iter([asker]))) })
    }

    /// Returns whether the asker has to wait.
    pub fn subscribe(&self, asker: Asker) -> bool {
        self.waiters.lock().as_mut().map(|waiters| waiters.push(asker)).is_some()
    }
}

/// An unanswered edge of a bubble.
#[derive(Clone)]
pub(super) struct Predecessor {
    /// `None` for the entry of the bubble's parent.
    pub task: Option<Arc<Node>>,
    pub datum: DatumId,
    pub region: Region,
    pub writes: bool,
}
