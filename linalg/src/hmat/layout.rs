//! Where the leaves and the vectors of an H-matrix live.
//!
//! One level of the block tree is a grid of tiles. Those of a square matrix are dealt as those of a symmetric matrix are:
//! the upper triangle is stored as its adjoint. No leaf spans tiles.

use std::collections::BTreeSet;
use std::sync::Arc;

use froth_core::{MAX_BLOCKS, Pack, Runtime};
use froth_kernels::Scalar;
use froth_partition::cluster::{Admissibility, Block, ClusterTree};
use froth_partition::{Objects, Placement};
use ndarray::Array2;

use super::metric::Metric;
use super::settings::Settings;
use super::source::Along;
use super::tasks::Leaves;

/// The rank by which sizes and costs are estimated.
pub(super) const TYPICAL_RANK: usize = 12;
/// The least rows of tiles for each row of ranks.
const TILES_PER_RANK: usize = 8;

/// What the ranks and the kernel decide of the block tree. Levels count from its root.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(super) struct Levels {
    pub tiles: u32,
    /// No block above it is admissible.
    first_admissible: u32,
}

impl Levels {
    /// Whether [`Layout::new`] could have chosen them.
    pub fn suit(self, tree: &ClusterTree) -> bool {
        self.tiles <= self.first_admissible.min(MAX_BLOCKS.isqrt().ilog2()) && self.first_admissible <= tree.depth()
    }
}

/// Blocks that share the leaves of a tree, in order, each with its owner.
#[derive(Clone)]
pub(super) struct Tiles(pub Vec<(Arc<Block>, usize)>);

impl Tiles {
    /// The blocks so many levels below the root, and the leaves above them.
    pub fn at(root: &Arc<Block>, level: u32) -> Vec<Arc<Block>> {
        let quartered = |block: Arc<Block>| if block.is_leaf() { vec![block] } else { block.children().to_vec() };
        (0..level).fold(vec![root.clone()], |blocks, _| blocks.into_iter().flat_map(quartered).collect())
    }

    pub fn owner_of(&self, leaf: usize) -> usize {
        self.0[self.0.partition_point(|(tile, _)| tile.leaves().end <= leaf)].1
    }

    /// A default value with each leaf. `bytes` estimates the size that it will have.
    pub fn per_leaf<U: Pack + Default>(&self, rt: &Runtime, bytes: impl Fn(&Block) -> usize) -> Objects<U> {
        let bytes: Vec<_> = self.0.iter().flat_map(|(tile, _)| tile.leaf_blocks()).map(bytes).collect();
        let (ends, owners): (Vec<_>, Vec<_>) = self.0.iter().map(|(tile, owner)| (tile.leaves().end, *owner)).unzip();
        let placement =
            Placement::single().row_borders([vec![0], ends].concat()).owners(move |tile, _, _| owners[tile]);
        Objects::from_fn(rt, bytes.len(), placement, |leaf| bytes[leaf], |_| U::default())
    }

    /// Leaves of zeros.
    pub fn leaves<T: Scalar>(&self, rt: &Runtime) -> Leaves<T> {
        self.per_leaf(rt, |block| TYPICAL_RANK * block.leaf_sides() * size_of::<T>())
    }
}

pub(super) struct Layout {
    pub levels: Levels,
    pub root: Arc<Block>,
    pub tiles: Tiles,
    /// For vectors with an entry for each row, and for each column.
    vectors: [Placement; 2],
}

impl Layout {
    /// No admissible block has a side above `largest_block`, unless the smallest clusters do.
    pub fn new(
        tree: &ClusterTree,
        metric: Option<&Metric>,
        settings: Settings,
        largest_block: usize,
        ranks: usize,
    ) -> Layout {
        let (_, grid_rows) = Placement::squarest_grid(ranks);
        let side = Along::Rows.positions(tree).len().max(Along::Columns.positions(tree).len());
        let tiles = match settings.tile_size {
            Some(size) => side.div_ceil(size),
            None if ranks == 1 => 1,
            // Work gathers near the diagonal, so few tiles leave ranks waiting for it. Planning grows as their cube.
            // Small tiles also cut large blocks, whose pieces store more than the whole.
            None => (TILES_PER_RANK * grid_rows).max((0.6 * (side as f64).cbrt()) as usize),
        };
        let depth = tree.depth() - tree.sides().0.level();
        let level_with = |clusters: usize| clusters.next_power_of_two().ilog2().min(depth);
        let level = level_with(tiles).min(MAX_BLOCKS.isqrt().ilog2());
        let first_admissible = level.max(level_with(side.div_ceil(largest_block)));
        Self::at(Levels { tiles: level, first_admissible }, tree, metric, settings, ranks)
    }

