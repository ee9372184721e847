//! The bubbles of `bench tasks --nested`. They group a graph's tasks as a recursive program would: the stencil in
//! trapezoids of space and time, and Cholesky in blocks of tiles.

use froth::prelude::*;
use std::ops::Range;

use super::task_graph::{BLOCK, Cells, Graph, INDEPENDENT_CELLS, Leaf, Pattern, STENCIL_WIDTH, tile};

/// The most stages that a bubble submits itself, and otherwise its most children.
const FAN_OUT: usize = 16;
/// The tasks of a run of consecutive ones.
const RUN: usize = 256;
/// The time steps of a trapezoid.
const HEIGHT: usize = 4;

#[derive(Clone)]
enum Group {
    /// Runs, layers of trapezoids, or steps of blocks.
    Stages(Range<usize>),
    Run(Range<usize>),
    /// In each step from `first`, the cells between two borders, each of which moves by its slope.
    Trapezoid {
        first: usize,
        borders: [(usize, isize); 2],
    },
    /// The steps, columns and rows of Cholesky.
    Block([Range<usize>; 3]),
}

impl Value for Group {}

/// A group, the cells that it writes, and those that it only reads.
type Bubble = Kind<(Graph, Group, Vec<InOut<Cells>>, Vec<In<Cells>>)>;
static GROUP: Bubble = Bubble::new("group").split(|s, (graph, group, written, read)| {
    let output = |at| written.iter().find_map(|part| Some(part.slice(within(part.rows(), at)?)));
    let input = |at| {
        read.iter().find_map(|part| Some(part.slice(within(part.rows(), at)?))).or_else(|| Some(output(at)?.input()))
    };
    let held = "a group holds the cells of its tasks";
    let submit = |leaf: Leaf| graph.submit_leaf(s, leaf, |at| output(at).expect(held), |at| input(at).expect(held));
    match group {
        Group::Stages(stages) if stages.len() <= FAN_OUT => {
            stages.for_each(|stage| submit_stage(s, graph, stage, written[0]));
        }
        Group::Stages(stages) => {
            let share = stages.len().div_ceil(FAN_OUT).next_multiple_of(FAN_OUT);
            for first in stages.clone().step_by(share) {
                let stages = Group::Stages(first..stages.end.min(first + share));
                s.submit(&GROUP, (graph, stages, written.clone(), read.clone()));
            }
        }
        Group::Run(numbers) => numbers.for_each(|number| submit(graph.leaf(number))),
        Group::Trapezoid { first, borders } => {
            for step in 0..HEIGHT {
                let row = (first + step) * STENCIL_WIDTH;
                let [from, to] = borders.map(|(at, slope)| row + at.wrapping_add_signed(slope * step as isize));
                (from..to.min(graph.tasks)).for_each(|number| submit(graph.leaf(number)));
            }
        }
        Group::Block(ranges) => graph.for_each_tile_leaf(ranges, submit),
    }
});

/// The cell `at`, counted from the start of `cells`, if it is among them.
fn within(cells: Range<usize>, at: usize) -> Option<Range<usize>> {
    cells.contains(&at).then(|| at - cells.start..at - cells.start + 1)
}

/// Submits the one bubble that holds all of `graph`.
pub fn submit(s: &Scope, graph: Graph, cells: &Cells) {
    let stages = match graph.pattern {
        Pattern::Chain | Pattern::Independent => graph.tasks.div_ceil(RUN),
        Pattern::Stencil => graph.tasks.div_ceil(HEIGHT * STENCIL_WIDTH),
        Pattern::Cholesky => graph.tiles.div_ceil(BLOCK),
    };
    s.submit(&GROUP, (graph, Group::Stages(0..stages), vec![cells.part()], Vec::<In<Cells>>::new()));
}

fn submit_stage(s: &Scope, graph: Graph, stage: usize, cells: InOut<Cells>) {
    let submit = |group, written: &[Range<usize>], read: &[Range<usize>]| {
        let written: Vec<_> = written.iter().map(|range| cells.slice(range.clone())).collect();
        let read: Vec<_> = read.iter().map(|range| cells.slice(range.clone()).input()).collect();
        s.submit(&GROUP, (graph, group, written, read));
    };
    match graph.pattern {
        Pattern::Chain | Pattern::Independent => {
            let first = stage * RUN % INDEPENDENT_CELLS;
            let written = if graph.pattern == Pattern::Chain { 0..1 } else { first..first + RUN };
            submit(Group::Run(stage * RUN..graph.tasks.min((stage + 1) * RUN)), &[written], &[]);
        }
        Pattern::Stencil => {
            // The height is even, so a layer starts by writing the first row from the second.
            let (width, middle) = (STENCIL_WIDTH, STENCIL_WIDTH / 2);
            let trapezoid = |borders| Group::Trapezoid { first: stage * HEIGHT, borders };
            let seam = width + middle - 1..width + middle + 1;
            let read = std::slice::from_ref(&seam);
            submit(trapezoid([(0, 0), (middle, -1)]), &[0..middle, width..seam.start], read);
            submit(trapezoid([(middle, 1), (width, 0)]), &[middle..width, seam.end..2 * width], read);
            submit(trapezoid([(middle, -1), (middle, 1)]), &[0..width, width..2 * width], &[]);
        }
        Pattern::Cholesky => {
            let tiles = |block: usize| block * BLOCK..graph.tiles.min((block + 1) * BLOCK);
            let block = |i, j| tile(i * BLOCK, j * BLOCK)..tile(tiles(i).end - 1, tiles(j).end - 1) + 1;
            let blocks = graph.tiles.div_ceil(BLOCK);
            for (i, j) in (stage..blocks).flat_map(|j| (j..blocks).map(move |i| (i, j))) {
                let mut read = vec![block(i, stage), block(j, stage)];
                read.dedup();
                read.retain(|range| *range != block(i, j));
                submit(Group::Block([stage, j, i].map(tiles)), &[block(i, j)], &read);
            }
        }
    }
}

/// The bubbles have no kernel, so this splits them all, and none runs inline. A bubble that is split before it is ready
/// asks a question for each cell, which pays only if they are few.
pub fn split_policy(offer: &Offer) -> Decision {
    if offer.is_ready() || offer.extent() == 1 { Decision::Split } else { Decision::Later }
}
