//! Files of matrices and of named columns: Matrix Market, NumPy's `.npy` and CSV, each plain or gzipped.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("a.mtx.gz");
//! let a = froth::ndarray::array![[4.0, 1.0], [1.0, 3.0]];
//! froth::io::write_matrix(&path, a.view())?;
//! assert_eq!(froth::io::read_matrix::<f64>(&path)?, a);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`MatrixFile`] streams the entries instead, so that a rank keeps only those that it owns.

mod error;
mod fields;
mod grid;
mod lines;
mod market;
mod matrix;
mod memory;
mod npy;
mod number;
mod output;
mod source;
mod table;
mod table_layout;

pub use error::Error;
pub use matrix::{MatrixFile, read_matrix};
pub use output::{replace_file, write_matrix, write_table};
pub use table::Table;

// For the command line. They may change in any release.
#[doc(hidden)]
pub use {
    memory::{format_bytes, memory_limit},
    output::check_writable,
};