    pub fn at(levels: Levels, tree: &ClusterTree, metric: Option<&Metric>, settings: Settings, ranks: usize) -> Layout {
        let top = tree.sides().0.level();
        let admissibility = Admissibility::standard(settings.admissibility).from_level(top + levels.first_admissible);
        let root = Block::root_where(tree, admissibility, |a, b| metric.is_none_or(|metric| metric.are_apart(a, b)));
        let tiles = Tiles::at(&root, levels.tiles);

        // Where the rows of tiles begin, and then their end; the same for the columns.
        let borders = Along::both(false).map(|along| {
            let all = along.positions(tree);
            let starts = tree.level(top + levels.tiles).map(|cluster| tree.range(cluster).start);
            let inside = BTreeSet::from_iter(starts.filter(|start| all.contains(start)).chain([all.end]));
            Vec::from_iter(inside.into_iter().map(|border| border - all.start))
        });
        let index = |side: usize, at| borders[side].partition_point(|&border| border < at).min(borders[side].len() - 2);
        let position = |tile: &Block| {
            (index(0, tile.rows().start - root.rows().start), index(1, tile.columns().start - root.columns().start))
        };
        let mut sizes = Array2::zeros([borders[0].len() - 1, borders[1].len() - 1]);
        tiles.iter().for_each(|tile| sizes[position(tile)] += tile.leaf_sides() as f64);
        let owners = if root.is_diagonal() { symmetric_owners(sizes, ranks) } else { owners_by_rows(&sizes, ranks) };

        let vectors = [0, 1].map(|side| {
            let (rows, columns) = owners.dim();
            let beside = Vec::from_iter((0..borders[side].len() - 1).map(|at| owners[[at % rows, at % columns]]));
            Placement::single().column_borders(borders[side].clone()).owners(move |_, tile, _| beside[tile])
        });
        let tiles = Tiles(tiles.iter().map(|tile| (tile.clone(), owners[position(tile)])).collect());
        Layout { levels, root, tiles, vectors }
    }

    /// For vectors in the rows of a matrix.
    pub fn vectors(&self, along: Along) -> Placement {
        self.vectors[usize::from(along == Along::Columns)].clone()
    }
}

fn symmetric_owners(sizes: Array2<f64>, ranks: usize) -> Array2<usize> {
    let shape = sizes.dim();
    let symmetric = Placement::symmetric_owners(shape.0, ranks, move |row, column| sizes[[row, column]]);
    // Two ranks send a tile once however it is dealt. Tiles of one row update each other, and so stay together.
    // Lower rows hold more work, so the ranks take them as 0 1 1 0.
    Array2::from_shape_fn(shape, |(i, j)| if ranks == 2 { i.div_ceil(2) % 2 } else { symmetric(i.max(j), i.min(j)) })
}

/// Whole rows of tiles, if there are enough of them: a solve from the right then sends none.
fn owners_by_rows(sizes: &Array2<f64>, ranks: usize) -> Array2<usize> {
    let step = if sizes.nrows() >= ranks { 0 } else { sizes.nrows() };
    Array2::from_shape_fn(sizes.dim(), |(row, column)| (row + step * column) % ranks)
}

/// `count` default values, dealt to the ranks in turn.
pub(super) fn spread<U: Pack + Default>(rt: &Runtime, count: usize) -> Objects<U> {
    Objects::placed(rt, (0..count).map(|_| U::default()).collect(), Placement::block_cyclic(1))
}
