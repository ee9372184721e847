//! Zip archives of `.npy` arrays: SciPy's sparse matrices, and NumPy's `savez` of one array.

use std::io::{self, BufReader, Read};

use num_complex::Complex64;
use zip::ZipArchive;
use zip::read::ZipFile;

use super::error::{Fault, quote};
use super::header::{Header, Visit};
use super::npy::{self, Array};
use super::source::{Cursor, Source};

type Archive<'a> = ZipArchive<Cursor<'a>>;
type Member<'a, 'b> = Array<BufReader<ZipFile<'b, Cursor<'a>>>>;

pub(super) enum Npz {
    /// The name of the only array.
    Dense(String),
    /// CSR, or BSR with blocks of these sides.
    Rows {
        block: [usize; 2],
    },
    Columns,
    Coordinates,
    Diagonals,
}

fn fault(cause: impl Into<String>) -> Fault {
    Fault::new(None, cause)
}

fn open(source: &Source) -> Result<Archive<'_>, Fault> {
    ZipArchive::new(source.cursor())
        .map_err(|error| fault(format!("the zip archive is damaged or cut short ({error})")))
}

fn bytes<'a, 'b>(archive: &'b mut Archive<'a>, name: &str) -> Result<BufReader<ZipFile<'b, Cursor<'a>>>, Fault> {
    let file = archive.by_name(&format!("{name}.npy"));
    file.map(BufReader::new).map_err(|error| fault(format!("cannot read the array {}: {error}", quote(name))))
}

fn member<'a, 'b>(archive: &'b mut Archive<'a>, name: &str) -> Result<Member<'a, 'b>, Fault> {
    Array::read(bytes(archive, name)?)
}

impl Npz {
    pub fn read(source: &Source) -> Result<(Self, Header), Fault> {
        let archive = &mut open(source)?;
        let names: Vec<String> =
            archive.file_names().filter_map(|name| Some(name.ok()?.strip_suffix(".npy")?.to_owned())).collect();
        match &names[..] {
            [] => return Err(fault("the file is a zip archive, such as .xlsx: extract it, or save the data as CSV")),
            [name] => return Ok((Self::Dense(name.clone()), member(archive, name)?.header()?)),
            _ if names.iter().any(|name| name == "format") => {}
            _ => {
                let shown: Vec<_> = names.iter().take(10).map(|name| quote(name)).collect();
                return Err(fault(format!(
                    "the .npz file holds several arrays ({}): save the matrix alone, with numpy.save or scipy.sparse.save_npz",
                    shown.join(", ")
                )));
            }
        }
        let format = npy::read_text(bytes(archive, "format")?)?;
        let [rows, columns] = {
            let mut shape = member(archive, "shape")?;
            if shape.shape != [2] {
                return Err(fault("the sparse array does not have two dimensions: reshape it to a matrix"));
            }
            let sides = [index(&mut shape, "shape", usize::MAX)?, index(&mut shape, "shape", usize::MAX)?];
            finish(shape)?;
            sides
        };
        let data = member(archive, "data")?;
        let tiles = |side: usize, block: usize| block > 0 && side.is_multiple_of(block);
        let npz = match (format.as_str(), &data.shape[..]) {
            ("csr", [_]) => Self::Rows { block: [1, 1] },
            ("bsr", &[_, height, width]) if tiles(rows, height) && tiles(columns, width) && !data.column_major => {
                Self::Rows { block: [height, width] }
            }
            ("csc", [_]) => Self::Columns,
            ("coo", [_]) => Self::Coordinates,
            ("dia", [_, _]) => Self::Diagonals,
            (_, shape) => {
                let format = quote(&format);
                return Err(fault(format!(
                    "the sparse format {format} with data of shape {shape:?} cannot be read: save it as CSR"
                )));
            }
        };
        let (complex, sparse_entries) = (data.complex, Some(data.length()));
        Ok((npz, Header { rows, columns, complex, sparse_entries, line: None, warnings: Vec::new() }))
    }

