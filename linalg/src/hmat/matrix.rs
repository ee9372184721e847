//! The H-matrix.

use std::sync::Arc;

use froth_core::{Failure, Pack, Runtime};
use froth_kernels::{Op, Scalar};
use froth_partition::cluster::{Block, ClusterError, ClusterTree, Geometry};
use ndarray::{Array1, Array2, ArrayView2};

use super::HMatrixError;
use super::accuracy::{Accuracy, Stage, check_tolerance};
use super::approximate::Seam;
use super::cursor::Mirror;
use super::layout::Layout;
use super::leaf::Leaf;
use super::metric::Metric;
use super::outline::{Watch, outline};
use super::panels::Ports;
use super::settings::{Settings, Symmetry};
use super::source::{Along, Half, Source};
use super::summary::Summary;
use super::tasks::vectors::{Reading, Vectors};
use super::tasks::{self, Input, Leaves};

/// All that decides the clusters.
#[derive(Clone, PartialEq)]
pub(super) struct Points {
    pub rows: Arc<Geometry>,
    /// Those of a rectangular matrix.
    pub columns: Option<Arc<Geometry>>,
    pub periods: Vec<f64>,
    pub leaf_size: usize,
}

impl Points {
    pub fn side(&self, along: Along) -> &Arc<Geometry> {
        self.columns.as_ref().filter(|_| along == Along::Columns).unwrap_or(&self.rows)
    }

    pub fn tree(&self) -> Result<ClusterTree, ClusterError> {
        ClusterTree::of(&self.rows, self.columns.as_deref(), &self.periods, self.leaf_size)
    }
}

/// All that does not change when a matrix is coarsened or factored.
#[derive(Clone)]
pub(super) struct Problem<T> {
    pub points: Points,
    pub source: Source<T>,
    pub metric: Option<Arc<Metric>>,
    pub settings: Settings,
    /// The positions of the outermost points, in order.
    pub outline: Arc<[usize]>,
    pub watch: Arc<Watch>,
    pub layout: Arc<Layout>,
}

/// A matrix over points, whose blocks between distant points are stored at low rank.
///
/// Start one with [`from_entries`](Self::from_entries) or [`from_blocks`](Self::from_blocks). Vectors are the columns of
/// arrays, in the user's numbering. Every rank makes the same calls with the same arrays, and gets the same results.
pub struct HMatrix<T: Scalar> {
    pub(super) problem: Arc<Problem<T>>,
    pub(super) accuracy: Arc<Accuracy>,
    /// The blocks on and below the diagonal, or all of a rectangular matrix.
    pub(super) lower: Leaves<T>,
    /// The adjoints of the blocks above the diagonal, unless those follow from the ones below.
    pub(super) upper: Option<Leaves<T>>,
    /// How they follow.
    pub(super) mirror: Mirror,
}

impl<T: Scalar> HMatrix<T> {
    /// The matrix with the leaves that `half` gives for each half that it stores.
    pub(super) fn of_halves(
        problem: Arc<Problem<T>>,
        accuracy: Arc<Accuracy>,
        half: impl Fn(Half) -> Leaves<T>,
    ) -> Self {
        let symmetry = problem.settings.symmetry;
        let has_upper = symmetry == Symmetry::None && problem.source.is_square();
        let mirror = if symmetry == Symmetry::ComplexSymmetric { Mirror::Conjugate } else { Mirror::Plain };
        HMatrix { lower: half(Half::Lower), upper: has_upper.then(|| half(Half::Upper)), problem, accuracy, mirror }
    }

