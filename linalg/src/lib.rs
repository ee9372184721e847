//! Solvers written as dividable tasks.

pub use froth_kernels::{Real, Scalar};
pub mod krylov;
