//! The options that an H-matrix keeps from its builder.

/// What the upper triangle has to do with the lower one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Symmetry {
    None,
    /// A real symmetric matrix counts as this.
    Hermitian,
    ComplexSymmetric,
}

/// The options that outlive the builder.
#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub symmetry: Symmetry,
    pub admissibility: f64,
    pub tile_size: Option<usize>,
    pub sampled_rows: usize,
    pub checks_solves: bool,
}
