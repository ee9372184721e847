//! The four graphs of `bench tasks`. A task updates one cell from up to three others. The update mixes in the task's number
//! and does not commute, so a lost or misordered task changes the checksum.

use froth::prelude::*;
use std::ops::Range;
use std::time::{Duration, Instant};

const INDEPENDENT_CELLS: usize = 1024;
const STENCIL_WIDTH: usize = 64;

/// With `--nested`, the most leaves of a bubble, and the most bubbles of a bubble.
const LEAVES_PER_BUBBLE: usize = 512;
const BUBBLES_PER_BUBBLE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Pattern {
    /// Every task updates the same cell.
    Chain,
    /// Tasks update 1024 cells in turn.
    Independent,
    /// Each of 64 cells is set from three of the row before.
    Stencil,
    /// The tasks of a tiled Cholesky factorization.
    Cholesky,
}

/// A cache line to itself, so that the benchmark times the runtime and no false sharing.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
#[repr(align(64))]
pub struct Cell(u64);

type Cells = Objects<Cell>;

#[derive(Clone, Copy)]
pub struct Graph {
    pattern: Pattern,
    pub tasks: usize,
    /// The side of the Cholesky pattern's matrix.
    tiles: usize,
    grain: Duration,
}

impl Value for Graph {}

struct Leaf {
    number: usize,
    output: usize,
    inputs: [Option<usize>; 3],
}

/// What a kernel needs besides its cells.
#[derive(Clone, Copy)]
struct Update {
    number: usize,
    overwrites: bool,
    grain_ns: u32,
}

impl Value for Update {}

