//! The block tree.

use std::ops::Range;
use std::sync::Arc;

use super::{Cluster, ClusterTree};

/// The rows and columns of a block's children, in their order.
const QUARTERS: [(usize, usize); 4] = [(0, 0), (0, 1), (1, 0), (1, 1)];

/// Says which pairs of clusters lie far enough apart for their block to be a single leaf.
#[derive(Clone, Copy, Debug)]
pub struct Admissibility {
    eta: f64,
    first_level: u32,
}

impl Admissibility {
    /// Admits disjoint boxes whose smaller diameter is at most `eta` times their distance, and two clusters that
    /// each hold copies of one point.
    pub fn standard(eta: f64) -> Admissibility {
        Admissibility { eta, first_level: 0 }
    }

    /// Admits nothing above `level`, so that every leaf lies within one tile of that level's grid.
    pub fn from_level(self, level: u32) -> Admissibility {
        Admissibility { first_level: level, ..self }
    }

    fn admits(&self, tree: &ClusterTree, rows: Cluster, columns: Cluster) -> bool {
        let (a, b) = (tree.bounds(rows), tree.bounds(columns));
        let (diameter, distance) = (a.squared_diameter().min(b.squared_diameter()), tree.squared_distance(a, b));
        let is_one_point = rows != columns && a.squared_diameter() + b.squared_diameter() == 0.0;
        let is_far = distance > 0.0 && diameter <= self.eta * self.eta * distance;
        rows.level() >= self.first_level && (is_far || is_one_point)
    }
}

/// A node of the tree of blocks on and below the diagonal. The blocks above it are their mirror images. Where
/// rows and columns have points of their own, the tree is whole, and no block is diagonal.
///
/// Leaves are numbered depth first, so each block is a range of them.
#[derive(Debug)]
pub struct Block {
    clusters: (Cluster, Cluster),
    rows: Range<usize>,
    columns: Range<usize>,
    leaves: Range<usize>,
    leaf_sides: usize,
    is_admissible: bool,
    is_diagonal: bool,
    /// Row by row. A diagonal block has no upper right child.
    children: Vec<Arc<Block>>,
}

impl Block {
    /// The tree for the matrix over the points of `tree`.
    pub fn root(tree: &ClusterTree, admissibility: Admissibility) -> Arc<Block> {
        Block::root_where(tree, admissibility, |_, _| true)
    }

    /// The same, admitting only those pairs of clusters that `are_apart` confirms.
    #[doc(hidden)]
    pub fn root_where(
        tree: &ClusterTree,
        admissibility: Admissibility,
        are_apart: impl Fn(Cluster, Cluster) -> bool,
    ) -> Arc<Block> {
        let admits = |rows, columns| admissibility.admits(tree, rows, columns) && are_apart(rows, columns);
        Block::new(tree, &admits, tree.sides(), 0)
    }

    fn new(
        tree: &ClusterTree,
        admits: &dyn Fn(Cluster, Cluster) -> bool,
        clusters: (Cluster, Cluster),
        first: usize,
    ) -> Arc<Block> {
        let (rows, columns) = clusters;
        let is_empty = tree.range(rows).is_empty() || tree.range(columns).is_empty();
        let (is_admissible, is_diagonal) = (!is_empty && admits(rows, columns), rows == columns);
        let (mut children, mut end) = (Vec::new(), first);
        if is_admissible || is_empty || rows.level() == tree.depth() {
            end += 1;
        } else {
            for (i, j) in QUARTERS.into_iter().filter(|(i, j)| !is_diagonal || i >= j) {
                let child = Block::new(tree, admits, (rows.halves()[i], columns.halves()[j]), end);
                end = child.leaves.end;
                children.push(child);
            }
        }
        let (rows, columns) = (tree.range(rows), tree.range(columns));
        let leaf_sides = children.iter().map(|child| child.leaf_sides).sum::<usize>().max(rows.len() + columns.len());
        Arc::new(Block {
            clusters,
            rows,
            columns,
            leaves: first..end,
            leaf_sides,
            is_admissible,
            is_diagonal,
            children,
        })
    }

    /// The tree of the same matrix, or of its transpose, with the blocks above the diagonal too. None counts as diagonal.
    #[doc(hidden)]
    pub fn unfolded(&self, is_transposed: bool) -> Arc<Block> {
        self.unfolded_from(is_transposed, 0)
    }

    fn unfolded_from(&self, is_transposed: bool, first: usize) -> Arc<Block> {
        let (mut children, mut end) = (Vec::new(), first + usize::from(self.is_leaf()));
        for (i, j) in QUARTERS.into_iter().filter(|_| !self.is_leaf()) {
            let is_transposed = if self.is_diagonal { i < j } else { is_transposed };
            let child = if is_transposed { self.child(j, i) } else { self.child(i, j) };
            children.push(child.unfolded_from(is_transposed, end));
            end = children[children.len() - 1].leaves.end;
        }
        let (mut clusters, mut rows, mut columns) = (self.clusters, self.rows(), self.columns());
        if is_transposed {
            (clusters, rows, columns) = ((clusters.1, clusters.0), columns, rows);
        }
        let leaf_sides = children.iter().map(|child| child.leaf_sides).sum::<usize>().max(self.leaf_sides);
        Arc::new(Block {
            clusters,
            rows,
            columns,
            leaves: first..end,
            leaf_sides,
            is_diagonal: false,
            children,
            ..*self
        })
    }

    /// The clusters of its rows and of its columns, which are of one level.
    pub fn clusters(&self) -> (Cluster, Cluster) {
        self.clusters
    }

    /// The positions of its rows.
    pub fn rows(&self) -> Range<usize> {
        self.rows.clone()
    }

    /// The positions of its columns.
    pub fn columns(&self) -> Range<usize> {
        self.columns.clone()
    }

    /// The number of rows and of columns.
    pub fn dim(&self) -> (usize, usize) {
        (self.rows.len(), self.columns.len())
    }

    /// The numbers of its leaves.
    pub fn leaves(&self) -> Range<usize> {
        self.leaves.clone()
    }

    /// The rows plus the columns of its leaves: the numbers that it would store at rank 1.
    pub fn leaf_sides(&self) -> usize {
        self.leaf_sides
    }

    /// Whether it is not divided.
    pub fn is_leaf(&self) -> bool {
        self.children.is_empty()
    }

    /// Whether it is a leaf because its clusters are far apart.
    pub fn is_admissible(&self) -> bool {
        self.is_admissible
    }

    /// Whether its rows are its columns.
    pub fn is_diagonal(&self) -> bool {
        self.is_diagonal
    }

    /// Its children row by row: none, three on the diagonal, or four.
    pub fn children(&self) -> &[Arc<Block>] {
        &self.children
    }

    /// The child in row `i` and column `j`, each 0 or 1.
    #[track_caller]
    pub fn child(&self, i: usize, j: usize) -> &Arc<Block> {
        assert!(i < 2 && j < 2 && (i >= j || !self.is_diagonal()), "a block has no child ({i}, {j})");
        &self.children[if self.is_diagonal() { i + j } else { 2 * i + j }]
    }

    /// Its leaves, in the order of their numbers.
    pub fn leaf_blocks(&self) -> impl Iterator<Item = &Block> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            loop {
                let block = pending.pop()?;
                if block.is_leaf() {
                    return Some(block);
                }
                pending.extend(block.children.iter().rev().map(|child| &**child));
            }
        })
    }
}
