//! Hierarchical matrices: dense matrices over points, stored, multiplied and factored in nearly linear time.
//!
//! ```
//! use froth_core::Runtime;
//! use froth_linalg::hmat::HMatrix;
//! use ndarray::Array2;
//!
//! # fn main() -> froth_core::Result<()> {
//! let rt = Runtime::new()?;
//! let points = Array2::from_shape_fn((2000, 1), |(i, _)| i as f64);
//! let covariance = |i: usize, j: usize| (-(i.abs_diff(j) as f64) / 100.0).exp();
//! let factors = HMatrix::from_entries(points.view(), covariance).hermitian().assemble(&rt)?.cholesky(&rt)?;
//! let solution = factors.solve(&rt, Array2::ones((2000, 1)).view())?;
//! assert!(solution.residual < 1e-6);
//! # Ok(())
//! # }
//! ```

mod accuracy;
mod algebra;
mod approximate;
mod builder;
mod cursor;
mod echo;
mod eliminate;
mod error;
mod exact;
mod factors;
mod iterate;
mod layout;
mod leaf;
mod matrix;
mod metric;
mod once;
mod outline;
mod panels;
mod pivot;
mod product;
mod residual;
mod sample;
mod scaling;
mod settings;
mod source;
mod spread;
mod stored;
mod strips;
mod sum;
mod summary;
mod suspects;
mod tasks;
#[cfg(test)]
mod tests;
mod triangle;

pub use builder::Builder;
pub use error::HMatrixError;
pub use factors::Factors;
pub use froth_partition::cluster::{ClusterError, Geometry};
pub use matrix::HMatrix;
pub use residual::Solution;

pub use crate::krylov::Stop;
