//! The record of a submitted task. The same one serves the graph, the shared levels, the margin and inline runs.

use super::job::{Abilities, Job};
use super::label::Label;
use super::mode::Use;
use super::reduce::Reduction;
use crate::data::{DatumId, DatumState};
use crate::digest::Digest;
use crate::error::{Error, Failure, Origin};
use crate::region::Region;
use smallvec::{SmallVec, smallvec};
use std::fmt;
use std::sync::Arc;

/// How a part reaches the task's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Form {
    /// As one view: a dense part must lie in one block, or its task must split.
    Plain,
    /// As a view per block.
    Pieces,
    /// As `Pieces`, and it never forces a split or places the task, whatever owners it spans.
    Halo,
    /// As `Plain`, and the split body reads it too.
    Peek,
}

/// A part as an argument declares it.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub(crate) datum: DatumId,
    pub(crate) region: Region,
    pub(crate) mode: Use,
    pub(crate) form: Form,
    pub(crate) reduction: Option<&'static Reduction>,
}

/// A part of a recorded task. It keeps the datum alive.
#[derive(Clone)]
pub(crate) struct Access {
    pub datum: Arc<DatumState>,
    pub region: Region,
    pub mode: Use,
    pub form: Form,
}

impl Access {
    #[inline]
    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.datum.id == other.datum.id
            && (self.mode.writes() || other.mode.writes())
            && self.region.overlaps(&other.region)
    }

    /// The extents of all its axes.
    pub fn shape(&self) -> impl std::ops::Deref<Target = [usize]> {
        self.datum.grid.axes().shape(&self.region)
    }

    pub fn spans_blocks(&self) -> bool {
        self.form != Form::Halo && self.datum.grid.spans_blocks(&self.region)
    }

    /// Whether a kernel can be given this part.
    #[inline]
    pub fn is_viewable(&self) -> bool {
        self.form != Form::Plain || self.datum.dense().is_none() || !self.spans_blocks()
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}{:?}", self.datum.id, self.region)
    }
}

/// Where a task stands in the program: its index in its scope, and that of each bubble above it.
#[derive(Clone, Default)]
pub(crate) struct Place {
    pub parent: Option<Arc<Place>>,
    pub index: u64,
}

impl Place {
    /// The top bit of an index marks a borrowed task. The lender follows, and then the loan's number.
    const BORROWED: u64 = 1 << 63;
    const LOAN_BITS: u32 = 40;

    /// For the task of another rank, which stands outside this rank's program.
    pub fn borrowed(lender: usize, loan: u64) -> Self {
        Self {
            parent: None,
            index: Self::BORROWED | ((lender as u64) << Self::LOAN_BITS) | (loan % (1 << Self::LOAN_BITS)),
        }
    }

    /// The rank that has lent this task, or one above it.
    pub fn lender(&self) -> Option<usize> {
        self.root().checked_sub(Self::BORROWED).map(|rest| (rest >> Self::LOAN_BITS) as usize)
    }

    fn upwards(&self) -> impl Iterator<Item = u64> {
        std::iter::successors(Some(self), |place| place.parent.as_deref()).map(|place| place.index)
    }

    pub fn path(&self) -> Vec<u64> {
        let mut path: Vec<_> = self.upwards().collect();
        path.reverse();
        path
    }

    /// The index of the top-level submission.
    pub fn root(&self) -> u64 {
        self.upwards().last().unwrap_or(self.index)
    }

    /// The same place, under the top-level submission that comes so many later.
    pub fn shifted(&self, shift: u64) -> Self {
        match &self.parent {
            Some(parent) => Self { parent: Some(Arc::new(parent.shifted(shift))), index: self.index },
            None => Self { parent: None, index: self.index + shift },
        }
    }

    pub fn digest(&self) -> Digest {
        self.upwards().fold(Digest::default(), Digest::with)
    }
}

