//! Contractions of tensors in index notation, with their mapping to the ranks chosen apart.
//!
//! ```
//! use froth_core::Runtime;
//! use froth_linalg::tensor::contract;
//! use froth_partition::{Placement, Tensor};
//!
//! let rt = Runtime::new()?;
//! let a = Tensor::from_fn(&rt, (4, 5, 6), Placement::boxes([2, 2, 2]), |(i, j, k)| (i + j + k) as f64);
//! let b = Tensor::from_fn(&rt, (6, 3), Placement::single(), |_| 1.0);
//! let c = contract(&rt, "ijk,kl->ijl", [(&a).into(), (&b).into()])?;
//! assert_eq!(c.into_array()?[[1, 2, 0]], 33.0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod contraction;
mod error;
mod expression;
mod leaf;
mod loops;
mod mapping;
mod plan;
mod schedule;
mod sparse;
mod task;
#[cfg(test)]
mod tests;

pub use contraction::{Contraction, Operand, contract};
pub use error::ContractError;
pub use expression::Expression;
pub use schedule::{Role, Schedule};
