//! Which rank owns which block.

use super::Grid;
use crate::digest::Digest;
use crate::region::Region;
use std::ops::Range;
use std::sync::Arc;

/// The owner of each block of a datum.
#[derive(Clone, Debug)]
pub enum Owners {
    /// One rank owns them all.
    Single(usize),
    /// Blocks are dealt in turn to a grid of this many rows and columns of ranks, which is numbered along its rows.
    Cyclic([usize; 2]),
    /// An owner per block.
    Table(Arc<[u32]>),
}

impl Owners {
    /// The numbers of rows and columns of the squarest grid of `ranks` ranks. It has no more rows than columns.
    pub fn squarest_grid(ranks: usize) -> [usize; 2] {
        let rows = (1..=ranks.isqrt()).rfind(|&rows| ranks.is_multiple_of(rows)).unwrap_or(1);
        [rows, ranks / rows]
    }

    pub(crate) fn of(&self, position: [usize; 2], grid: &Grid) -> usize {
        match self {
            Self::Single(rank) => *rank,
            Self::Cyclic([rows, cols]) => position[0] % rows * cols + position[1] % cols,
            Self::Table(owners) => owners[grid.number(position)] as usize,
        }
    }

    /// The owners of `region`, with repeats.
    pub(crate) fn within<'a>(&'a self, region: &Region, grid: &'a Grid) -> impl Iterator<Item = usize> + use<'a> {
        let period = match self {
            Self::Single(_) => [1, 1],
            Self::Cyclic(ranks) => *ranks,
            Self::Table(_) => [usize::MAX; 2],
        };
        let [rows, cols] = grid.span(region);
        cols.take(period[1]).flat_map(move |j| rows.clone().take(period[0]).map(move |i| self.of([i, j], grid)))
    }

    pub(crate) fn include(&self, rank: usize, region: &Region, grid: &Grid) -> bool {
        let Self::Cyclic([p, q]) = *self else { return self.within(region, grid).any(|owner| owner == rank) };
        let reaches =
            |blocks: Range<usize>, turn, period| (turn + period - blocks.start % period) % period < blocks.len();
        let [rows, cols] = grid.span(region);
        rank < p * q && reaches(rows, rank / q, p) && reaches(cols, rank % q, q)
    }

    pub(crate) fn are_several(&self, region: &Region, grid: &Grid) -> bool {
        let mut owners = self.within(region, grid);
        owners.next().is_some_and(|first| owners.any(|owner| owner != first))
    }

    pub(crate) fn digest(&self, digest: Digest) -> Digest {
        match self {
            Self::Single(rank) => digest.with(*rank as u64),
            Self::Cyclic([rows, cols]) => digest.with(*rows as u64).with(*cols as u64),
            Self::Table(owners) => owners.iter().fold(digest, |digest, &owner| digest.with(owner.into())),
        }
    }
}
