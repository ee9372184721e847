//! Cuts that follow geometry: a tree of clusters of points, and the tree of matrix blocks over pairs of clusters.

mod blocks;
mod bounds;
#[cfg(test)]
mod tests;
mod tree;

pub use blocks::{Admissibility, Block};
pub use tree::{Cluster, ClusterError, ClusterTree};
