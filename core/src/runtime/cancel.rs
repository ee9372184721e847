//! Giving up the rest of a program's tasks.

use super::Runtime;
use crate::error::{Cancelled, Error};
use crate::exec::Engine;
use crate::task::Value;
use std::sync::{Arc, Weak};

/// Cancels a runtime's tasks, from any thread of any one rank: a kernel, say, or a handler of Ctrl-C.
#[derive(Clone)]
pub struct Canceller(Weak<Engine>);

impl Value for Canceller {}

impl Canceller {
    /// Has every rank skip the tasks that it has not begun, up to the next [`wait`](Runtime::wait).
    ///
    /// They fail with an error that [`is_cancelled`](Error::is_cancelled), and poison what they were to write. Kernels
    /// that are running go on to their end. If no task is left to skip, nothing fails.
    pub fn cancel(&self) {
        if let Some(engine) = self.0.upgrade() {
            engine.cut_off(&Error::typed(Cancelled));
        }
    }

    /// Cancels the tasks of this rank alone, but across waits: from a call with `true` until one with `false`.
    ///
    /// It is for a thread that cannot know how far the program is, and wants a whole solver to give up.
    #[doc(hidden)]
    pub fn hold(&self, is_held: bool) {
        if let Some(engine) = self.0.upgrade() {
            engine.hold_cancelled(is_held);
        }
    }
}

impl Runtime {
    /// A handle that cancels this runtime's tasks. It can be sent to other threads, and be an argument of a task.
    pub fn canceller(&self) -> Canceller {
        Canceller(Arc::downgrade(&self.program.engine))
    }
}
