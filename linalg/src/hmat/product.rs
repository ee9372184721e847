//! The product of two H-matrices.
//!
//! Each operand is first unfolded: copied with all its blocks, in the user's units, so that the product is an update
//! `-F Gᴴ` like those of a factorization.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use froth_core::Runtime;
use froth_kernels::{Op, Scalar};
use froth_partition::cluster::{Block, Cluster};

use super::accuracy::{Accuracy, normalized};
use super::algebra::probed_sizes;
use super::cursor::Mirror;
use super::eliminate::Rules;
use super::layout::Tiles;
use super::leaf::Leaf;
use super::matrix::{Points, Problem};
use super::outline::Watch;
use super::sample::noise;
use super::settings::{Settings, Symmetry};
use super::source::{Along, Half, Source};
use super::tasks::factor::{update, updates};
use super::tasks::{Input, Leaves};
use super::{HMatrix, HMatrixError};

/// Unfolding has a task for each block of this level at least.
const TASK_LEVEL: u32 = 3;

impl<T: Scalar> HMatrix<T> {
    /// `op_a(A) op_b(B)`, at the looser of their tolerances. The points that are summed over must be the same in both.
    ///
    /// The result is square, and can be factored, if its rows and its columns have the same points. It is Hermitian or
    /// symmetric if it is a matrix times its own adjoint or transpose. It has no exact entries, so its factors are judged
    /// by a copy of it, which they keep.
    pub fn product(
        rt: &Runtime,
        (op_a, a): (Op, &HMatrix<T>),
        (op_b, b): (Op, &HMatrix<T>),
    ) -> Result<HMatrix<T>, HMatrixError> {
        let ([rows, inner], [same_inner, columns]) = (Along::both(op_a != Op::None), Along::both(op_b != Op::None));
        let (left, right) = (&*a.problem, &*b.problem);
        left.check_meets(inner, right, same_inner)?;
        let (row_points, column_points) = (left.points.side(rows).clone(), right.points.side(columns).clone());
        let column_points = (column_points != row_points).then_some(column_points);
        let points = Points { rows: row_points, columns: column_points, ..left.points.clone() };
        let source = Source::new(None, points.tree()?);

        let symmetry = match (op_a, op_b) {
            _ if !std::ptr::eq(a, b) || (op_a == Op::None) == (op_b == Op::None) => Symmetry::None,
            (Op::Transpose, _) | (_, Op::Transpose) if T::IS_COMPLEX => Symmetry::ComplexSymmetric,
            _ => Symmetry::Hermitian,
        };
        let probe = b.multiply_with(rt, op_b, noise((op_b.apply(b.dim()).1, 2)).view())?;
        let sizes = probed_sizes(&source, &a.multiply_with(rt, op_a, probe.view())?)?;
        // One size does not suit rows in different units.
        let is_relative = [a, b].iter().any(|it| it.accuracy.is_relative || it.problem.source.scaling.is_some());
        let accuracy = Accuracy::new(a.tolerance().max(b.tolerance()), is_relative, &source.tree, &sizes);
        let metric = left.metric.clone().filter(|_| points == left.points);
        let settings = Settings { symmetry, ..left.settings };
        let problem = Arc::new(Problem::new(rt, points, source, metric, settings, Watch::Outline));
        problem.check_meets(Along::Rows, left, rows)?;
        problem.check_meets(Along::Columns, right, columns)?;

        let f = a.unfolded(rt, -T::one(), op_a != Op::None, op_a == Op::Adjoint);
        let g = b.unfolded(rt, T::one(), op_b == Op::None, op_b != Op::Adjoint);
        let rules = Arc::new(Rules::new(accuracy.clone(), Mirror::Plain));
        Ok(HMatrix::of_halves(problem.clone(), Arc::new(accuracy), |half| {
            let (leaves, is_lower) = (problem.layout.tiles.leaves(rt), half == Half::Lower);
            let term = if is_lower { (f.input(), g.input()) } else { (g.input(), f.input()) };
            let target = (problem.layout.root.clone(), leaves.part());
            rt.submit(update(), (rules.clone(), updates(vec![term]), target, is_lower));
            leaves
        }))
    }

