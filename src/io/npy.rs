//! NumPy's `.npy` format, streamed, so that no rank holds more than it keeps.

use std::io::{self, Read, Write};

use num_complex::Complex64;

use super::error::{Fault, quote};
use super::header::{Header, Visit};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy itself refuses headers of over 10,000 bytes.
const LONGEST_HEADER: usize = 1 << 16;

/// An array whose header has been read, so that `bytes` go on with its elements.
pub(super) struct Array<R> {
    pub bytes: R,
    pub shape: Vec<usize>,
    pub column_major: bool,
    pub complex: bool,
    big_endian: bool,
    /// The bytes of a real number, or of half a complex one.
    part_bytes: usize,
    /// From those bytes, taken as an unsigned integer, to the number.
    decode: fn(u64) -> f64,
}

fn fault(cause: impl Into<String>) -> Fault {
    Fault::new(None, cause)
}

impl<R: Read> Array<R> {
    pub fn read(mut bytes: R) -> Result<Self, Fault> {
        let text = header_text(&mut bytes)?;
        let malformed = |key: &str| fault(format!("the .npy header has no valid `{key}`: {}", quote(text.trim())));
        let descr = between(&text, "descr", '\'', '\'')
            .ok_or_else(|| fault("the .npy file holds records or no type: save a plain array of numbers"))?;
        let (part_bytes, decode): (usize, fn(u64) -> f64) = match descr.trim_start_matches(['<', '>', '|', '=']) {
            "f8" | "c16" => (8, f64::from_bits),
            "f4" | "c8" => (4, |bits| f32::from_bits(bits as u32).into()),
            "i8" => (8, |bits| bits as i64 as f64),
            "i4" => (4, |bits| (bits as i32).into()),
            "i2" => (2, |bits| (bits as i16).into()),
            "i1" => (1, |bits| (bits as i8).into()),
            "u8" => (8, |bits| bits as f64),
            "u4" => (4, |bits| bits as f64),
            "u2" => (2, |bits| bits as f64),
            "u1" | "b1" => (1, |bits| bits as f64),
            _ => {
                return Err(fault(format!(
                    "the type {} is not supported: save as float64 or complex128",
                    quote(descr)
                )));
            }
        };
        let column_major = match value_of(&text, "fortran_order") {
            Some(value) if value.starts_with("True") => true,
            Some(value) if value.starts_with("False") => false,
            _ => return Err(malformed("fortran_order")),
        };
        let sides = between(&text, "shape", '(', ')').ok_or_else(|| malformed("shape"))?.split_terminator(',');
        let sides = sides.map(|side| side.trim().trim_end_matches('L').parse()).collect::<Result<Vec<usize>, _>>();
        let shape = sides.map_err(|_| malformed("shape"))?;
        let (complex, big_endian) = (descr.contains('c'), descr.starts_with('>'));
        Ok(Self { bytes, shape, column_major, complex, big_endian, part_bytes, decode })
    }

    /// The number of elements.
    pub fn length(&self) -> usize {
        self.shape.iter().fold(1, |length, &side| length.saturating_mul(side))
    }

    pub fn header(&self) -> Result<Header, Fault> {
        let (rows, columns) = match self.shape[..] {
            [] => (1, 1),
            [rows] => (rows, 1),
            [rows, columns] => (rows, columns),
            ref more => return Err(fault(format!("the array has {} dimensions, and a matrix has two", more.len()))),
        };
        Ok(Header { rows, columns, complex: self.complex, sparse_entries: None, line: None, warnings: Vec::new() })
    }

    /// The row and column of each element of a matrix, in the order in which they are stored.
    pub fn positions(&self, rows: usize, columns: usize) -> impl Iterator<Item = (usize, usize)> + use<R> {
        let column_major = self.column_major;
        let position = move |at| if column_major { (at % rows, at / rows) } else { (at / columns, at % columns) };
        (0..rows.saturating_mul(columns)).map(position)
    }

    pub fn entries(mut self, visit: Visit) -> Result<(), Fault> {
        let Header { rows, columns, .. } = self.header()?;
        for (row, column) in self.positions(rows, columns) {
            let value = self.element().map_err(|error| match error.kind() {
                io::ErrorKind::UnexpectedEof => {
                    at(row, column, format!("the file is truncated: it declares {rows} x {columns}"))
                }
                _ => at(row, column, error.to_string()),
            })?;
            visit_finite(visit, row, column, value)?;
        }
        match self.bytes.read(&mut [0])? {
            0 => Ok(()),
            _ => Err(fault(format!("more data follows the {rows} x {columns} array"))),
        }
    }

