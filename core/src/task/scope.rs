//! Where tasks are submitted: the top level of a program, or a split body.

use super::grants::first_overlap;
use super::job::{ClosureJob, Job, KindJob};
use super::mode::Mode;
use super::reduce::{self, Reductions};
use super::{Access, Args, Claim, Cpu, Datum, Form, In, IntoArgs, Kind, Part, Task, Work};
use crate::data::{DatumId, DatumState};
use crate::error::Failure;
use parking_lot::Mutex;
use smallvec::SmallVec;
use std::rc::Rc;
use std::sync::Arc;

/// What takes a scope's submissions.
pub(crate) trait Sink {
    /// The datum of a part that this scope may use, or why it may not.
    fn resolve(&self, claim: &Claim) -> Result<Arc<DatumState>, &'static str>;

    #[track_caller]
    fn accept(&self, task: Task);

    /// Takes the hint that no rank needs its copy of a part after the tasks accepted so far.
    fn drop_copies(&self, _: Access) {}

    /// A count that every submission raises.
    fn submitted(&self) -> u64;

    /// A name for a temporary, when `ahead` others have been named and not released.
    fn temporary_id(&self, ahead: usize) -> DatumId;

    /// Frees a temporary after the tasks accepted so far.
    fn release(&self, temporary: Arc<DatumState>);
}

/// A list of tasks in program order. A [`Runtime`](crate::Runtime) and a [`Split`](crate::Split) both dereference to one,
/// so the same function can submit at any depth.
///
/// # Panics
/// Submitting panics if two parts of the task overlap and one is written, if a part is stale, from another runtime or
/// outside the parent's arguments, or if the task can neither run nor split.
pub struct Scope {
    pub(crate) sink: Rc<dyn Sink>,
}

impl Scope {
    /// Submits a task.
    #[track_caller]
    pub fn submit<A: Args>(&self, kind: &'static Kind<A>, args: impl IntoArgs<A>) {
        self.task(kind, args).submit();
    }

    /// Prepares a task, to be given options and then submitted.
    #[track_caller]
    #[inline(always)]
    pub fn task<A: Args>(&self, kind: &'static Kind<A>, args: impl IntoArgs<A>) -> TaskBuilder<'_> {
        let args = args.into_args();
        if let Some(lending) = &kind.lending {
            lending.register(kind);
        }
        let mut builder = TaskBuilder::new(self);
        builder.declare(kind.name, &args);
        builder.assign(Arc::new(KindJob { kind, args }));
        builder
    }

    /// Submits a one-off task that runs `kernel` on a core.
    #[track_caller]
    pub fn spawn<A: Args, F>(&self, args: A, kernel: F)
    where
        F: for<'a> FnOnce(&Cpu<'a, A>, A::View<'a>) -> Result<(), Failure> + Send + 'static,
    {
        let mut builder = TaskBuilder::new(self);
        builder.declare("closure", &args);
        builder.assign(Arc::new(ClosureJob { args, closure: Mutex::new(Some(kernel)) }));
        builder.submit();
    }

    /// Lets the ranks free their copies of the blocks that `part` touches, once the tasks submitted so far are done with them.
    ///
    /// It saves memory, and changes no result: a later task that reads such a block gets it again. It counts at the top
    /// level, and in a bubble that the ranks split together, but not in the body of a recorded loop.
    #[track_caller]
    pub fn drop_copies<D: Datum>(&self, part: impl IntoArgs<In<D>>) {
        let Claim { datum, region, mode, form, .. } = part.into_args().claim(Form::Pieces);
        match self.sink.resolve(&Claim { datum, region, mode, form, reduction: None }) {
            Ok(datum) => self.sink.drop_copies(Access { datum, region, mode, form }),
            Err(reason) => panic!("{datum:?}{region:?} {reason}"),
        }
    }

    /// The rank that would run a task with these arguments, if it is submitted at the top level.
    #[doc(hidden)]
    #[track_caller]
    pub fn runner_of(&self, args: &impl Args) -> usize {
        let mut builder = TaskBuilder::new(self);
        builder.declare("closure", args);
        reduce::runner(&builder.task, &builder.reductions).unwrap_or(0)
    }

    /// The memory that the owners of a datum have together, if they have disks for what does not fit.
    #[doc(hidden)]
    pub fn memory_for<D, M: Mode>(&self, part: Part<D, M>) -> Option<u64> {
        self.sink.resolve(&part.claim(Form::Pieces)).ok()?.memory_of_owners
    }

    /// Groups `parts` by the owner of their first element, as lists of indices in order of first appearance.
    ///
    /// The groups change with the ranks, so code that uses them answers for its own reproducibility.
    #[track_caller]
    pub fn group_by_owner<D, M: Mode>(&self, parts: impl IntoIterator<Item = Part<D, M>>) -> Vec<Vec<usize>> {
        let mut groups: Vec<(usize, Vec<usize>)> = Vec::new();
        for (index, part) in parts.into_iter().enumerate() {
            let owner = self.owner_of(&part.claim(Form::Pieces));
            match groups.iter_mut().find(|(rank, _)| *rank == owner) {
                Some((_, group)) => group.push(index),
                None => groups.push((owner, vec![index])),
            }
        }
        groups.into_iter().map(|(_, group)| group).collect()
    }

    #[track_caller]
    pub(super) fn owner_of(&self, claim: &Claim) -> usize {
        assert!(!claim.region.is_empty(), "an empty part has no owner");
        match self.sink.resolve(claim) {
            Ok(datum) => datum.first_owner(&claim.region),
            Err(reason) => panic!("{:?}{:?} {reason}", claim.datum, claim.region),
        }
    }
}

#[track_caller]
fn check(task: &Task) {
    let (can, accesses) = (task.can, &task.accesses[..]);
    assert!(can.cpu || can.cuda || can.split, "task {} can neither run nor split: its kind has no code", task.name());
    if let Some([first, second]) = first_overlap(accesses) {
        let (name, a, b) = (task.name(), &accesses[first], &accesses[second]);
        panic!("parts {} and {} of task {name} overlap, and one is written: {a:?} and {b:?}", first + 1, second + 1);
    }
    for access in accesses {
        assert!(
            can.split || access.is_viewable(),
            "task {} can neither run nor split: {access:?} spans blocks; give its kind a split body, or pass `Pieces`",
            task.name()
        );
    }
}

/// A task that is about to be submitted.
#[must_use = "a task does nothing until it is submitted"]
pub struct TaskBuilder<'a> {
    scope: &'a Scope,
    task: Task,
    reductions: Reductions,
}

