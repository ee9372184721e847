//! NumPy's `.npy` format, streamed, so that no rank holds more than it keeps.

use std::io::{self, BufRead, Read, Write};

use num_complex::Complex64;

use super::error::{Fault, quote};
use super::matrix::{Header, Visit};
use super::source::Source;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy itself refuses headers of over 10,000 bytes.
const LONGEST_HEADER: usize = 1 << 16;

/// How the elements lie in the file.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    data_offset: u64,
    column_major: bool,
    big_endian: bool,
    /// The bytes of a real number, or of half a complex one.
    part_bytes: usize,
    /// From those bytes, taken as an unsigned integer, to the number.
    decode: fn(u64) -> f64,
}

fn fault(cause: impl Into<String>) -> Fault {
    Fault::new(None, cause)
}

impl Layout {
    pub fn read(bytes: &mut dyn BufRead) -> Result<(Self, Header), Fault> {
        let (text, data_offset) = header_text(bytes)?;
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
        let (rows, columns) = match sides.map_err(|_| malformed("shape"))?[..] {
            [] => (1, 1),
            [rows] => (rows, 1),
            [rows, columns] => (rows, columns),
            ref more => return Err(fault(format!("the array has {} dimensions, and a matrix has two", more.len()))),
        };
        let complex = descr.contains('c');
        let header = Header { rows, columns, complex, sparse_entries: None, line: None, warnings: Vec::new() };
        Ok((Self { data_offset, column_major, big_endian: descr.starts_with('>'), part_bytes, decode }, header))
    }

    pub fn entries(self, header: &Header, source: &mut Source, visit: Visit) -> Result<(), Fault> {
        let bytes = &mut *source.bytes()?;
        io::copy(&mut bytes.take(self.data_offset), &mut io::sink())?;
        let Header { rows, columns, complex, .. } = *header;
        let (outer, inner) = if self.column_major { (columns, rows) } else { (rows, columns) };
        for (major, minor) in (0..outer).flat_map(|major| (0..inner).map(move |minor| (major, minor))) {
            let (row, column) = if self.column_major { (minor, major) } else { (major, minor) };
            let at = |cause: String| fault(format!("row {}, column {}: {cause}", row + 1, column + 1));
            let mut part = || {
                self.part(bytes).map_err(|error| match error.kind() {
                    io::ErrorKind::UnexpectedEof => {
                        at(format!("the file is truncated: it declares {rows} x {columns}"))
                    }
                    _ => at(error.to_string()),
                })
            };
            let value = Complex64::new(part()?, if complex { part()? } else { 0.0 });
            if !value.is_finite() {
                return Err(at(format!("the value is {}", if value.is_nan() { "NaN" } else { "infinite" })));
            }
            visit(row, column, value).map_err(at)?;
        }
        match bytes.fill_buf()? {
            [] => Ok(()),
            _ => Err(fault(format!("more data follows the {rows} x {columns} array"))),
        }
    }

    fn part(self, bytes: &mut dyn BufRead) -> io::Result<f64> {
        let mut word = [0; 8];
        bytes.read_exact(&mut word[..self.part_bytes])?;
        if self.big_endian {
            word[..self.part_bytes].reverse();
        }
        Ok((self.decode)(u64::from_le_bytes(word)))
    }
}

/// The header's Python dictionary, with one kind of quotes, and the offset of the data.
fn header_text(bytes: &mut dyn BufRead) -> Result<(String, u64), Fault> {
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
    Ok((String::from_utf8_lossy(&text).replace('"', "'"), (preamble.len() + length_bytes + length) as u64))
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