/// One end of a planned transfer.
#[derive(Clone, Debug)]
pub(crate) struct Message {
    pub peer: usize,
    /// Its position among the messages of this pair, in this direction.
    pub number: u64,
    /// Equal at both ends unless their programs differ.
    pub plan: Digest,
    /// A receive waits until this many bytes of the peer's copies have been freed, which keeps them within the budget.
    pub after_freed: u64,
    /// The receives that one task needs share it.
    pub group: u64,
}

#[derive(Clone)]
pub(crate) enum Work {
    Job(Arc<dyn Job>),
    /// Reads a piece, for another rank.
    Send(Arc<Message>),
    /// Writes a piece, from another rank.
    Receive(Arc<Message>),
    /// Frees whole blocks, and gives these bytes back to these peers' budgets.
    Free(Arc<[(usize, u64)]>),
    /// Does nothing, on no worker. Once it has finished, the program may use its parts on the host.
    Hold,
    /// Poisons its parts, in place of a shared level that could not be split.
    Spoil(Error),
}

#[derive(Clone)]
pub(crate) struct Task {
    pub work: Work,
    pub accesses: SmallVec<[Access; 4]>,
    pub place: Place,
    /// The index of the access whose owner runs the task, if the program chose one.
    pub runs_on: Option<u32>,
    pub priority: i16,
    /// The number of bubbles above it, shared levels included.
    pub depth: u16,
    pub can: Abilities,
    /// A bubble above it was given to the cores.
    pub stays_on_cores: bool,
    /// The kind's estimate of the work.
    pub cost: u64,
    /// Its place in the log of a traced run, from 1; or 0.
    pub traced: u32,
}

impl Task {
    #[inline(always)]
    pub fn new(work: Work, accesses: SmallVec<[Access; 4]>) -> Self {
        let mut task = Self {
            work: Work::Hold,
            accesses,
            place: Place::default(),
            runs_on: None,
            priority: 0,
            depth: 0,
            can: Abilities::default(),
            stays_on_cores: false,
            cost: 0,
            traced: 0,
        };
        task.assign(work);
        task
    }

    /// Sets its work, once it has its accesses.
    #[inline(always)]
    pub(super) fn assign(&mut self, work: Work) {
        if let Work::Job(job) = &work {
            let elements =
                || self.accesses.iter().map(|access| access.region.area() as u64).fold(0, u64::saturating_add);
            (self.can, self.cost) = (job.abilities(), job.cost().map_or_else(elements, |cost| cost as u64));
        }
        self.work = work;
    }

    /// A pseudo-task on one part.
    pub fn pseudo(work: Work, datum: &Arc<DatumState>, region: Region, mode: Use) -> Self {
        Self::new(work, smallvec![Access { datum: datum.clone(), region, mode, form: Form::Pieces }])
    }

    /// Frees `region` after its last user. It runs ahead of other work, to keep memory low.
    pub fn free(datum: &Arc<DatumState>, region: Region, refunds: Vec<(usize, u64)>) -> Self {
        Self { priority: i16::MAX, ..Self::pseudo(Work::Free(refunds.into()), datum, region, Use::Write) }
    }

    pub fn job(&self) -> Option<&dyn Job> {
        if let Work::Job(job) = &self.work { Some(&**job) } else { None }
    }