impl<'a> TaskBuilder<'a> {
    /// A task is large, so it is filled in where it lies.
    #[inline(always)]
    fn new(scope: &'a Scope) -> Self {
        Self { scope, task: Task::new(Work::Hold, SmallVec::new()), reductions: Vec::new() }
    }

    #[track_caller]
    #[inline(always)]
    fn declare(&mut self, name: &str, args: &impl Args) {
        let (accesses, mut refused) = (&mut self.task.accesses, None);
        args.declare(&mut |claim| match self.scope.sink.resolve(&claim) {
            Ok(datum) => {
                if let Some(reduction) = claim.reduction {
                    self.reductions.push((accesses.len(), reduction));
                }
                accesses.push(Access { datum, region: claim.region, mode: claim.mode, form: claim.form });
            }
            Err(reason) => _ = refused.get_or_insert((accesses.len() + 1, claim, reason)),
        });
        if let Some((number, Claim { datum, region, .. }, reason)) = refused {
            panic!("part {number} of task {name}, {datum:?}{region:?}, {reason}");
        }
    }

    #[track_caller]
    #[inline(always)]
    fn assign(&mut self, job: Arc<dyn Job>) {
        self.task.assign(Work::Job(job));
        check(&self.task);
    }

    /// Adds to the priority that the task inherits from its parent. Ready tasks run highest first, then in program order.
    pub fn priority(mut self, priority: i16) -> Self {
        self.task.priority = priority;
        self
    }

    /// Runs the task on the rank where `part`, one of its arguments, begins. The default is its first written part.
    #[track_caller]
    pub fn on<D, M: Mode>(mut self, part: Part<D, M>) -> Self {
        let Claim { datum, region, .. } = part.claim(Form::Plain);
        let at = self.task.accesses.iter().position(|access| access.datum.id == datum && access.region == region);
        self.task.runs_on = Some(at.expect("a task can only run on one of its own parts") as u32);
        self
    }

    /// Submits the task.
    #[inline(always)]
    #[track_caller]
    pub fn submit(self) {
        if self.reductions.is_empty() {
            self.scope.sink.accept(self.task);
        } else {
            reduce::submit(&*self.scope.sink, self.task, self.reductions);
        }
    }
}
