//! A small language of programs, with a sequential oracle and an interpreter on the real runtime.
//!
//! Data are boxes of cells that hold a word each. A kernel hashes all that it reads into all that it writes, and a
//! bubble's kernel differs from its children on purpose, so any stale, early or misplaced value shows.

mod cells;
mod data;
pub mod generate;
pub mod interpret;
mod notation;
pub mod oracle;

use froth_core::{Decision, Scheduling};
use ndarray::Array3;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone)]
pub struct Program {
    pub settings: Settings,
    pub data: Vec<Datum>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub ranks: usize,
    pub workers: usize,
    pub margin: usize,
    pub window: usize,
    /// `None` leaves these two to the runtime.
    pub copy_budget: Option<u64>,
    pub fan_out: Option<usize>,
    /// The memory of a rank, which then has a disk too.
    pub memory: Option<u64>,
    /// Emulated ones, per rank.
    pub gpus: usize,
    pub gpu_budget: u64,
    /// `None` is the default on real threads, and leaves the order to a hostile simulation.
    pub scheduling: Option<Scheduling>,
    /// Whether each submission, and the children of each bubble two by two, are made a group.
    pub has_groups: bool,
    /// Whether all kinds are lendable; and whether all data is movable, and is rebalanced after every other step.
    pub lends: bool,
    pub migrates: bool,
    /// Draws the schedule.
    pub seed: u64,
}

#[derive(Clone, Debug)]
pub struct Datum {
    pub storage: Storage,
    /// Of rows, columns and layers. Only a tensor has more than one layer.
    pub borders: [Vec<usize>; 3],
    pub owners: Owners,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    /// A matrix in which a cell is `height` equal elements. Tall cells make columns padded and messages bulky.
    Matrix { height: usize, start: Start },
    /// A tensor in which a cell is `height` equal elements, along a leading axis if there are several.
    Tensor { height: usize, start: Start },
    /// A column of objects whose size changes with their value.
    Atomic,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    Zeros,
    RowMajor,
    ColumnMajor,
}

#[derive(Clone, Debug)]
pub enum Owners {
    /// By block, down the columns and then layer by layer.
    Table(Vec<usize>),
    /// Dealt to a grid of ranks with this many rows and columns, all layers alike.
    Cyclic(usize, usize),
}

#[derive(Clone)]
pub enum Step {
    Submit(Arc<Task>),
    /// A recorded loop, and its rounds.
    Repeat(Vec<Arc<Task>>, usize),
    /// To one rank, or to all.
    Fetch(Part, Option<usize>),
    /// The program itself writes the part, on its owners.
    Visit(Part, Mode),
    /// The datum is dropped, and made anew.
    Renew(usize),
    Wait,
}

/// Rows, columns and layers.
pub type Ranges = [Range<usize>; 3];

/// A box of cells. Temporaries are numbered after the data, from the outermost body inwards.
#[derive(Clone, PartialEq)]
pub struct Part {
    pub datum: usize,
    pub ranges: Ranges,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Read,
    ReadWrite,
    Write,
    Commute,
    /// With [`compose`].
    Reduce,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    View,
    Pieces,
    Peek,
    /// A halo.
    Gathered,
}

#[derive(Clone)]
pub struct Arg {
    pub part: Part,
    pub mode: Mode,
    pub form: Form,
}

#[derive(Clone)]
pub struct Task {
    /// Its position in the program, depth first. It is also its cost, by which policies and clocks know it.
    pub id: usize,
    pub args: Vec<Arg>,
    pub runs_on: Option<usize>,
    pub priority: i16,
    /// The argument whose copies are dropped once it has been submitted.
    pub last_use: Option<usize>,
    pub kernel: Option<Ending>,
    pub body: Option<Body>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Succeeds,
    /// A kernel returns an error; a split body declines.
    Refuses,
    Panics,
}

/// A split body, with what the policy says of it. It leaves out its last child if what it peeks at is odd.
#[derive(Clone)]
pub struct Body {
    pub temporaries: Vec<Temporary>,
    pub children: Vec<Arc<Task>>,
    pub ending: Ending,
    pub decision: Decision,
    pub moment: Moment,
}

