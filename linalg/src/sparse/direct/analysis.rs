//! What is done once for a pattern, however many matrices have it.

use std::fmt;
use std::sync::Arc;

use froth_core::Runtime;
use serde::{Deserialize, Serialize};

use super::graph::Graph;
use super::ordering::{self, Ordering};
use super::scaling::Scaling;
use super::tree::{Front, Tree};
use super::whole::Whole;
use super::{Factors, matching};
use crate::Scalar;
use crate::sparse::{SparseError, SparseMatrix};

/// A front with more rows than this is worth several tasks.
const MOST_SMALL_ROWS: usize = 384;

/// How a sparse matrix is factored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Method {
    /// `L Lᴴ`, for a symmetric or Hermitian positive definite matrix.
    Cholesky,
    /// `L U`, for any square matrix.
    Lu,
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Method::Cholesky { "cholesky" } else { "lu" })
    }
}

/// The choices of an [`Analysis`].
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct AnalysisOptions {
    ordering: Ordering,
    block: Option<usize>,
}

impl AnalysisOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how the unknowns are ordered.
    pub fn ordering(self, ordering: Ordering) -> Self {
        Self { ordering, ..self }
    }

    /// Cuts large fronts into blocks of at most this side. The default follows the largest front and the machine.
    pub fn block(self, side: usize) -> Self {
        Self { block: Some(side.max(1)), ..self }
    }
}

/// The order of the unknowns and the tree of fronts, for all matrices of one pattern. Clones share it.
#[derive(Clone)]
pub struct Analysis {
    pub(super) tree: Arc<Tree>,
    pub(super) block: Option<usize>,
    /// The fingerprint of the matrix that was analysed, and the scaling that was found on the way.
    scaling: Option<Arc<(u64, Scaling)>>,
}

impl Analysis {
    /// Analyses a square matrix, on all ranks together. Its values decide only which rows change places, for LU.
    ///
    /// Fails with [`SparseError::StructurallySingular`] if no values could make the pattern regular.
    ///
    /// # Panics
    /// If the matrix is not square.
    #[track_caller]
    pub fn new<T: Scalar>(rt: &Runtime, a: &SparseMatrix<T>, options: AnalysisOptions) -> Result<Self, SparseError> {
        assert!(a.dim().0 == a.dim().1, "only a square matrix can be factored, not shape {:?}", a.dim());
        let whole = Whole::of(rt, a)?;
        let matching = matching::best(&whole).map_err(|row| SparseError::StructurallySingular { row })?;
        let graph = || Graph::new(whole.entries().map(|(i, j, _)| (i, j)), &matching.columns);
        // One rank orders, since METIS need not give all the same answer.
        let own = (rt.rank() == 0).then(|| tree(&graph(), &matching.columns, options));
        let tree = if rt.ranks() == 1 { own } else { rt.all_gather(&own)?.swap_remove(0) };
        let tree = Arc::new(tree.expect("rank 0 has it").map_err(SparseError::Entries)?);
        Ok(Self { tree, block: options.block, scaling: Some(Arc::new((whole.fingerprint(), matching.scaling))) })
    }

    /// Analyses the rows and columns of a square matrix's entries, with no runtime. The diagonal and mirror images are implied.
    ///
    /// No row changes its place, which suits positive definite matrices and those with a strong diagonal. All ranks that
    /// factor with it must give the same pattern, and use the same C library.
    pub fn of_pattern(
        order: usize,
        entries: impl IntoIterator<Item = (usize, usize), IntoIter: Clone>,
        options: AnalysisOptions,
    ) -> Result<Self, SparseError> {
        let entries = entries.into_iter();
        if order > froth_core::MAX_EXTENT {
            return Err(SparseError::Entries(format!("a matrix has at most {} rows", froth_core::MAX_EXTENT)));
        }
        if let Some(at) = entries.clone().find(|&(i, j)| i.max(j) >= order) {
            return Err(SparseError::Entries(format!("the entry {at:?} is outside a matrix of {order} rows")));
        }
        let matched = Vec::from_iter(0..order as u32);
        let tree = tree(&Graph::new(entries, &matched), &matched, options).map_err(SparseError::Entries)?;
        Ok(Self::of_tree(tree, options.block))
    }

    pub(super) fn of_tree(tree: Tree, block: Option<usize>) -> Self {
        Self { tree: Arc::new(tree), block, scaling: None }
    }

