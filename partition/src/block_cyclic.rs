//! Matrices that an MPI program already holds in ScaLAPACK's layout.

use crate::{Element, Matrix, Placement, Tiles};
use froth_core::{Result, Runtime};
use ndarray::{ArrayView2, ArrayViewMut2, Zip, s};
use std::ops::Range;

/// ScaLAPACK's two-dimensional block-cyclic layout: what an array descriptor and its BLACS grid say.
///
/// Each rank keeps its blocks side by side in one local array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct BlockCyclic {
    axes: [Axis; 2],
    ranks_down_columns: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Axis {
    len: usize,
    block: usize,
    ranks: usize,
    first: usize,
}

impl Axis {
    fn holder(&self, block: usize) -> usize {
        (block + self.first) % self.ranks
    }

    /// The indices that the ranks at `position` hold, in the order of their local array.
    fn held(self, position: usize) -> impl Iterator<Item = usize> {
        let blocks = (0..self.len.div_ceil(self.block)).filter(move |&block| self.holder(block) == position);
        blocks.flat_map(move |block| block * self.block..self.len.min((block * self.block).saturating_add(self.block)))
    }

    /// Where a range inside one block lies in its holder's local array.
    fn local(&self, range: Range<usize>) -> Range<usize> {
        let start = range.start / self.block / self.ranks * self.block + range.start % self.block;
        start..start + range.len()
    }
}

impl BlockCyclic {
    /// A matrix of `shape` (M, N), in blocks of (MB, NB), on a grid of (NPROW, NPCOL) ranks numbered along its rows.
    #[track_caller]
    pub fn new(shape: (usize, usize), block: (usize, usize), grid: (usize, usize)) -> Self {
        assert!(
            [block.0, block.1, grid.0, grid.1].iter().all(|&side| side > 0),
            "blocks and the grid cannot have a side of 0"
        );
        let axis = |len, block, ranks| Axis { len, block, ranks, first: 0 };
        Self { axes: [axis(shape.0, block.0, grid.0), axis(shape.1, block.1, grid.1)], ranks_down_columns: false }
    }

    /// Gives the first block to this row and column of the grid (RSRC, CSRC).
    #[track_caller]
    pub fn first_owner(mut self, row: usize, column: usize) -> Self {
        assert!(row < self.axes[0].ranks && column < self.axes[1].ranks, "({row}, {column}) is outside the grid");
        (self.axes[0].first, self.axes[1].first) = (row, column);
        self
    }

    /// Numbers the ranks down the grid's columns, as BLACS's order "Col" does.
    pub fn ranks_down_columns(self) -> Self {
        Self { ranks_down_columns: true, ..self }
    }

    /// The rows and the columns of the matrix that a rank holds, in the order of its local array. A rank outside the grid
    /// holds none.
    pub fn local_indices(&self, rank: usize) -> (Vec<usize>, Vec<usize>) {
        let [rows, cols] = self.axes;
        let position = (0..rows.ranks)
            .flat_map(|i| (0..cols.ranks).map(move |j| (i, j)))
            .find(|&(i, j)| self.rank_at(i, j) == rank);
        position.map(|(i, j)| (rows.held(i).collect(), cols.held(j).collect())).unwrap_or_default()
    }

    /// The same blocks and owners, for a [`Matrix`].
    pub fn placement(self) -> Placement {
        let [rows, cols] = self.axes;
        Placement::blocks(rows.block, cols.block).owners(move |i, j, _| self.rank_at(rows.holder(i), cols.holder(j)))
    }

    fn rank_at(&self, row: usize, column: usize) -> usize {
        if self.ranks_down_columns { row + column * self.axes[0].ranks } else { row * self.axes[1].ranks + column }
    }

    fn shape(&self) -> (usize, usize) {
        (self.axes[0].len, self.axes[1].len)
    }

    #[track_caller]
    fn check(&self, rt: &Runtime, local: (usize, usize)) {
        let (grid, (rows, cols)) = (self.axes.map(|axis| axis.ranks), self.local_indices(rt.rank()));
        assert!(grid[0] * grid[1] <= rt.ranks(), "a grid of {grid:?} needs more than the {} ranks", rt.ranks());
        let held = (rows.len(), cols.len());
        let fits = held.0 * held.1 == 0 || (local.0 >= held.0 && local.1 >= held.1);
        assert!(fits, "rank {} holds {held:?} elements, but its local array has shape {local:?}", rt.rank());
    }
}

impl<T: Element> Matrix<T> {
    /// Copies each rank's local array into a matrix with the same blocks and owners. Nothing travels.
    ///
    /// ScaLAPACK's blocks are often small for tasks; [`redistributed`](Self::redistributed) makes larger ones.
    #[track_caller]
    pub fn from_local(rt: &Runtime, layout: BlockCyclic, local: ArrayView2<T>) -> Self {
        layout.check(rt, local.dim());
        Self::from_blocks(rt, layout.shape(), layout.placement(), |rows, cols, block| {
            let held = local.slice(s![layout.axes[0].local(rows), layout.axes[1].local(cols)]);
            Zip::from(block).and(held).for_each(|to, &from| *to = from);
        })
    }

    /// Waits for the matrix's tasks, and copies it into each rank's local array, redistributing it if it is placed otherwise.
    #[track_caller]
    pub fn to_local(&self, rt: &Runtime, layout: BlockCyclic, mut local: ArrayViewMut2<T>) -> Result<()> {
        assert!(
            self.dim() == layout.shape(),
            "the matrix has shape {:?}, and the layout {:?}",
            self.dim(),
            layout.shape()
        );
        layout.check(rt, local.dim());
        let [down, across] = layout.axes;
        let is_in_place = self.part().blocks().iter().all(|block| {
            let (rows, cols) = (block.rows(), block.cols());
            let (i, j) = (rows.start / down.block, cols.start / across.block);
            (i, j) == ((rows.end - 1) / down.block, (cols.end - 1) / across.block)
                && self.owner(rows.start, cols.start) == layout.rank_at(down.holder(i), across.holder(j))
        });
        let moved = (!is_in_place).then(|| self.redistributed(rt, layout.placement()));
        rt.visit_local(moved.as_ref().unwrap_or(self).part().input(), |piece| {
            let held = local.slice_mut(s![down.local(piece.rows), across.local(piece.cols)]);
            Zip::from(held).and(piece.view).for_each(|to, &from| *to = from);
        })
    }
}
