//! Solvers written as dividable tasks.

pub use dense::{cholesky, lu, qr, solve};
pub use froth_kernels::{Diagonal, NotPositiveDefinite, Op, Real, Scalar, Side, Singular, Triangle};
pub mod dense;
pub mod hmat;
pub mod kernels;
pub mod krylov;
pub mod sparse;
#[doc(hidden)]
pub mod stored;
pub mod tensor;
