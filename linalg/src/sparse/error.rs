//! What can go wrong with a sparse matrix.

use crate::krylov::Progress;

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
    /// A task failed, or the job has ended.
    #[error(transparent)]
    Runtime(#[from] froth_core::Error),
}
