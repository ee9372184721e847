//! What the readers of all matrix formats take and give.

use num_complex::Complex64;

use super::error::Fault;
use super::number::DecimalMark;

/// What a file is read as, which may settle what its text leaves open.
#[derive(Clone, Copy)]
pub(super) enum Role {
    Matrix,
    /// For a matrix of `rows` rows, whose own file may show the user's decimal mark.
    RightHandSide {
        rows: usize,
        mark: Option<DecimalMark>,
    },
}

/// Takes the row, column and value of an entry, or says why it cannot.
pub(super) type Visit<'a> = &'a mut dyn FnMut(usize, usize, Complex64) -> Result<(), String>;

/// What is known of a matrix before its entries.
pub(super) struct Header {
    pub rows: usize,
    pub columns: usize,
    pub complex: bool,
    pub sparse_entries: Option<usize>,
    /// The line that declares the size.
    pub line: Option<u64>,
    pub warnings: Vec<Fault>,
}