    pub fn name(&self) -> &'static str {
        match &self.work {
            Work::Job(job) => job.name(),
            Work::Send(_) => "send",
            Work::Receive(_) => "receive",
            Work::Free(_) => "free",
            Work::Hold => "fetch",
            Work::Spoil(_) => "skip",
        }
    }

    pub fn label(&self) -> Label {
        self.job().map_or_else(|| Label::named(self.name()), Job::label)
    }

    /// The accesses that touch anything.
    #[inline]
    pub fn parts(&self) -> impl Iterator<Item = &Access> + Clone {
        self.accesses.iter().filter(|access| !access.region.is_empty())
    }

    pub fn written(&self) -> impl Iterator<Item = &Access> + Clone {
        self.parts().filter(|access| access.mode.writes())
    }

    #[inline]
    pub fn commutes(&self) -> bool {
        self.accesses.iter().any(|access| access.mode == Use::Commute)
    }

    /// Keeps the references of a task that is over for this thread's next tasks.
    #[inline]
    pub fn release_data(&mut self) {
        super::spares::give_back(&mut self.accesses);
    }

    pub fn peeked(&self) -> impl Iterator<Item = &Access> + Clone {
        self.parts().filter(|access| access.form == Form::Peek)
    }

    /// The rank where it begins, unless it has no part.
    pub fn runner(&self) -> Option<usize> {
        self.runner_among(self.parts())
    }

    /// The same, if only `parts` had a say.
    pub(super) fn runner_among<'a>(&'a self, parts: impl Iterator<Item = &'a Access>) -> Option<usize> {
        self.placing_part(parts).map(|access| access.datum.first_owner(&access.region))
    }

    fn placing_part<'a>(&'a self, parts: impl Iterator<Item = &'a Access>) -> Option<&'a Access> {
        let chosen = self.runs_on.map(|at| &self.accesses[at as usize]).filter(|access| !access.region.is_empty());
        chosen.or_else(|| parts.min_by_key(|access| (!access.mode.writes(), access.form == Form::Halo)))
    }

    /// The movable part that would take this task along, or its children, if it begins on `rank`. A temporary is taken to
    /// lie near one. A task that cannot split follows the first block alone.
    pub fn anchor(&self, rank: usize) -> Option<(&DatumState, Region)> {
        let Access { datum, region, .. } =
            self.placing_part(self.parts().filter(|part| !part.datum.id.is_temporary()))?;
        let followed = if self.can.split { *region } else { datum.grid.pieces(*region).next()?.1 };
        (datum.movable().is_some() && datum.first_owner(region) == rank).then_some((datum, followed))
    }

    pub fn is_viewable(&self) -> bool {
        self.parts().all(Access::is_viewable)
    }

    /// Whether it has a kernel that can be given its parts.
    pub fn can_run_whole(&self) -> bool {
        (self.can.cpu || self.can.cuda) && self.is_viewable()
    }

    /// Whether it is a candidate for a GPU.
    #[inline]
    pub fn wants_gpu(&self) -> bool {
        self.can.cuda && !(self.stays_on_cores && self.can.cpu)
    }

    /// Whether it may be long enough to deserve care in scheduling.
    pub fn is_heavy(&self) -> bool {
        self.can.split || self.can.cost
    }

    pub fn longest_side(&self) -> usize {
        let parts = self.parts().filter(|access| access.form != Form::Halo);
        parts.flat_map(|access| access.region.sides()).max().unwrap_or(0)
    }

    /// Runs the kind's own code, which may panic.
    pub fn extent(&self) -> usize {
        self.job().and_then(Job::extent).unwrap_or_else(|| self.longest_side())
    }

    pub fn error(&self, failure: Failure, rank: usize) -> Error {
        const SHOWN: usize = 6;
        let mut parts: Vec<_> = self.parts().take(SHOWN).map(|access| format!("{access:?}")).collect();
        parts.extend(self.parts().nth(SHOWN).map(|_| "...".into()));
        Error::of_task(
            failure,
            Origin { kind: self.name().into(), parts: parts.join(", "), rank, path: self.place.path() },
        )
    }

    /// The earliest error that spoilt what the task reads.
    #[inline]
    pub fn poisoned_input(&self) -> Option<Error> {
        if self.accesses.iter().all(|access| access.datum.poison.is_clean()) {
            return None;
        }
        let read = self.parts().filter(|access| access.mode.reads());
        Error::earliest(read.filter_map(|access| access.datum.poison.cause(&access.region)))
    }
}
