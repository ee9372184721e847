//! What can go wrong with a sparse matrix.

use crate::krylov::Progress;
use crate::{NotPositiveDefinite, Singular};

/// Why a sparse matrix could not be made, or a system solved. Every rank gets the same one.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SparseError {
    /// The entries could not be read, or are not those of a matrix of this shape.
    #[error("{0}")]
    Entries(String),
    /// A diagonal entry is not positive.
    #[error("the matrix is not positive definite: its diagonal entry in row {} (counted from 1) is not positive", row + 1)]
    Diagonal {
        /// The first such row, counted from 0.
        row: usize,
    },
    /// Conjugate gradients broke down, or ran out of iterations.
    #[error(
        "conjugate gradients stopped at a relative residual of {:.2e} after {} iterations: {}{}",
        progress.residual,
        progress.iterations,
        progress.ending,
        if *is_hermitian { "" } else { "; the method needs a symmetric or Hermitian matrix, which this is not" }
    )]
    NotConverged {
        /// Why, and the residual reached.
        progress: Progress,
        /// Whether the matrix is symmetric or Hermitian, as the method needs.
        is_hermitian: bool,
    },
    /// GMRES broke down, or ran out of iterations.
    #[error("GMRES stopped at a relative residual of {:.2e} after {} iterations: {}", .0.residual, .0.iterations, .0.ending)]
    GmresStopped(Progress),
    /// No values could make a matrix of this pattern regular.
    #[error(
        "the matrix is structurally singular: row {} (counted from 1) has no entry in a column that other rows do not need",
        row + 1
    )]
    #[non_exhaustive]
    StructurallySingular {
        /// A row that is empty, or else one of some rows that have too few columns between them. It is counted from 0.
        row: usize,
    },
    /// Cholesky met a pivot that is not positive.
    #[error(transparent)]
    NotPositiveDefinite(NotPositiveDefinite),
    /// Cholesky cannot take the matrix, or its analysis, for this reason.
    #[error("{0}")]
    Unsuited(String),
    /// LU met a pivot that is not finite, or a column of zeros.
    #[error(transparent)]
    Singular(Singular),
    /// The factors cannot fit in memory, and there is no disk.
    #[error(
        "the factors are too large: they need {needed} bytes, and the ranks have {available}; a disk keeps the rest"
    )]
    #[non_exhaustive]
    TooLarge {
        /// In bytes.
        needed: u64,
        /// The bytes of all ranks together.
        available: u64,
    },
    /// Refinement did not reach a small error.
    #[error(
        "refinement leaves a componentwise error of {error:.1e}, with {perturbed} perturbed pivots: the matrix is \
         numerically singular, or needs pivots from outside their fronts"
    )]
    #[non_exhaustive]
    Inaccurate {
        /// The largest `|b - A x| / (|A| |x| + |b|)` of a row.
        error: f64,
        /// How many pivots were too small.
        perturbed: usize,
    },
    /// A task failed, or the job has ended.
    #[error(transparent)]
    Runtime(#[from] froth_core::Error),
}