#[derive(Clone, Debug)]
pub struct Temporary {
    pub storage: Storage,
    pub shape: [usize; 3],
    /// The argument with whose owner it lives.
    pub near: usize,
    /// If it has this, it is spread over the owners of all arguments instead.
    pub spread: Option<Spread>,
}

#[derive(Clone, Debug)]
pub struct Spread {
    /// Its blocks. Their owners count the members of the team, round and round.
    pub datum: Datum,
    /// Which share of the team it goes to, and of how many equal ones.
    pub share: (usize, usize),
}

/// When the policy stops answering "later".
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    FirstOffer,
    Ready,
    LastOffer,
}

/// What one rank sees of a run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observed {
    /// The kernels that ran here, by task, each with a hash of what it read.
    pub kernels: Vec<(usize, u64)>,
    /// What each call that waits gave: cells, or the task that failed and its rank.
    pub answers: Vec<Result<Vec<u64>, (usize, usize)>>,
}

impl Program {
    /// Every task, in order of `id`.
    pub fn tasks(&self) -> Vec<&Task> {
        fn add<'a>(task: &'a Task, all: &mut Vec<&'a Task>) {
            all.push(task);
            task.body.iter().flat_map(|body| &body.children).for_each(|child| add(child, all));
        }
        let mut all = Vec::new();
        self.submissions().for_each(|task| add(task, &mut all));
        all
    }

    pub fn submissions(&self) -> impl Iterator<Item = &Arc<Task>> {
        self.steps.iter().flat_map(|step| match step {
            Step::Submit(task) => std::slice::from_ref(task),
            Step::Repeat(body, _) => body,
            _ => &[],
        })
    }

    /// The same program, with `change` applied to each split body and its task's `id`.
    pub fn with_bodies(&self, mut change: impl FnMut(usize, &mut Body)) -> Self {
        fn apply(task: &mut Arc<Task>, change: &mut impl FnMut(usize, &mut Body)) {
            if let Task { id, body: Some(body), .. } = Arc::make_mut(task) {
                change(*id, body);
                body.children.iter_mut().for_each(|child| apply(child, change));
            }
        }
        let mut changed = self.clone();
        for step in &mut changed.steps {
            match step {
                Step::Submit(task) => apply(task, &mut change),
                Step::Repeat(body, _) => body.iter_mut().for_each(|task| apply(task, &mut change)),
                _ => {}
            }
        }
        changed
    }
}

impl Storage {
    pub fn height(self) -> usize {
        if let Self::Matrix { height, .. } | Self::Tensor { height, .. } = self { height } else { 1 }
    }

    /// How many axes it can be cut along.
    pub fn axes(self) -> usize {
        match self {
            Self::Atomic => 1,
            Self::Matrix { .. } => 2,
            Self::Tensor { .. } => 3,
        }
    }
}

impl Datum {
    pub fn one_block(storage: Storage, shape: [usize; 3], owner: usize) -> Self {
        Self { storage, borders: shape.map(|len| vec![0, len]), owners: Owners::Table(vec![owner]) }
    }

    pub fn shape(&self) -> [usize; 3] {
        self.borders.each_ref().map(|borders| borders[borders.len() - 1])
    }

    pub fn whole(&self, datum: usize) -> Part {
        Part { datum, ranges: self.shape().map(|len| 0..len) }
    }

    pub fn block_of(&self, cell: [usize; 3]) -> [usize; 3] {
        let along = |axis: usize| self.borders[axis].partition_point(|&border| border <= cell[axis]) - 1;
        [along(0), along(1), along(2)]
    }

    pub fn owner(&self, cell: [usize; 3]) -> usize {
        self.owner_of_block(self.block_of(cell))
    }

    pub fn owner_of_block(&self, [i, j, k]: [usize; 3]) -> usize {
        match &self.owners {
            Owners::Table(owners) => owners[i + (j + k * (self.borders[1].len() - 1)) * (self.borders[0].len() - 1)],
            Owners::Cyclic(rows, cols) => i % rows * cols + j % cols,
        }
    }

    /// The positions of the blocks that `part` touches.
    pub fn blocks_of(&self, part: &Part) -> Part {
        if part.is_empty() {
            return part.clone();
        }
        let (first, last) = (self.block_of(part.corner()), self.block_of(part.ranges.each_ref().map(|it| it.end - 1)));
        Part { datum: part.datum, ranges: [0, 1, 2].map(|axis| first[axis]..last[axis] + 1) }
    }

