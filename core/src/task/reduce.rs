//! Reductions, which are rewritten as they are submitted and so need nothing of the graph or the planner.
//!
//! A task that reduces into a part gets a private temporary in its place, on the rank that runs the task. A `combine`
//! task then adds the temporary to the part, in program order. The children of a bubble reduce into the bubble's
//! temporary in the same way, so partial results follow the tree of splits, across ranks too.
#![allow(unsafe_code)]

use super::job::{Abilities, Job};
use super::mode::{Grants, ReadWrite, Use};
use super::{
    Access, Args, ArgumentType, Claim, Datum, Form, InOut, IntoArgs, Locals, Part, Sink, Site, Sites, Task, Work,
};
use crate::data::{Cuts, DatumState, Grid, Owners, Store};
use crate::error::Failure;
use crate::region::Region;
use smallvec::SmallVec;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Range, RangeBounds};
use std::sync::Arc;

/// An associative way to combine values of type `T`. It need not be commutative: operands keep their program order.
pub trait Operator<T>: 'static {
    /// The value that changes nothing.
    fn identity() -> T;

    /// Appends `partial` to `total`.
    fn combine(total: &mut T, partial: &T);
}

/// A type of data that tasks can reduce into with the operator `O`.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "tasks cannot reduce into `{Self}` with `{O}`",
    note = "the datum must be an `Object<T>`, a `Matrix<T>` or a `Tensor<T>`, and the operator must implement `Operator<T>`"
)]
pub trait Reducible<O>: Datum {
    /// The memory of a partial result, and whether it holds the identity both when new and when freed.
    fn partial(grid: &Grid) -> (Store, bool);

    fn set_identity(partial: Self::Mut<'_>);

    fn combine(total: Self::Mut<'_>, partial: Self::Ref<'_>);
}

/// A part that a task contributes to, through the [`Operator`] `O`.
///
/// The kernel gets a private value that starts as the identity, and accumulates into it. Such tasks run at the same time,
/// each where its other arguments live, and their values join the part in program order: the result depends on the
/// splits alone. A split body may pass the argument on, or a box of it, to be reduced into.
pub struct Reduce<D, O>(pub(super) InOut<D>, PhantomData<fn() -> O>);

impl<D, M: Grants<ReadWrite>> Part<D, M> {
    /// The same box, to be reduced into with `operator`.
    pub fn reduce<O>(self, _operator: O) -> Reduce<D, O> {
        self.into_args()
    }
}

impl<D, O> Reduce<D, O> {
    #[doc(hidden)]
    pub fn total(&self) -> InOut<D> {
        self.0
    }

    /// The rows of the datum that it covers.
    pub fn rows(&self) -> Range<usize> {
        self.0.rows()
    }

    /// The columns of the datum that it covers.
    pub fn cols(&self) -> Range<usize> {
        self.0.cols()
    }

    /// Some of its rows and columns, counted from its corner.
    #[track_caller]
    pub fn submatrix(self, rows: impl RangeBounds<usize>, cols: impl RangeBounds<usize>) -> Self {
        self.0.submatrix(rows, cols).into_args()
    }
}

impl<D, O> Copy for Reduce<D, O> {}

impl<D, O> Clone for Reduce<D, O> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<D, O> fmt::Debug for Reduce<D, O> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Reduce").field(&self.0).finish()
    }
}

// SAFETY: one part, one site, read and written.
unsafe impl<D: Reducible<O>, O: 'static> Args for Reduce<D, O> {
    type View<'a> = D::Mut<'a>;
    type Device<'a> = D::DeviceMut<'a>;

    fn declare(&self, claim: &mut impl FnMut(Claim)) {
        claim(Claim { reduction: Some(&const { Reduction::of::<D, O>() }), ..self.0.claim(Form::Plain) });
    }

    unsafe fn view<'a>(&self, sites: &mut Sites<'a>) -> Self::View<'a> {
        // SAFETY: the caller's promise.
        unsafe { self.0.view(sites) }
    }

    unsafe fn device<'a>(&self, sites: &mut Sites<'a>) -> Self::Device<'a> {
        // SAFETY: the caller's promise.
        unsafe { self.0.device(sites) }
    }
}

impl<D, O> IntoArgs<Reduce<D, O>> for Reduce<D, O> {
    fn into_args(self) -> Self {
        self
    }
}

impl<D, M: Grants<ReadWrite>, O> IntoArgs<Reduce<D, O>> for Part<D, M> {
    fn into_args(self) -> Reduce<D, O> {
        Reduce(self.with_mode(), PhantomData)
    }
}

impl<D: Datum, O> IntoArgs<Reduce<D, O>> for &D {
    fn into_args(self) -> Reduce<D, O> {
        self.whole().into_args()
    }
}

/// A [`Reducible`] type and an operator, as a value.
#[derive(Debug)]
pub(crate) struct Reduction {
    partial: fn(&Grid) -> (Store, bool),
    set_identity: unsafe fn(Site),
    combine: unsafe fn(Site, Site),
}

