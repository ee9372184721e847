//! Sparse matrices from compressed rows.

use crate::scalar::Number;
use crate::{Array, Call, Error, Format, Handle, Info, Method, Report, Result};
use froth::linalg::sparse::{Layout, Solution, SparseMatrix};

/// A matrix in compressed sparse rows, the same on every rank. Columns may come in any order, and duplicates add up.
#[derive(Clone, Copy)]
pub struct Csr<'a> {
    /// The number of columns.
    pub width: usize,
    /// Where each row begins in `columns` and `values`, and where the last one ends.
    pub row_starts: &'a [i64],
    /// The column of each entry.
    pub columns: &'a [i64],
    /// A column that holds the entries.
    pub values: Array<'a>,
    /// What the first row, column and entry are numbered: 0 or 1.
    pub base: i64,
}

/// The number of entries that the starts of the rows promise.
pub fn count_entries(row_starts: &[i64], base: i64) -> Result<usize> {
    if row_starts.first() != Some(&base) {
        return Err(Error::invalid(format!("the first row must start at {base}, the base of the indices")));
    }
    match row_starts.windows(2).position(|pair| pair[1] < pair[0]) {
        Some(row) => Err(Error::invalid(format!("row {} (counting from 1) ends before it starts", row + 1))),
        None => Ok((row_starts[row_starts.len() - 1] - base) as usize),
    }
}

/// A copy of the matrix, of which each rank keeps some rows.
pub fn from_csr(call: &Call, Csr { width, row_starts, columns, values, base }: Csr) -> Result<Handle> {
    let (entries, dim) = (count_entries(row_starts, base)?, (row_starts.len() - 1, width));
    values.expect(values.scalar(), (entries, 1))?;
    if columns.len() != entries {
        return Err(Error::invalid(format!("there are {} column indices for {entries} entries", columns.len())));
    }
    if let Some(at) = columns.iter().position(|&column| column < base || (column - base) as usize >= width) {
        let (number, column) = (at + 1, columns[at]);
        return Err(Error::invalid(format!(
            "entry {number} (counting from 1) has column {column}, outside the {width} columns"
        )));
    }
    call.note(format_args!("{dim:?}; {values}"));
    let (rt, index) = (call.begin()?, |index: i64| (index - base) as usize);
    typed!(values.scalar(), T => {
        let values = values.view::<T>()?;
        let triplets = row_starts.windows(2).enumerate().flat_map(|(row, ends)| {
            (index(ends[0])..index(ends[1])).map(move |at| (row, index(columns[at]), values[[at, 0]]))
        });
        let matrix = SparseMatrix::from_triplets(rt, dim, Layout::by_non_zeros(), triplets)?;
        let info = Info::new(Format::Sparse, T::SCALAR, dim, (matrix.non_zeros() * size_of::<T>()) as u64);
        call.keep(matrix, Some(info))
    })
}

pub(crate) fn deliver<T: Number>(method: Method, solution: Solution<T>, x: Array) -> Result<Report> {
    x.set(solution.x.view())?;
    Ok(Report {
        method,
        iterations: solution.iterations,
        residual: Some(solution.residual),
        backward_error: Some(solution.backward_error),
        componentwise_error: Some(solution.componentwise_error),
        ..Report::default()
    })
}