    /// With repeats.
    pub fn owners_of(&self, part: &Part) -> impl Iterator<Item = usize> + use<'_> {
        self.blocks_of(part).cells().map(|block| self.owner_of_block(block))
    }

    pub fn spans_blocks(&self, part: &Part) -> bool {
        self.blocks_of(part).len() > 1
    }

    pub fn first_cells(&self, datum: usize) -> Array3<u64> {
        match self.storage {
            Storage::Matrix { start: Start::Zeros, .. } | Storage::Tensor { start: Start::Zeros, .. } => {
                Array3::zeros(self.shape())
            }
            _ => Array3::from_shape_fn(self.shape(), |(i, j, k)| hash([datum, i, j, k].map(|n| n as u64))),
        }
    }
}

impl Part {
    pub fn corner(&self) -> [usize; 3] {
        [self.ranges[0].start, self.ranges[1].start, self.ranges[2].start]
    }

    pub fn shape(&self) -> [usize; 3] {
        [self.ranges[0].len(), self.ranges[1].len(), self.ranges[2].len()]
    }

    pub fn len(&self) -> usize {
        let [rows, cols, layers] = self.shape();
        rows * cols * layers
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The last axis fastest.
    pub fn cells(&self) -> impl Iterator<Item = [usize; 3]> + Clone + use<> {
        let ([top, left, front], [_, cols, layers]) = (self.corner(), self.shape());
        (0..self.len()).map(move |at| [top + at / layers / cols, left + at / layers % cols, front + at % layers])
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let meet = |(a, b): (&Range<usize>, &Range<usize>)| a.start.max(b.start) < a.end.min(b.end);
        self.datum == other.datum && self.ranges.iter().zip(&other.ranges).all(meet)
    }
}

impl Arg {
    pub fn writes(&self) -> bool {
        self.mode != Mode::Read
    }

    pub fn conflicts_with(&self, other: &Self) -> bool {
        (self.writes() || other.writes()) && self.part.overlaps(&other.part)
    }
}

impl Task {
    /// What its kernel does: from the cells of each argument, a hash of what it reads, and their new cells.
    fn compute(&self, cells: &mut [Vec<u64>]) -> u64 {
        let read = self.args.iter().zip(&*cells).filter(|(arg, _)| matches!(arg.mode, Mode::Read | Mode::ReadWrite));
        let seen = hash(read.flat_map(|(_, cells)| cells.iter().copied()));
        for (at, (arg, cells)) in self.args.iter().zip(cells).enumerate().filter(|(_, (arg, _))| arg.writes()) {
            for (index, cell) in cells.iter_mut().enumerate() {
                let value = hash([seen, self.id as u64, at as u64, index as u64]);
                *cell = match arg.mode {
                    Mode::Commute => cell.wrapping_add(value),
                    Mode::Reduce => compose(*cell, value | NO_CHANGE),
                    _ => value,
                };
            }
        }
        seen
    }
}

impl Body {
    fn children_after_peeking(&self, peeked: impl IntoIterator<Item = u64>) -> &[Arc<Task>] {
        let is_odd = peeked.into_iter().fold(0, |all, cell| all ^ cell) % 2 == 1;
        &self.children[..self.children.len().saturating_sub(is_odd.into())]
    }
}

/// The identity of [`compose`].
const NO_CHANGE: u64 = 1 << 32;

/// Composes two affine maps, each a factor and an offset. It is associative and does not commute, so order shows.
fn compose(first: u64, then: u64) -> u64 {
    let (factor, offset) = ((then >> 32) as u32, then as u32);
    let halves =
        [((first >> 32) as u32).wrapping_mul(factor), (first as u32).wrapping_mul(factor).wrapping_add(offset)];
    u64::from(halves[0]) << 32 | u64::from(halves[1])
}

/// What the program writes into a cell that it visits.
fn visited(cell: u64, mode: Mode) -> u64 {
    if mode == Mode::Write { 7 } else { hash([cell]) }
}

pub fn hash(words: impl IntoIterator<Item = u64>) -> u64 {
    words.into_iter().fold(1, |hash: u64, word| {
        let mixed = (hash.rotate_left(27) ^ word).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed ^ (mixed >> 31)
    })
}