    pub fn element(&mut self) -> io::Result<Complex64> {
        Ok(Complex64::new(self.part()?, if self.complex { self.part()? } else { 0.0 }))
    }

    fn part(&mut self) -> io::Result<f64> {
        let mut word = [0; 8];
        self.bytes.read_exact(&mut word[..self.part_bytes])?;
        if self.big_endian {
            word[..self.part_bytes].reverse();
        }
        Ok((self.decode)(u64::from_le_bytes(word)))
    }
}

fn at(row: usize, column: usize, cause: String) -> Fault {
    fault(format!("row {}, column {}: {cause}", row + 1, column + 1))
}

pub(super) fn visit_finite(visit: Visit, row: usize, column: usize, value: Complex64) -> Result<(), Fault> {
    if !value.is_finite() {
        return Err(at(row, column, format!("the value is {}", if value.is_nan() { "NaN" } else { "infinite" })));
    }
    visit(row, column, value).map_err(|cause| at(row, column, cause))
}

/// An array that is one short word of ASCII, whether its characters take one byte or four.
pub(super) fn read_text(mut bytes: impl Read) -> Result<String, Fault> {
    header_text(&mut bytes)?;
    let mut text = Vec::new();
    bytes.take(256).read_to_end(&mut text)?;
    Ok(String::from_utf8_lossy(&text).replace('\0', ""))
}

/// The header's Python dictionary, with one kind of quotes.
fn header_text(bytes: &mut dyn Read) -> Result<String, Fault> {
    let mut read = |buffer: &mut [u8]| bytes.read_exact(buffer).map_err(|_| fault("the .npy header is truncated"));
    let mut preamble = [0; 8];
    read(&mut preamble)?;
    let length_bytes = match preamble[MAGIC.len()] {
        1 => 2,
        2 | 3 => 4,
        version => return Err(fault(format!("version {version} of the .npy format is not supported"))),
    };
    let mut length = [0; 4];
    read(&mut length[..length_bytes])?;
    let length = u32::from_le_bytes(length) as usize;
    if length > LONGEST_HEADER {
        return Err(fault(format!("the .npy header claims {length} bytes, and the limit is {LONGEST_HEADER}")));
    }
    let mut text = vec![0; length];
    read(&mut text)?;
    Ok(String::from_utf8_lossy(&text).replace('"', "'"))
}

fn value_of<'a>(dictionary: &'a str, key: &str) -> Option<&'a str> {
    Some(dictionary.split_once(&format!("'{key}'"))?.1.trim_start().strip_prefix(':')?.trim_start())
}

fn between<'a>(dictionary: &'a str, key: &str, open: char, close: char) -> Option<&'a str> {
    Some(value_of(dictionary, key)?.strip_prefix(open)?.split_once(close)?.0.trim())
}

/// Writes `values`, which come in row-major order. One column becomes a one-dimensional array, as NumPy's solvers give.
pub(super) fn write(
    out: &mut dyn Write,
    (rows, columns): (usize, usize),
    (complex, element_bytes): (bool, usize),
    values: impl Iterator<Item = Complex64>,
) -> io::Result<()> {
    let shape = if columns == 1 { format!("({rows},)") } else { format!("({rows}, {columns})") };
    let (kind, parts) = if complex { ('c', 2) } else { ('f', 1) };
    let dictionary = format!("{{'descr': '<{kind}{element_bytes}', 'fortran_order': False, 'shape': {shape}, }}");
    // The data starts at a multiple of 64 bytes: this holds the 10 bytes before the dictionary and any two sides.
    const HEADER_BYTES: u16 = 128 - 10;
    out.write_all(&[MAGIC, &[1, 0], &HEADER_BYTES.to_le_bytes()].concat())?;
    writeln!(out, "{dictionary:0$}", usize::from(HEADER_BYTES) - 1)?;
    values.flat_map(|z| [z.re, z.im].into_iter().take(parts)).try_for_each(|part| match element_bytes / parts {
        4 => out.write_all(&(part as f32).to_le_bytes()),
        _ => out.write_all(&part.to_le_bytes()),
    })
}
