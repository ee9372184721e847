//! A matrix file of any format, told by its content.

use std::path::{Path, PathBuf};

use froth_linalg::Scalar;
use ndarray::{Array2, ShapeBuilder};
use num_complex::Complex64;

use super::boeing::Boeing;
use super::error::{Error, Fault};
use super::grid::Grid;
use super::header::{Header, Role, Visit};
use super::memory::{format_bytes, memory_limit};
use super::npz::Npz;
use super::source::{Source, ZIP_MAGIC};
use super::{market, npy};

enum Format {
    Market(market::Banner),
    Boeing(Boeing),
    Npy,
    Npz(Npz),
    Grid(Grid),
}

/// An open matrix file, whose entries can be streamed any number of times, in constant memory.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("a.mtx");
/// # std::fs::write(&path, "%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n1 1 4\n2 1 1\n")?;
/// let mut file = froth::io::MatrixFile::open(&path)?;
/// let mut row_sums = vec![0.0; file.rows()];
/// file.for_each_entry(|row, _column, value: f64| row_sums[row] += value)?;
/// assert_eq!(row_sums, [5.0, 1.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct MatrixFile {
    path: PathBuf,
    source: Source,
    format: Format,
    header: Header,
}

impl MatrixFile {
    /// Opens a Matrix Market, Harwell-Boeing, Rutherford-Boeing, `.npy`, `.npz` or CSV file, plain or gzipped, and reads its shape.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        Self::parse(path, Role::Matrix).map_err(|fault| fault.in_file(path))
    }

    /// Opens a right-hand side for this matrix, whose rows and decimal mark settle what a CSV file leaves open: whether
    /// `1,5` is one number or two, and whether a first row `0` is a header.
    pub fn open_right_hand_side(&self, path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let mark = if let Format::Grid(grid) = &self.format { grid.shown_mark() } else { None };
        Self::parse(path, Role::RightHandSide { rows: self.rows(), mark }).map_err(|fault| fault.in_file(path))
    }

    fn parse(path: &Path, role: Role) -> Result<Self, Fault> {
        let source = Source::open(path)?;
        let start = source.start()?;
        let (format, header) = if start.starts_with(npy::MAGIC) {
            (Format::Npy, npy::Array::read(source.bytes())?.header()?)
        } else if start.starts_with(ZIP_MAGIC) {
            Npz::read(&source).map(|(file, header)| (Format::Npz(file), header))?
        } else if let Some((banner, header)) = market::Banner::read(&mut source.lines())? {
            (Format::Market(banner), header)
        } else if let Some((file, header)) = Boeing::read(&mut source.lines())? {
            (Format::Boeing(file), header)
        } else {
            // Without its banner, a coordinate file would pass for a matrix of three columns.
            match super::output::extension(path).as_str() {
                "mtx" | "mm" => return Err(market::missing_banner()),
                name @ ("npy" | "npz" | "hb" | "rb" | "rua" | "rsa" | "rra" | "cua" | "csa" | "psa" | "pua") => {
                    return Err(Fault::new(None, format!("the file does not start as a .{name} file does")));
                }
                _ => Grid::read(&source, role).map(|(grid, header)| (Format::Grid(grid), header))?,
            }
        };
        if header.rows == 0 || header.columns == 0 {
            return Err(Fault::new(header.line, format!("the matrix is empty: {} x {}", header.rows, header.columns)));
        }
        Ok(Self { path: path.to_owned(), source, format, header })
    }

    /// The path that it was opened by.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The number of rows, as declared: check it against [`memory_limit`] before allocating by it.
    pub fn rows(&self) -> usize {
        self.header.rows
    }

    /// The number of columns, as declared. A vector has one.
    pub fn columns(&self) -> usize {
        self.header.columns
    }

    /// Whether the values are stored as complex numbers.
    pub fn is_complex(&self) -> bool {
        self.header.complex
    }

    /// For a sparse format, the most entries that [`for_each_entry`](Self::for_each_entry) visits.
    pub fn sparse_entries(&self) -> Option<usize> {
        self.header.sparse_entries
    }

    /// Messages for the user about what is odd in the file.
    pub fn warnings(&self) -> Vec<String> {
        self.header.warnings.iter().map(|warning| warning.clone().in_file(&self.path).to_string()).collect()
    }

    /// A number that tells apart files of different content. Ranks that each read their own copy can compare it.
    #[doc(hidden)]
    pub fn checksum(&self) -> Result<u64, Error> {
        self.source.checksum().map_err(|error| Fault::from(error).in_file(&self.path))
    }

    /// An error about the matrix's size, which names the line that declares it.
    #[doc(hidden)]
    pub fn size_error(&self, cause: impl Into<String>) -> Error {
        Fault::new(self.header.line, cause).in_file(&self.path)
    }

    /// Calls `visit` with the row, column and finite value of each entry, counting from 0, in the file's order.
    ///
    /// Entries that a symmetry implies are visited too. A position may come several times, and then its values add up.
    /// After an error, discard what was visited.
    pub fn for_each_entry<T: Scalar>(&mut self, mut visit: impl FnMut(usize, usize, T)) -> Result<(), Error> {
        self.entries(&mut |row, column, value| convert(value).map(|value| visit(row, column, value)))
    }

    /// The whole matrix, in column-major order. A size that cannot fit in memory is refused.
    pub fn to_array<T: Scalar>(&mut self) -> Result<Array2<T>, Error> {
        let Header { rows, columns, .. } = self.header;
        let (bytes, limit) = (rows as f64 * columns as f64 * size_of::<T>() as f64, memory_limit() as f64);
        if bytes > limit.min(isize::MAX as f64) {
            let (bytes, limit) = (format_bytes(bytes), format_bytes(limit));
            return Err(self.size_error(format!(
                "a {rows} x {columns} matrix is too large: it needs {bytes} of memory, of {limit}"
            )));
        }
        let mut array = Array2::from_shape_vec((rows, columns).f(), bytemuck::zeroed_vec::<T>(rows * columns))
            .expect("the vector has the length of the shape");
        self.entries(&mut |row, column, value| {
            array[[row, column]] += convert(value)?;
            if array[[row, column]].is_finite() { Ok(()) } else { Err("the sum of the duplicates overflows".into()) }
        })?;
        Ok(array)
    }

    fn entries(&mut self, visit: Visit) -> Result<(), Error> {
        let Self { source, format, header, path } = self;
        let visit: Visit = &mut |row, column, value| match row < header.rows && column < header.columns {
            true => visit(row, column, value),
            false => Err("the file changed while it was read".into()),
        };
        let result = match format {
            Format::Market(banner) => banner.entries(source, visit),
            Format::Boeing(file) => file.entries(header, source, visit),
            Format::Npy => npy::Array::read(source.bytes()).and_then(|array| array.entries(visit)),
            Format::Npz(file) => file.entries(header, source, visit),
            Format::Grid(grid) => grid.entries(source, visit),
        };
        result.map_err(|fault| fault.in_file(path))
    }
}

fn convert<T: Scalar>(value: Complex64) -> Result<T, String> {
    let converted = T::from_parts(T::Real::from_f64(value.re), T::Real::from_f64(value.im));
    if !T::IS_COMPLEX && value.im != 0.0 {
        Err("the value is complex, where a real one is needed".into())
    } else if !converted.is_finite() {
        Err("the value is too large for single precision".into())
    } else {
        Ok(converted)
    }
}

/// Reads a whole file of any format that [`MatrixFile::open`] takes. A vector gives one column.
pub fn read_matrix<T: Scalar>(path: impl AsRef<Path>) -> Result<Array2<T>, Error> {
    MatrixFile::open(path)?.to_array()
}