impl Reduction {
    const fn of<D: Reducible<O>, O>() -> Self {
        Self {
            partial: D::partial,
            // SAFETY: only a task that writes the site calls it.
            set_identity: |partial| D::set_identity(unsafe { D::view_mut(partial) }),
            // SAFETY: only a task that writes the first site and reads the second calls it.
            combine: |total, partial| unsafe { D::combine(D::view_mut(total), D::view(partial)) },
        }
    }
}

/// The tasks around one that reduces.
enum Step {
    SetIdentity(&'static Reduction),
    Combine(&'static Reduction),
}

impl Job for Step {
    fn name(&self) -> &'static str {
        match self {
            Self::SetIdentity(_) => "identity",
            Self::Combine(_) => "combine",
        }
    }

    fn argument_type(&self) -> ArgumentType {
        ArgumentType::of::<Self>()
    }

    fn abilities(&self) -> Abilities {
        Abilities { cpu: true, ..Abilities::default() }
    }

    unsafe fn run_cpu(&self, mut sites: Sites, _: &Locals) -> Result<(), Failure> {
        // SAFETY: the caller's promise, for the parts that `submit` gives these tasks.
        unsafe {
            match self {
                Self::SetIdentity(reduction) => (reduction.set_identity)(sites.take()),
                Self::Combine(reduction) => (reduction.combine)(sites.take(), sites.take()),
            }
        }
        Ok(())
    }
}

/// The indices of the accesses that a task reduces into, in rising order, with their operators.
pub(super) type Reductions = Vec<(usize, &'static Reduction)>;

/// A task runs where its other parts say, and only without any where it reduces into.
pub(super) fn runner(task: &Task, reductions: &Reductions) -> Option<usize> {
    let is_other = |at: usize| reductions.binary_search_by_key(&at, |&(reduced, _)| reduced).is_err();
    let others = task.accesses.iter().enumerate().filter(|&(at, part)| is_other(at) && !part.region.is_empty());
    task.runner_among(others.map(|(_, part)| part)).or_else(|| task.runner())
}

/// Submits `task` on temporaries, and the tasks that combine them.
#[cold]
pub(super) fn submit(sink: &dyn Sink, mut task: Task, mut reductions: Reductions) {
    reductions.retain(|&(at, _)| !task.accesses[at].region.is_empty());
    let (runner, may_move) = (runner(&task, &reductions), task.parts().any(|part| part.datum.movable().is_some()));
    let priority = task.priority;
    let accept = |step, accesses: &[(&Arc<DatumState>, Region, Use)]| {
        let access = |&(datum, region, mode): &(&Arc<DatumState>, _, _)| Access {
            datum: datum.clone(),
            region,
            mode,
            form: Form::Plain,
        };
        let accesses: SmallVec<_> = accesses.iter().map(access).collect();
        sink.accept(Task { priority, ..Task::new(Work::Job(Arc::new(step)), accesses) });
    };
    let mut partials = Vec::new();
    for (ahead, &(at, reduction)) in reductions.iter().enumerate() {
        let Access { datum: total, region, .. } = task.accesses[at].clone();
        let grid = fitted(&total.grid, &region);
        let (store, holds_identity) = (reduction.partial)(&grid);
        let owners = Owners::Single(runner.unwrap_or(0));
        let owners = if may_move { owners.movable(&grid) } else { owners };
        let mut partial = DatumState::new(sink.temporary_id(ahead), grid, owners, store);
        partial.stands_for = Some(total.stands_for.as_ref().unwrap_or(&total).clone());
        let partial = Arc::new(partial);
        for (_, piece) in partial.grid.pieces(region).filter(|_| !holds_identity) {
            accept(Step::SetIdentity(reduction), &[(&partial, piece, Use::Write)]);
        }
        task.accesses[at].datum = partial.clone();
        partials.push((total, partial, region, reduction));
    }
    sink.accept(task);
    for (total, partial, region, reduction) in partials {
        for (_, piece) in partial.grid.pieces(region) {
            accept(Step::Combine(reduction), &[(&total, piece, Use::ReadWrite), (&partial, piece, Use::Read)]);
        }
        sink.release(partial);
    }
}

impl Task {
    /// Puts the partial results of a recorded task where its other parts have moved to. No task on them may be live.
    pub fn move_partials(&self) {
        if let Some(group) = self.job().and_then(Job::group) {
            return group.members.iter().for_each(Self::move_partials);
        }
        let Some(runner) = self.runner_among(self.parts().filter(|part| part.datum.stands_for.is_none())) else {
            return;
        };
        for part in self.written().filter(|part| part.datum.stands_for.is_some()) {
            if let Owners::Movable(movable) = &part.datum.owners {
                *movable.owners.write() = Owners::Single(runner);
            }
        }
    }
}

/// A grid in which `region` has the indices and the borders that it has in `grid`, and fills its blocks.
fn fitted(grid: &Grid, region: &Region) -> Grid {
    if *region == grid.whole() {
        return grid.clone();
    }
    let cuts = std::array::from_fn(|axis| {
        let range = region.range(axis);
        let mut borders = vec![0, range.start];
        borders.extend(grid.cuts(axis).pieces(range).map(|piece| piece.end));
        borders.dedup();
        Cuts::uneven(borders)
    });
    Grid::of(&grid.axes().shape(&Region { start: Default::default(), end: region.end }), cuts)
}
