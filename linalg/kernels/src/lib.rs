//! Sequential numerical kernels, as plain functions on `ndarray` views.
//!
//! They live in a package of their own so that they are compiled once, fully optimized, for each scalar.

mod dense;
mod error;
pub mod lowrank;
mod options;
mod scalar;

pub use dense::*;
pub use error::{NotPositiveDefinite, Singular};
pub use options::{Diagonal, Op, Side, Triangle};
pub use scalar::{Real, Scalar, ScalarTag};
