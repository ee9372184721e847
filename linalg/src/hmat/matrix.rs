//! The H-matrix.

use std::sync::Arc;

use froth_core::Runtime;
use froth_kernels::Scalar;
use froth_partition::cluster::Block;
use ndarray::{Array2, ArrayView2};

use super::HMatrixError;
use super::accuracy::{Accuracy, Stage, check_tolerance};
use super::layout::Layout;
use super::leaf::Leaf;
use super::source::{Half, Source, recompressed};
use super::summary::Summary;
use super::tasks::{self, Input, Leaves};

/// All that does not change when a matrix is coarsened or factored.
pub(super) struct Problem<T> {
    pub source: Source<T>,
    pub layout: Layout,
    pub is_hermitian: bool,
    pub sampled_rows: usize,
}

/// A square matrix over points, whose blocks between distant points are stored at low rank.
///
/// Start one with [`from_entries`](Self::from_entries) or [`from_blocks`](Self::from_blocks). Vectors are the columns of
/// arrays, in the user's numbering. Every rank makes the same calls with the same arrays, and gets the same results.
pub struct HMatrix<T: Scalar> {
    pub(super) problem: Arc<Problem<T>>,
    pub(super) accuracy: Arc<Accuracy>,
    /// The blocks on and below the diagonal.
    pub(super) lower: Leaves<T>,
    /// The adjoints of the blocks above it, unless those are the ones below.
    pub(super) upper: Option<Leaves<T>>,
}

impl<T: Scalar> HMatrix<T> {
    /// Submits the assembly.
    pub(super) fn assemble(rt: &Runtime, problem: Arc<Problem<T>>, accuracy: Accuracy) -> Self {
        let accuracy = Arc::new(accuracy);
        let leaves = |half| {
            let (shared, accuracy) = (problem.clone(), accuracy.clone());
            problem.new_leaves(rt, None, move |block, _| shared.source.leaf(&accuracy, half, block))
        };
        let (lower, upper) = (leaves(Half::Lower), (!problem.is_hermitian).then(|| leaves(Half::Upper)));
        HMatrix { problem, accuracy, lower, upper }
    }

    pub(super) fn lower(&self) -> Input<T> {
        (self.problem.layout.root.clone(), self.lower.part().input())
    }

    pub(super) fn upper(&self) -> Input<T> {
        (self.problem.layout.root.clone(), self.upper.as_ref().unwrap_or(&self.lower).part().input())
    }

    /// The number of rows, and of columns.
    pub fn size(&self) -> usize {
        self.problem.source.tree.order().len()
    }

    /// The tolerance of its compression.
    pub fn tolerance(&self) -> f64 {
        self.accuracy.tolerance
    }

    /// `A x`, for each column of `x`.
    #[track_caller]
    pub fn multiply(&self, rt: &Runtime, x: ArrayView2<T>) -> Result<Array2<T>, HMatrixError> {
        let (layout, order) = (&self.problem.layout, self.problem.source.tree.order());
        let xs = layout.scatter(rt, order, x)?;
        let ys = layout.scatter(rt, order, Array2::zeros(x.dim()).view())?;
        for (x, y) in xs.iter().zip(&ys) {
            tasks::vectors::multiply(rt, 1.0, false, self.lower(), x.part().input(), y.part());
            tasks::vectors::multiply(rt, 1.0, true, self.upper(), x.part().input(), y.part());
        }
        Ok(Layout::gather(order, ys)?)
    }

    /// A copy truncated at `tolerance`, to be factored while this one is kept. A loose one makes a cheap preconditioner.
    pub fn coarsened(&self, rt: &Runtime, tolerance: f64) -> Result<HMatrix<T>, HMatrixError> {
        check_tolerance(tolerance)?;
        let accuracy = Arc::new(self.accuracy.with_tolerance(tolerance.max(self.tolerance())));
        let is_coarser = tolerance > self.tolerance();
        let copy = |from| {
            let accuracy = accuracy.clone();
            self.problem.new_leaves(rt, Some(from), move |block, leaf| match leaf {
                Leaf::LowRank(factors) if is_coarser => {
                    Ok(recompressed(factors, accuracy.truncation(block, Stage::Coarsen)))
                }
                _ => Ok(leaf.clone()),
            })
        };
        let (lower, upper) = (copy(&self.lower), self.upper.as_ref().map(copy));
        Ok(HMatrix { problem: self.problem.clone(), accuracy, lower, upper })
    }

    /// The bytes of its numbers, over all ranks.
    pub fn stored_bytes(&self, rt: &Runtime) -> Result<usize, HMatrixError> {
        Ok(Summary::of(rt, self)?.stored_bytes())
    }

    /// A picture of its blocks and their ranks, with the points in the order of the cluster tree.
    pub fn svg(&self, rt: &Runtime) -> Result<String, HMatrixError> {
        Ok(Summary::of(rt, self)?.svg())
    }
}

impl<T: Scalar> Problem<T> {
    /// Submits the making of leaves, each from its block and from the same leaf of `from`.
    pub fn new_leaves(
        &self,
        rt: &Runtime,
        from: Option<&Leaves<T>>,
        function: impl Fn(&Block, &Leaf<T>) -> Result<Leaf<T>, HMatrixError> + Send + Sync + 'static,
    ) -> Leaves<T> {
        let (leaves, root) = (self.layout.leaves(rt), self.layout.root.clone());
        tasks::leaves::assemble(rt, Arc::new(function), root, from.map(|from| from.part().input()), leaves.part());
        leaves
    }
}

impl<T: Scalar> std::fmt::Debug for HMatrix<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mut fields = formatter.debug_struct("HMatrix");
        fields.field("size", &self.size()).field("tolerance", &self.tolerance()).finish_non_exhaustive()
    }
}
