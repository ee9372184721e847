//! Why an H-matrix cannot be built, factored or solved with.

use froth_core::{Error, Runtime};
use froth_partition::cluster::ClusterError;
use serde::{Deserialize, Serialize};

/// What went wrong. Rows and columns are in the user's numbering, from 0; messages count them from 1.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum HMatrixError {
    /// A setting is out of its range.
    #[error("{0}")]
    Setting(String),
    /// An entry is infinite or NaN.
    #[error("the entry in row {}, column {} (counting from 1) is not finite", row + 1, column + 1)]
    NotFinite {
        /// The entry's row.
        row: usize,
        /// The entry's column.
        column: usize,
    },
    /// A diagonal entry is so large or so small that its square cannot be computed with.
    #[error("the entries of row {} (counting from 1) have size {size:.1e}: scale the matrix towards 1", row + 1)]
    OutOfRange {
        /// The entry's row.
        row: usize,
        /// Its absolute value.
        size: f64,
    },
    /// A matrix that was declared Hermitian is not.
    #[error("the matrix is not Hermitian: see row {}, column {} (counting from 1) and its mirror image", row + 1, column + 1)]
    NotHermitian {
        /// The row of an entry that differs from its mirror image.
        row: usize,
        /// Its column.
        column: usize,
    },
    /// A block between distant points has no low rank, and is too large to be stored dense.
    #[error(
        "the matrix is not smooth between distant points: the block of side {size} around row {}, column {} \
         (counting from 1) does not compress; loosen the tolerance or lower the admissibility",
        row + 1,
        column + 1
    )]
    NotCompressible {
        /// A row of the block.
        row: usize,
        /// A column of the block.
        column: usize,
        /// Its number of rows.
        size: usize,
    },
    /// Two rows have the same point and the same entries, so the matrix is singular.
    #[error(
        "rows {} and {} (counting from 1) are the same point and have the same entries, so the matrix is singular: \
         remove one, or add a nugget to the diagonal",
        first + 1,
        second + 1
    )]
    DuplicatePoints {
        /// The earlier row.
        first: usize,
        /// The later row.
        second: usize,
    },
    /// Cholesky met a pivot that is not positive, and tighter tolerances did not help.
    #[error("the matrix is not positive definite: the pivot of row {} (counting from 1) is not positive", row + 1)]
    NotPositiveDefinite {
        /// The pivot's row.
        row: usize,
    },
    /// LU or LDLᵀ met a zero pivot, and tighter tolerances did not help.
    #[error(
        "the matrix is singular, or needs row exchanges between distant points: there is no pivot for unknown {} \
         (counting from 1)",
        row + 1
    )]
    Singular {
        /// The unknown that has no pivot.
        row: usize,
    },
    /// The factors do not solve the exact system, and tighter tolerances did not help.
    #[error(
        "the factors leave a residual of {residual:.1e} even at tolerance {tolerance:.0e}: the matrix is nearly \
         singular, or needs row exchanges between distant points"
    )]
    Inaccurate {
        /// The relative residual of a solve with a random right-hand side.
        residual: f64,
        /// The last tolerance tried.
        tolerance: f64,
    },
    /// A vector has an entry that is infinite or NaN.
    #[error("row {} of vector {} (counting from 1) is not finite", row + 1, column + 1)]
    VectorNotFinite {
        /// The entry's row.
        row: usize,
        /// The vector's column.
        column: usize,
    },
    /// An iteration ended before its tolerance.
    #[error("no convergence after {iterations} iterations, at a residual of {residual:.1e}: {cause}")]
    NotConverged {
        /// The steps taken.
        iterations: usize,
        /// The relative residual reached.
        residual: f64,
        /// Why it ended.
        cause: crate::krylov::Ending,
    },
    /// A task failed for another reason, such as a panic in the user's function.
    #[error(transparent)]
    Runtime(Error),
    /// A complex matrix that was declared symmetric is not.
    #[error("the matrix is not symmetric: see row {}, column {} (counting from 1) and its mirror image", row + 1, column + 1)]
    #[non_exhaustive]
    NotSymmetric {
        /// The row of an entry that differs from its mirror image.
        row: usize,
        /// Its column.
        column: usize,
    },
    /// Two H-matrices cannot be added or multiplied.
    #[error("the H-matrices do not fit each other: {0}")]
    Mismatch(String),
    /// The points cannot be clustered.
    #[error(transparent)]
    #[serde(skip)] // Every rank finds this by itself. A skipped variant must come last.
    Points(#[from] ClusterError),
}

impl From<Error> for HMatrixError {
    fn from(error: Error) -> Self {
        error.downcast().unwrap_or(HMatrixError::Runtime(error))
    }
}

impl From<HMatrixError> for Error {
    fn from(error: HMatrixError) -> Self {
        match error {
            HMatrixError::Runtime(error) => error,
            HMatrixError::Points(error) => Error::new(error),
            error => Error::typed(error),
        }
    }
}

/// Gives every rank the first rank's error, if any has one. Each rank calls the user's functions for itself between tasks,
/// and those may fail on one rank alone.
pub(super) fn agreed<T>(rt: &Runtime, own: Result<T, HMatrixError>) -> Result<T, HMatrixError> {
    let errors = rt.all_gather(&own.as_ref().err().cloned().map(Error::from))?;
    errors.into_iter().flatten().next().map_or(own, |error| Err(error.into()))
}
