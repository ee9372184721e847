//! Dense linear algebra as dividable tasks, for real and complex scalars of both precisions.
//!
//! Operations submit their work and return, so a chain of them overlaps. Their operands may be cut into blocks in
//! any ways, alike or not. Only the calls that return numbers wait.
//!
//! ```
//! use froth_core::Runtime;
//! use froth_linalg::dense;
//! use froth_partition::Matrix;
//! use ndarray::array;
//!
//! let rt = Runtime::new()?;
//! let a = Matrix::new(&rt, array![[4.0, 2.0], [2.0, 2.0]]);
//! let b = Matrix::new(&rt, array![[8.0], [6.0]]);
//! dense::cholesky(&rt, a).solve(&rt, &b);
//! assert_eq!(b.into_array()?, array![[1.0], [2.0]]);
//! # Ok::<(), froth_core::Error>(())
//! ```

mod cholesky;
mod condition;
pub(crate) mod cuda;
mod cut;
mod fill;
mod keep;
mod keeper;
mod layout;
mod ldlt;
mod least_squares;
mod lu;
mod panel;
mod pivot;
mod product;
mod qr;
mod rank;
mod reduce;
mod reflect;
mod scaling;
mod solve;
mod source;
mod square;
mod stages;
mod sweep;
mod system;
#[cfg(test)]
mod tests;
mod triangular;

pub use cholesky::{Cholesky, cholesky, potrf};
pub(crate) use condition::one_norm_times;
pub use fill::lower_from_fn;
pub use keeper::Keeper;
pub use layout::default_block;
pub use ldlt::{Ldlt, ldlt};
pub use lu::{Lu, getrf, getrf_perturbed, laswp, lu};
pub use product::{gemm, herk};
pub use qr::{Qr, apply_q, geqrt, geqrt_columns, qr};
pub use reduce::{Norm, map_blocks, norm};
pub use solve::{Method, Solution, SolveOptions, solve, solve_keeping};
pub use source::Source;
pub use triangular::trsm;

/// The real operations in `factor` times the product of `sides` operations on `T`.
fn flops<T: crate::Scalar>(factor: f64, sides: [usize; 3]) -> f64 {
    sides.iter().fold(if T::IS_COMPLEX { 4.0 * factor } else { factor }, |product, &side| product * side as f64)
}
