//! Files of matrices and of named columns: Matrix Market, Harwell-Boeing, `.npy`, `.npz` and CSV, each plain or gzipped.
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

mod ambiguity;
mod boeing;
mod decimal_commas;
mod error;
mod fields;
mod fortran;
mod grid;
mod header;
mod heading;
mod layout;
mod lines;
mod market;
mod matrix;
mod memory;
mod npy;
mod npz;
mod number;
mod output;
mod rows;
mod sample;
mod source;
mod symmetry;
mod table;
mod top;
mod triplets;
mod whole_table;

pub use error::Error;
pub use matrix::{MatrixFile, read_matrix};
pub use output::{replace_file, write_matrix, write_table};
pub use table::Table;

// For the command line. They may change in any release.
#[doc(hidden)]
pub use {
    fields::split_names,
    memory::{format_bytes, memory_limit},
    output::{check_writable, table_separator},
    whole_table::WholeTable,
};
