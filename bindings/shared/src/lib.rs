//! What the C and Python bindings share.
//!
//! Objects are known by [`Handle`]s, and the scalar of an [`Array`] is a value. So no function here is generic over
//! scalars, and the solvers are compiled once for both bindings. Each operation takes a [`Call`], checks its arguments on
//! this rank, and then [begins](Call::begin) together with the other ranks.

#[macro_use]
mod scalar;

mod array;
mod call;
pub mod dense;
mod error;
pub mod factors;
pub mod hmatrix;
pub mod matrix;
pub mod scalapack;
mod session;
pub mod sparse;
pub mod tasks;

pub use array::Array;
pub use call::{Call, call, refuse_in_callback};
pub use error::{Error, Result, Status, guarded};
pub use froth;
pub use scalar::Scalar;
pub use session::{Decide, Format, Garbage, Handle, Info, RuntimeOptions, Session, attach};

pub use froth::linalg::Op;

/// A way to solve a system.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Method {
    #[default]
    Auto,
    Cholesky,
    Ldlt,
    Lu,
    Qr,
    Cg,
    Gmres,
}

impl Method {
    fn unsuited(self, what: &str) -> Error {
        Error::invalid(format!("the method {} does not suit {what}", format!("{self:?}").to_lowercase()))
    }
}

/// How a solve went. What its method does not measure is `None`.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Report {
    pub method: Method,
    pub iterations: usize,
    pub rank: Option<usize>,
    pub is_singular: bool,
    pub residual: Option<f64>,
    pub backward_error: Option<f64>,
    pub componentwise_error: Option<f64>,
    pub condition: Option<f64>,
    pub log_det: Option<f64>,
}