    /// Submits a copy of `alpha A`, perhaps transposed or conjugated.
    fn unfolded(&self, rt: &Runtime, alpha: T, is_transposed: bool, is_conjugated: bool) -> Unfolded<T> {
        let layout = &self.problem.layout;
        let (root, (upper, mirror)) = (layout.root.unfolded(is_transposed), self.leaves(Half::Upper));
        let (source, stored) = (self.problem.source.clone(), leaves_by_clusters(&layout.root));
        let unfolding = Arc::new(Unfolding { source, stored, mirror, alpha, is_transposed, is_conjugated });
        let tiles = Tiles::at(&root, layout.levels.tiles.max(TASK_LEVEL)).into_iter();
        let owner = |tile: &Block| layout.tiles.owner_of(unfolding.origin(tile).1.start);
        let tiles = Tiles(tiles.map(|tile| (tile.clone(), owner(&tile))).collect());
        let leaves = tiles.leaves(rt);
        for (tile, _) in tiles.0 {
            let (range, unfolding) = (unfolding.origin(&tile).1, unfolding.clone());
            let [lower, upper] = [&self.lower, upper].map(|leaves| leaves.part().slice(range.clone()).input());
            rt.spawn((leaves.part().slice(tile.leaves()), lower, upper), move |_, (to, lower, upper)| {
                for (block, to) in tile.leaf_blocks().zip(to) {
                    let (half, own) = unfolding.origin(block);
                    let from = if half == Half::Lower { lower } else { upper };
                    *to = unfolding.leaf(block, half, &from[own.start - range.start]);
                }
                Ok(())
            });
        }
        Unfolded { root, leaves }
    }
}

impl<T: Scalar> Problem<T> {
    /// Refuses a side of another matrix whose clusters are not those of this side.
    pub fn check_meets(&self, along: Along, other: &Problem<T>, other_along: Along) -> Result<(), HMatrixError> {
        let (own, theirs) = (&self.points, &other.points);
        let cause = if own.side(along) != theirs.side(other_along) {
            "their points, extents or groups differ on the side where they meet"
        } else if own.leaf_size != theirs.leaf_size || own.periods != theirs.periods {
            "their leaf sizes or periods differ"
        } else if self.source.order(along) != other.source.order(other_along) {
            "their points wrap around at different places: give all points within one period"
        } else {
            return Ok(());
        };
        Err(HMatrixError::Mismatch(cause.into()))
    }
}

struct Unfolded<T: Scalar> {
    root: Arc<Block>,
    leaves: Leaves<T>,
}

impl<T: Scalar> Unfolded<T> {
    fn input(&self) -> Input<T> {
        (self.root.clone(), self.leaves.part().input())
    }
}

fn leaves_by_clusters(root: &Block) -> HashMap<(Cluster, Cluster), Range<usize>> {
    let (mut found, mut pending) = (HashMap::new(), vec![root]);
    while let Some(block) = pending.pop() {
        found.insert(block.clusters(), block.leaves());
        pending.extend(block.children().iter().map(|child| &**child));
    }
    found
}

/// How the blocks of a copy follow from the stored ones.
struct Unfolding<T> {
    source: Source<T>,
    stored: HashMap<(Cluster, Cluster), Range<usize>>,
    /// That of the upper half.
    mirror: Mirror,
    alpha: T,
    is_transposed: bool,
    is_conjugated: bool,
}

impl<T: Scalar> Unfolding<T> {
    /// The half and the leaves that a block of the copy comes from.
    fn origin(&self, block: &Block) -> (Half, Range<usize>) {
        let (rows, columns) = block.clusters();
        let (rows, columns) = if self.is_transposed { (columns, rows) } else { (rows, columns) };
        match self.stored.get(&(rows, columns)) {
            Some(leaves) => (Half::Lower, leaves.clone()),
            None => (Half::Upper, self.stored[&(columns, rows)].clone()),
        }
    }

    fn leaf(&self, block: &Block, half: Half, stored: &Leaf<T>) -> Leaf<T> {
        // The upper half is stored as its adjoint, which a complex symmetric matrix has as a conjugate.
        let is_upper = half == Half::Upper;
        let is_transposed = self.is_transposed != is_upper;
        let mut leaf = stored.turned(is_transposed, self.is_conjugated != (is_upper && self.mirror == Mirror::Plain));
        let ([rows, columns], source) = (Along::both(self.is_transposed), &self.source);
        let (top, left) = (block.rows().start, block.columns().start);
        leaf.scale(
            self.alpha,
            |i| source.scale_at(rows, top + i).recip(),
            |j| source.scale_at(columns, left + j).recip(),
        );
        match leaf {
            Leaf::LowRank(factors) if is_transposed || source.scaling.is_some() => normalized(&factors),
            leaf => leaf,
        }
    }
}
