//! Data and its cuts.

pub mod cluster;
