//! Matrices of low rank: finding them from a few entries or from products with vectors, and adding them up.
//!
//! Every threshold is an absolute error in the Frobenius norm. Tall factors are stored by rows, so that the part for a
//! range of points is contiguous and products vectorize along the rank.

mod basis;
mod cross;
mod factors;
mod gram;
mod sketch;
#[cfg(test)]
mod tests;
mod thin;
mod vector;

pub use cross::{Entries, cross_approximation};
pub use factors::{LowRank, Term, adjoint, norm, significant_columns, stack, thin_product};
pub use sketch::{Operator, Truncation, compress};
pub use thin::add_thin_product;
pub use vector::with_wide_registers;

// For the solvers. They may change in any release.
#[doc(hidden)]
pub use {sketch::estimated_norm, vector::are_finite};