    /// Factors a matrix of this pattern, or of a part of it, and waits for that.
    ///
    /// It refuses factors that cannot fit in the ranks' memory before it allocates them. Cholesky fails with
    /// [`SparseError::NotPositiveDefinite`] or [`SparseError::Unsuited`] where LU should be tried.
    ///
    /// # Panics
    /// If the matrix has another shape.
    #[track_caller]
    pub fn factor<T: Scalar>(
        &self,
        rt: &Runtime,
        a: &SparseMatrix<T>,
        method: Method,
    ) -> Result<Factors<T>, SparseError> {
        let n = self.tree.order();
        assert!(a.dim() == (n, n), "the analysis is of shape {:?}, and the matrix of {:?}", (n, n), a.dim());
        self.check_memory::<T>(rt, method)?;
        let whole = Whole::of(rt, a)?;
        let scaling = match method {
            Method::Cholesky => {
                self.check_for_cholesky(&whole, a.is_hermitian())?;
                Scaling::by_diagonal(&whole)
            }
            Method::Lu => match self.scaling.as_deref().filter(|known| known.0 == whole.fingerprint()) {
                Some((_, scaling)) => scaling.clone(),
                None => matching::best(&whole).map_err(|row| SparseError::StructurallySingular { row })?.scaling,
            },
        };
        Factors::compute(rt, self, method, whole, scaling)
    }

    /// Whether the matrix that was analysed may be positive definite, as far as the sizes of its entries tell.
    #[doc(hidden)]
    pub fn suits_cholesky(&self) -> bool {
        self.tree.row_positions == self.tree.column_positions
    }

    fn check_for_cholesky<T: Scalar>(&self, a: &Whole<T>, is_hermitian: bool) -> Result<(), SparseError> {
        if let Some((i, j)) = (!is_hermitian).then(|| a.first_asymmetry()).flatten() {
            return Err(SparseError::Unsuited(format!(
                "Cholesky needs a symmetric or Hermitian matrix, and the entry in row {} and column {} (counted from 1) \
                 differs from its mirror image",
                i + 1,
                j + 1
            )));
        }
        match self.tree.row_positions.iter().zip(&self.tree.column_positions).position(|(row, column)| row != column) {
            None => Ok(()),
            Some(row) => Err(SparseError::Unsuited(format!(
                "the matrix that was analysed is not positive definite: its diagonal entry in row {} (counted from 1) is \
                 too small",
                row + 1
            ))),
        }
    }

    pub(super) fn check_memory<T: Scalar>(&self, rt: &Runtime, method: Method) -> Result<(), SparseError> {
        let available = rt.all_gather(&rt.memory())?.into_iter().fold(0, u64::saturating_add);
        let needed = self.bytes::<T>(method);
        if needed > available && !rt.has_disk() { Err(SparseError::TooLarge { needed, available }) } else { Ok(()) }
    }

    /// The entries of `L`, and for LU those of `U`, with the diagonal once. Zeros that fronts store are counted.
    pub fn factor_entries(&self, method: Method) -> u64 {
        let below = |front: &Front| (front.pivots * (front.pivots - 1) / 2 + front.pivots * front.boundary) as u64;
        self.tree.order() as u64 + triangles(method) * self.tree.fronts.iter().map(below).sum::<u64>()
    }

    /// The real operations of a factorization.
    pub fn flops<T: Scalar>(&self, method: Method) -> f64 {
        flops_factor::<T>(method) * self.tree.fronts.iter().map(Front::flops).sum::<f64>()
    }

    /// The memory that a factorization needs on all ranks together, at the least: the factors, and the largest update.
    pub fn bytes<T: Scalar>(&self, method: Method) -> u64 {
        let boundary = self.tree.fronts.iter().map(|front| front.boundary as u64).max().unwrap_or(0);
        let entries = self.factor_entries(method) + triangles(method) * (boundary * boundary / 2);
        entries.saturating_mul(size_of::<T>() as u64)
    }
}

fn triangles(method: Method) -> u64 {
    if method == Method::Lu { 2 } else { 1 }
}

/// The operations of a method over those of a real Cholesky factorization.
pub(super) fn flops_factor<T: Scalar>(method: Method) -> f64 {
    triangles(method) as f64 * if T::IS_COMPLEX { 4.0 } else { 1.0 }
}

fn tree(graph: &Graph, matched: &[u32], options: AnalysisOptions) -> Result<Tree, String> {
    let most_rows = options.block.map_or(MOST_SMALL_ROWS, |side| side.min(MOST_SMALL_ROWS));
    Ok(Tree::new(graph, matched, &ordering::eliminate(graph, options.ordering)?, most_rows))
}
