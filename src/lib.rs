//! A runtime for recursive dividable tasks.

pub mod io;

pub use {froth_linalg as linalg, ndarray, num_complex};