    /// Computes the leaves and waits for them. If they show a seam, it starts again under a thorough watch.
    pub(super) fn assemble(
        rt: &Runtime,
        problem: Arc<Problem<T>>,
        accuracy: Arc<Accuracy>,
    ) -> Result<Self, HMatrixError> {
        let matrix = HMatrix::of_halves(problem.clone(), accuracy.clone(), |half| {
            let (shared, accuracy) = (problem.clone(), accuracy.clone());
            problem.new_leaves(rt, &[], move |block, _| shared.leaf(&accuracy, half, block))
        });
        match rt.wait() {
            Ok(()) => Ok(matrix),
            Err(error) if error.downcast::<Seam>().is_some() => {
                drop(matrix);
                HMatrix::assemble(rt, Arc::new(problem.under_thorough_watch(rt)), accuracy)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// The leaves of a half, and the mirror in which they are that.
    pub(super) fn leaves(&self, half: Half) -> (&Leaves<T>, Mirror) {
        match (half, &self.upper) {
            (Half::Lower, _) => (&self.lower, Mirror::Plain),
            (Half::Upper, Some(upper)) => (upper, Mirror::Plain),
            (Half::Upper, None) => (&self.lower, self.mirror),
        }
    }

    /// A half or its adjoint, for a product or a solve.
    pub(super) fn half(&self, half: Half, is_adjoint: bool) -> (Reading, Input<T>) {
        let (leaves, mirror) = self.leaves(half);
        let reading = Reading { mirror, is_adjoint, with_diagonal: half == Half::Lower };
        (reading, (self.problem.layout.root.clone(), leaves.part().input()))
    }

    /// The number of rows.
    pub fn size(&self) -> usize {
        self.dim().0
    }

    /// The numbers of rows and of columns.
    pub fn dim(&self) -> (usize, usize) {
        self.problem.layout.root.dim()
    }

    /// Whether it is known to equal its adjoint: it was declared so, or made from matrices that were.
    pub fn is_hermitian(&self) -> bool {
        self.problem.settings.symmetry == Symmetry::Hermitian
    }

    /// Whether it is known to equal its transpose.
    pub fn is_symmetric(&self) -> bool {
        self.problem.settings.symmetry == if T::IS_COMPLEX { Symmetry::ComplexSymmetric } else { Symmetry::Hermitian }
    }

    /// The tolerance of its compression.
    pub fn tolerance(&self) -> f64 {
        self.accuracy.tolerance
    }

    #[track_caller]
    pub(super) fn assert_square(&self, what: &str) {
        assert!(self.problem.source.is_square(), "{what} needs a matrix with the same points for rows and columns");
    }

    /// `A x`, for each column of `x`.
    #[track_caller]
    pub fn multiply(&self, rt: &Runtime, x: ArrayView2<T>) -> Result<Array2<T>, HMatrixError> {
        self.multiply_with(rt, Op::None, x)
    }

    /// `op(A) x`, for each column of `x`.
    #[track_caller]
    pub fn multiply_with(&self, rt: &Runtime, op: Op, x: ArrayView2<T>) -> Result<Array2<T>, HMatrixError> {
        self.problem.apply(rt, (op, Ports::PRODUCT), x, |is_adjoint, x| self.submit_product(rt, is_adjoint, &x))
    }

    /// Submits `A x` or `Aᴴ x`.
    pub(super) fn submit_product(&self, rt: &Runtime, is_adjoint: bool, x: &Vectors<T>) -> Vectors<T> {
        let y = self.problem.zeros(rt, Along::both(is_adjoint)[0], x.dim().0);
        let upper = self.problem.source.is_square().then(|| self.half(Half::Upper, !is_adjoint));
        for (reading, leaves) in std::iter::once(self.half(Half::Lower, is_adjoint)).chain(upper) {
            tasks::vectors::multiply(rt, 1.0, reading, leaves, x.part().input(), y.part());
        }
        y
    }

    /// The entries on the diagonal.
    ///
    /// # Panics
    /// If the matrix is rectangular.
    #[track_caller]
    pub fn diagonal(&self, rt: &Runtime) -> Result<Array1<T>, HMatrixError> {
        self.assert_square("a diagonal");
        let mut diagonal = self.along_diagonal(rt, |leaf| match leaf {
            Leaf::Dense(entries) => entries.diag().to_vec(),
            _ => unreachable!("a diagonal leaf is dense"),
        })?;
        let [rows, columns] = [Ports::PRODUCT.exit, Ports::PRODUCT.entry].map(|port| self.problem.factor(port));
        diagonal.indexed_iter_mut().for_each(|(row, entry)| *entry *= T::from_f64(rows(row) * columns(row)));
        Ok(diagonal)
    }

    /// A number for each of the user's rows, from the diagonal leaves.
    pub(super) fn along_diagonal(&self, rt: &Runtime, of: fn(&Leaf<T>) -> Vec<T>) -> Result<Array1<T>, HMatrixError> {
        let pieces = self.problem.survey(rt, &self.lower, move |block, leaf| match block.is_diagonal() {
            true => of(leaf),
            false => Vec::new(),
        })?;
        let mut numbers = Array1::zeros(self.size());
        self.problem.source.tree.order().iter().zip(pieces.concat()).for_each(|(&row, number)| numbers[row] = number);
        Ok(numbers)
    }

    /// A copy truncated at `tolerance`, to be factored while this one is kept. A loose one makes a cheap preconditioner.
    pub fn coarsened(&self, rt: &Runtime, tolerance: f64) -> Result<HMatrix<T>, HMatrixError> {
        check_tolerance(tolerance)?;
        Ok(self.copy(rt, tolerance.max(self.tolerance())))
    }

    /// A copy that has this tolerance from now on.
    pub(super) fn copy(&self, rt: &Runtime, tolerance: f64) -> HMatrix<T> {
        let (accuracy, is_coarser) = (Arc::new(self.accuracy.with_tolerance(tolerance)), tolerance > self.tolerance());
        HMatrix::of_halves(self.problem.clone(), accuracy.clone(), |half| {
            let accuracy = accuracy.clone();
            self.problem.new_leaves(rt, &[self.leaves(half).0], move |block, from| match from[0] {
                Leaf::LowRank(factors) if is_coarser => Ok(accuracy.recompressed(factors, block, Stage::Coarsen)),
                leaf => Ok(leaf.clone()),
            })
        })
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
    pub fn new(
        rt: &Runtime,
        points: Points,
        source: Source<T>,
        metric: Option<Arc<Metric>>,
        settings: Settings,
        watch: Watch,
    ) -> Self {
        let largest_block = watch.largest_block(source.tree.order().len());
        let layout = Arc::new(Layout::new(&source.tree, metric.as_deref(), settings, largest_block, rt.ranks()));
        let (outline, watch) = (outline(&source.tree).into(), Arc::new(watch));
        Problem { points, source, metric, settings, outline, watch, layout }
    }

    /// The same, once a seam has shown that its coordinates mislead.
    pub fn under_thorough_watch(&self, rt: &Runtime) -> Self {
        let Problem { points, source, metric, settings, .. } = self.clone();
        Problem::new(rt, points, source, metric, settings, Watch::thorough(&self.source.tree))
    }

    /// Submits the making of leaves, each from its block and from the same leaf of each of `from`.
    pub fn new_leaves(
        &self,
        rt: &Runtime,
        from: &[&Leaves<T>],
        function: impl Fn(&Block, &[&Leaf<T>]) -> Result<Leaf<T>, Failure> + Send + Sync + 'static,
    ) -> Leaves<T> {
        let (leaves, from) = (self.layout.tiles.leaves(rt), from.iter().map(|from| from.part().input()).collect());
        tasks::leaves::assemble(rt, Arc::new(function), self.layout.root.clone(), from, leaves.part());
        leaves
    }

    /// Gives every rank a little about each leaf.
    pub fn survey<U: Pack + Default>(
        &self,
        rt: &Runtime,
        leaves: &Leaves<T>,
        function: impl Fn(&Block, &Leaf<T>) -> U + Send + Sync + 'static,
    ) -> froth_core::Result<Vec<U>> {
        let results = self.layout.tiles.per_leaf(rt, |_| size_of::<U>());
        let function = Arc::new(move |block: &Block, from: &[&Leaf<T>]| Ok(function(block, from[0])));
        tasks::leaves::summarize(rt, function, self.layout.root.clone(), vec![leaves.part().input()], results.part());
        results.into_vec()
    }
}

impl<T: Scalar> std::fmt::Debug for HMatrix<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mut fields = formatter.debug_struct("HMatrix");
        fields.field("dim", &self.dim()).field("tolerance", &self.tolerance()).finish_non_exhaustive()
    }
}