    /// Reads the arrays side by side, so that none is held in memory.
    pub fn entries(&self, header: &Header, source: &Source, visit: Visit) -> Result<(), Fault> {
        let archive = open(source)?;
        let [first, second, third] = &mut [archive.clone(), archive.clone(), archive];
        let Header { rows, columns, .. } = *header;
        let mut entry = |row: usize, column: usize, value: Complex64| npy::visit_finite(visit, row, column, value);
        match self {
            Self::Dense(name) => member(first, name)?.entries(visit),
            &Self::Rows { block } => compressed([first, second, third], [rows, columns], block, entry),
            Self::Columns => {
                compressed([first, second, third], [columns, rows], [1, 1], |j, i, value| entry(i, j, value))
            }
            Self::Coordinates => {
                let (mut i, mut j, mut data) = (member(first, "row")?, member(second, "col")?, member(third, "data")?);
                if i.shape != data.shape || j.shape != data.shape {
                    return Err(fault("the arrays `row`, `col` and `data` differ in length"));
                }
                for _ in 0..data.length() {
                    entry(index(&mut i, "row", rows)?, index(&mut j, "col", columns)?, element(&mut data, "data")?)?;
                }
                finish(i).and(finish(j)).and(finish(data))
            }
            Self::Diagonals => diagonals(member(first, "offsets")?, member(second, "data")?, [rows, columns], entry),
        }
    }
}

/// Entries by rows of blocks: `indptr` says where each row starts in `indices`, which has the column of each block.
fn compressed(
    [first, second, third]: [&mut Archive; 3],
    [rows, columns]: [usize; 2],
    [height, width]: [usize; 2],
    mut entry: impl FnMut(usize, usize, Complex64) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let (mut starts, mut indices, mut data) =
        (member(first, "indptr")?, member(second, "indices")?, member(third, "data")?);
    let malformed =
        || Err(fault("the array `indptr` must rise from 0, with one element more than the matrix has rows or columns"));
    if starts.length().checked_sub(1) != Some(rows / height) || index(&mut starts, "indptr", usize::MAX)? != 0 {
        return malformed();
    }
    let mut start = 0;
    for top in (0..rows).step_by(height) {
        let end = index(&mut starts, "indptr", indices.length().saturating_add(1))?;
        if end < start {
            return malformed();
        }
        for _ in start..end {
            let left = index(&mut indices, "indices", columns / width)? * width;
            for row in top..top + height {
                (left..left + width).try_for_each(|column| entry(row, column, element(&mut data, "data")?))?;
            }
        }
        start = end;
    }
    finish(starts).and(finish(indices)).and(finish(data))
}

/// `data[k, j]` lies in column j of the diagonal `offsets[k]`, or is padding.
fn diagonals(
    mut offsets: Member,
    mut data: Member,
    [rows, columns]: [usize; 2],
    mut entry: impl FnMut(usize, usize, Complex64) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let count = offsets.length();
    if data.shape.len() != 2 || data.shape[0] != count || count > rows.saturating_add(columns) {
        return Err(fault("the array `data` needs a row for each of the `offsets`"));
    }
    let shifts =
        (0..count).map(|_| Ok(element(&mut offsets, "offsets")?.re as isize)).collect::<Result<Vec<_>, Fault>>()?;
    for (diagonal, column) in data.positions(count, data.shape[1]) {
        let value = element(&mut data, "data")?;
        if let Some(row) = column.checked_sub_signed(shifts[diagonal]).filter(|&row| row < rows && column < columns) {
            entry(row, column, value)?;
        }
    }
    finish(offsets).and(finish(data))
}

fn element<R: Read>(array: &mut Array<R>, name: &str) -> Result<Complex64, Fault> {
    array.element().map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => fault(format!("the array `{name}` is too short")),
        _ => fault(format!("the array `{name}` is damaged ({error})")),
    })
}

/// The next element, which must be a whole number below `limit`.
fn index<R: Read>(array: &mut Array<R>, name: &str, limit: usize) -> Result<usize, Fault> {
    match element(array, name)?.re {
        value if value.fract() == 0.0 && (0.0..limit as f64).contains(&value) => Ok(value as usize),
        value => Err(fault(format!("the array `{name}` holds {value}, which is out of range"))),
    }
}

/// The checksum of a member is compared at its end.
fn finish<R: Read>(mut array: Array<R>) -> Result<(), Fault> {
    let outcome = io::copy(&mut array.bytes, &mut io::sink());
    outcome.map(drop).map_err(|error| fault(format!("the zip archive is damaged ({error})")))
}