fn mix(state: u64, value: u64) -> u64 {
    let state = (state ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    state ^ state >> 29
}

impl Update {
    fn apply(self, old: u64, inputs: impl Iterator<Item = u64>) -> u64 {
        inputs.fold(mix(if self.overwrites { 0 } else { old }, self.number as u64 + 1), mix)
    }
}

type Input = Option<In<Cells>>;
type LeafKind = Kind<(Update, InOut<Cells>, Input, Input, Input)>;
static LEAF: LeafKind = LeafKind::new("leaf").cpu(|_, (update, output, a, b, c)| {
    if update.grain_ns > 0 {
        let start = Instant::now();
        while start.elapsed() < Duration::from_nanos(update.grain_ns.into()) {}
    }
    output[0].0 = update.apply(output[0].0, [a, b, c].into_iter().flatten().map(|input| input[0].0));
    Ok(())
});

/// The leaves with these numbers, on a range of the cells that holds all that they touch.
type GroupKind = Kind<(Graph, Range<usize>, InOut<Cells>)>;
static GROUP: GroupKind = GroupKind::new("group").split(|s, (graph, numbers, cells)| {
    if numbers.len() <= LEAVES_PER_BUBBLE {
        return graph.submit_leaves(s, numbers, cells);
    }
    let share = numbers.len().div_ceil(BUBBLES_PER_BUBBLE).next_multiple_of(LEAVES_PER_BUBBLE);
    for first in numbers.clone().step_by(share) {
        let group = first..numbers.end.min(first + share);
        let touched = if graph.pattern == Pattern::Independent && share == LEAVES_PER_BUBBLE {
            cells.slice(first % INDEPENDENT_CELLS..=(group.end - 1) % INDEPENDENT_CELLS)
        } else {
            cells
        };
        s.submit(&GROUP, (graph, group, touched));
    }
});

fn triangle(side: usize) -> usize {
    side * (side + 1) / 2
}

fn tetrahedron(side: usize) -> usize {
    triangle(side) * (side + 2) / 3
}

impl Graph {
    /// A graph of `tasks` tasks or, for Cholesky, of the nearest number that a matrix of tiles has.
    pub fn new(pattern: Pattern, tasks: usize, grain: Duration) -> Self {
        let tiles = (1..).find(|&tiles| tetrahedron(tiles) + tetrahedron(tiles + 1) >= 2 * tasks).unwrap_or(1);
        Self { pattern, tasks: if pattern == Pattern::Cholesky { tetrahedron(tiles) } else { tasks }, tiles, grain }
    }

    pub fn initial_cells(&self) -> Vec<Cell> {
        let count = match self.pattern {
            Pattern::Chain => 1,
            Pattern::Independent => INDEPENDENT_CELLS,
            Pattern::Stencil => 2 * STENCIL_WIDTH,
            Pattern::Cholesky => triangle(self.tiles),
        };
        (0..count as u64).map(Cell).collect()
    }

    pub fn checksum(cells: &[Cell]) -> u64 {
        cells.iter().fold(0, |state, cell| mix(state, cell.0))
    }

    /// The checksum of a plain loop over the tasks.
    pub fn sequential_checksum(&self) -> u64 {
        let mut cells = self.initial_cells();
        self.for_each_leaf(0..self.tasks, |leaf| {
            let inputs = leaf.inputs.into_iter().flatten().map(|input| cells[input].0);
            cells[leaf.output].0 = self.update(&leaf).apply(cells[leaf.output].0, inputs);
        });
        Self::checksum(&cells)
    }

    pub fn submit(&self, s: &Scope, cells: &Cells, nested: bool) {
        if nested {
            s.submit(&GROUP, (*self, 0..self.tasks, cells))
        } else {
            self.submit_leaves(s, 0..self.tasks, cells.part())
        }
    }

    fn update(&self, leaf: &Leaf) -> Update {
        Update {
            number: leaf.number,
            overwrites: self.pattern == Pattern::Stencil,
            grain_ns: self.grain.as_nanos() as u32,
        }
    }

    fn submit_leaves(&self, s: &Scope, numbers: Range<usize>, cells: InOut<Cells>) {
        let cell = |index: usize| cells.slice(index - cells.rows().start..=index - cells.rows().start);
        self.for_each_leaf(numbers, |leaf| {
            let [a, b, c] = leaf.inputs.map(|input| input.map(cell));
            s.submit(&LEAF, (self.update(&leaf), cell(leaf.output), a, b, c));
        });
    }

    fn for_each_leaf(&self, numbers: Range<usize>, mut visit: impl FnMut(Leaf)) {
        match self.pattern {
            Pattern::Chain => numbers.for_each(|number| visit(Leaf { number, output: 0, inputs: [None; 3] })),
            Pattern::Independent => {
                numbers
                    .for_each(|number| visit(Leaf { number, output: number % INDEPENDENT_CELLS, inputs: [None; 3] }));
            }
            Pattern::Stencil => numbers.for_each(|number| {
                let (i, to) = (number % STENCIL_WIDTH, number / STENCIL_WIDTH % 2 * STENCIL_WIDTH);
                let neighbours = [i.checked_sub(1), Some(i), Some(i + 1).filter(|&j| j < STENCIL_WIDTH)];
                visit(Leaf { number, output: to + i, inputs: neighbours.map(|j| Some(STENCIL_WIDTH - to + j?)) });
            }),
            Pattern::Cholesky => self.for_each_cholesky_leaf(numbers, visit),
        }
    }

    /// Step `k` has one task for each tile (i, j) with k ≤ j ≤ i, down the columns.
    fn for_each_cholesky_leaf(&self, numbers: Range<usize>, mut visit: impl FnMut(Leaf)) {
        let (tile, side) = (|i, j| triangle(i) + j, self.tiles);
        let (mut k, mut skipped) = (0, numbers.start);
        while skipped >= triangle(side - k) {
            skipped -= triangle(side - k);
            k += 1;
        }
        let mut j = k;
        while skipped >= side - j {
            skipped -= side - j;
            j += 1;
        }
        let mut i = j + skipped;
        for number in numbers {
            let inputs = match (j == k, i == j) {
                (true, true) => [None; 3],
                (true, false) => [Some(tile(k, k)), None, None],
                (false, true) => [Some(tile(j, k)), None, None],
                (false, false) => [Some(tile(i, k)), Some(tile(j, k)), None],
            };
            visit(Leaf { number, output: tile(i, j), inputs });
            (k, j, i) = match (i + 1 < side, j + 1 < side) {
                (true, _) => (k, j, i + 1),
                (false, true) => (k, j + 1, j + 1),
                (false, false) => (k + 1, k + 1, k + 1),
            };
        }
    }
}
