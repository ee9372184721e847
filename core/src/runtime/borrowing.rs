//! Tasks that borrow from the stack of the program.
#![allow(unsafe_code)]

use super::Runtime;
use crate::error::{Failure, Result};
use crate::task::{Args, Cpu, Dividable};
use parking_lot::{Mutex, RwLock};
use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

/// What [`Runtime::scope`] gives its body: the runtime, with closures that may borrow whatever outlives `'env`.
pub struct BorrowingScope<'env> {
    runtime: &'env Runtime,
    /// All those that a task may still hold.
    slots: RefCell<Vec<Arc<dyn Revoke>>>,
    endings: RefCell<Vec<Ending<'env>>>,
    /// A shorter `'env` would let a task borrow from the body.
    invariant: PhantomData<&'env mut &'env ()>,
}

type Ending<'env> = Box<dyn FnOnce() -> Result<()> + 'env>;

type Kernel<'env, A> = dyn for<'a> Fn(&Cpu<'a, A>, <A as Args>::View<'a>) -> Result<(), Failure> + Send + Sync + 'env;

/// A task holds the lock while it calls the kernel, and finds none once the scope has ended.
type Slot<'env, A> = RwLock<Option<Box<Kernel<'env, A>>>>;

trait Revoke {
    /// Waits for the calls in progress, and drops the kernel.
    fn revoke(&self);
}

impl<T> Revoke for RwLock<Option<T>> {
    fn revoke(&self) {
        drop(self.write().take());
    }
}

impl Runtime {
    /// Calls `body`, whose tasks may borrow local variables, and then [`wait`](Self::wait)s.
    ///
    /// The runtime cannot see what a closure borrows. Among ranks, each task runs on one, and uses that rank's variables.
    ///
    /// ```
    /// let (rt, mut squares) = (froth_core::Runtime::new()?, vec![0; 100]);
    /// rt.scope(|s| {
    ///     for (at, square) in squares.iter_mut().enumerate() {
    ///         s.spawn((), move |_, ()| Ok(*square = at * at));
    ///     }
    /// })?;
    /// assert_eq!(squares[9], 81);
    /// # Ok::<(), froth_core::Error>(())
    /// ```
    pub fn scope<'env, T>(&'env self, body: impl FnOnce(&BorrowingScope<'env>) -> T) -> Result<T> {
        let (slots, endings, invariant) = Default::default();
        let scope = BorrowingScope { runtime: self, slots, endings, invariant };
        let result = body(&scope);
        self.wait()?;
        scope.endings.take().into_iter().try_for_each(|ending| ending()).map(|()| result)
    }
}

impl<'env> BorrowingScope<'env> {
    /// As [`Scope::spawn`](crate::Scope::spawn).
    #[track_caller]
    pub fn spawn<A: Args, F>(&self, args: A, kernel: F)
    where
        F: for<'a> FnOnce(&Cpu<'a, A>, A::View<'a>) -> Result<(), Failure> + Send + 'env,
    {
        let kernel = Mutex::new(Some(kernel));
        let slot =
            self.lend::<A>(Box::new(move |cx, views| kernel.lock().take().expect("a task runs once")(cx, views)));
        self.runtime.spawn(args, move |cx, views| call(&slot, cx, views));
    }

    /// As [`Scope::for_each`](crate::Scope::for_each).
    #[track_caller]
    pub fn for_each<A: Dividable, F>(&self, args: A, kernel: F)
    where
        F: for<'a> Fn(&Cpu<'a, A>, A::View<'a>) -> Result<(), Failure> + Send + Sync + 'env,
    {
        let slot = self.lend::<A>(Box::new(kernel));
        self.runtime.for_each(args, move |cx, views| call(&slot, cx, views));
    }

    /// Has `ending` called after the scope's tasks, unless one fails.
    #[doc(hidden)]
    pub fn at_end(&self, ending: impl FnOnce() -> Result<()> + 'env) {
        self.endings.borrow_mut().push(Box::new(ending));
    }

    fn lend<A: Args>(&self, kernel: Box<Kernel<'env, A>>) -> Arc<Slot<'static, A>> {
        self.forget_unused_slots();
        // SAFETY: only the lifetime changes. The scope, which its body cannot move or forget, empties the slot when it is
        // dropped, within `'env`. That waits for the calls in progress, and does so even if the job has ended or the body
        // has panicked, when tasks may be left in the graph.
        let kernel = unsafe { std::mem::transmute::<Box<Kernel<'env, A>>, Box<Kernel<'static, A>>>(kernel) };
        let slot = Arc::new(RwLock::new(Some(kernel)));
        self.slots.borrow_mut().push(slot.clone());
        slot
    }

    /// Keeps the list from growing with the length of the program. It looks only when the list is full.
    fn forget_unused_slots(&self) {
        let mut slots = self.slots.borrow_mut();
        if slots.len() == slots.capacity() {
            slots.retain(|slot| Arc::strong_count(slot) > 1);
            let kept = slots.len();
            slots.reserve(kept);
        }
    }
}

fn call<'a, A: Args>(slot: &Slot<A>, cx: &Cpu<'a, A>, views: A::View<'a>) -> Result<(), Failure> {
    slot.read().as_ref().ok_or_else(|| Failure::new("the scope that it borrows from has ended"))?(cx, views)
}

impl Drop for BorrowingScope<'_> {
    fn drop(&mut self) {
        // A closure whose own drop panics must not keep the others alive.
        for slot in self.slots.take() {
            _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| slot.revoke()));
        }
    }
}

impl Deref for BorrowingScope<'_> {
    type Target = Runtime;

    fn deref(&self) -> &Runtime {
        self.runtime
    }
}

#[test]
fn a_long_scope_keeps_only_the_slots_of_recent_tasks() {
    let rt = Runtime::builder().workers(1).mpi(false).window(16).build().unwrap();
    let slots = rt.scope(|s| {
        (0..5000).for_each(|_| s.spawn((), |_, ()| Ok(())));
        s.slots.borrow().len()
    });
    assert!(slots.as_ref().is_ok_and(|&slots| slots < 1000), "{slots:?}");
}
