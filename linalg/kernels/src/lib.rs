//! Sequential numerical kernels, as plain functions on `ndarray` views.
//!
//! They live in a package of their own so that they are compiled once, fully optimized, for each scalar.
