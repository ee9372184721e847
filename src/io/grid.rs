//! A matrix as CSV or its relatives: one row to a line.

use std::borrow::Cow;
use std::io::{self, Write};

use num_complex::Complex64;

use super::error::{Fault, quote};
use super::fields::{SEPARATORS, Separator, filled_width, is_numeric, words};
use super::lines::Lines;
use super::matrix::{Header, Visit};
use super::number::{self, DecimalMark, Evidence, Reading};
use super::source::Source;

#[derive(Clone, Copy)]
pub(super) struct Grid {
    first_line: u64,
    separator: Separator,
    /// 1 where each row starts with its name, as pandas and R write it, else 0.
    label_columns: usize,
    columns: usize,
    mark: DecimalMark,
}

impl Grid {
    /// Reads the whole file, as only that tells the number of rows, the decimal mark and whether a value is complex.
    pub fn read(source: &mut Source) -> Result<(Self, Header), Fault> {
        let (mut grid, mut warnings) = Self::from_first_row(&mut source.lines()?)?;
        let (mut evidence, mut complex, mut counts_columns) = (Evidence::default(), false, grid.columns > 1);
        let rows = grid.cells(source, |line, row, column, text| {
            if let Some(reading) = Reading::of(text) {
                evidence.observe(reading, line, text);
            } else {
                number::complex(text).filter(|value| value.is_finite()).ok_or_else(|| number::refusal(text))?;
                complex = true;
            }
            counts_columns &= row > 0 || text == column.to_string();
            Ok(())
        })?;
        grid.mark = evidence.mark(&evidence)?;
        if counts_columns && rows == grid.columns + 1 {
            let cause = "this row is read as data, but it looks like column numbers: if so, save without a header";
            warnings.push(Fault::new(grid.first_line, cause));
        }
        Ok((grid, Header { rows, columns: grid.columns, complex, sparse_entries: None, line: None, warnings }))
    }

    fn from_first_row(lines: &mut Lines) -> Result<(Self, Vec<Fault>), Fault> {
        let (mut label_columns, mut warnings) = (0, Vec::new());
        while lines.advance_to_content()? {
            let text = lines.text();
            let numeric = words(text).filter(|word| is_numeric(word) || number::is_missing(word)).count();
            let all = words(text).count();
            if all == 0 {
                continue;
            }
            let is_title = 2 * numeric < all;
            let unnamed_corner = text.trim_start_matches("\"\"").starts_with([',', ';', '\t']);
            let numbers_the_columns = words(text).enumerate().all(|(column, word)| word == column.to_string());
            if is_title || (unnamed_corner && numbers_the_columns && label_columns == 0) {
                label_columns = usize::from(unnamed_corner);
                if numeric > 0 && is_title && warnings.is_empty() {
                    warnings.push(lines.fault(format!("{} is skipped as a title", quote(text))));
                }
                continue;
            }
            // The separator that yields the fewest cells that are not numbers, and then the most that are.
            let splits = SEPARATORS.into_iter().filter_map(|separator| Some((separator, separator.split(text)?)));
            let best = splits.min_by_key(|(_, cells)| {
                let good = cells.iter().filter(|cell| is_numeric(cell)).count();
                (good == 0, filled_width(cells) - good, std::cmp::Reverse(good))
            });
            let (separator, cells) = best.ok_or_else(|| lines.fault(UNCLOSED_QUOTE))?;
            let columns = filled_width(&cells).saturating_sub(label_columns);
            let first_line = lines.number();
            return Ok((Self { first_line, separator, label_columns, columns, mark: DecimalMark::Point }, warnings));
        }
        Err(lines.fault("the file holds no row of numbers, and is neither Matrix Market nor .npy"))
    }

    /// Visits the line, row, column and text of each cell, and returns the number of rows.
    fn cells(
        self,
        source: &mut Source,
        mut visit: impl FnMut(u64, usize, usize, &str) -> Result<(), String>,
    ) -> Result<usize, Fault> {
        let mut lines = source.lines()?;
        let mut rows = 0;
        while lines.advance_to_content()? {
            if lines.number() < self.first_line || words(lines.text()).next().is_none() {
                continue;
            }
            let cells: Vec<Cow<str>> = self.separator.split(lines.text()).ok_or_else(|| lines.fault(UNCLOSED_QUOTE))?;
            let cells = &cells[self.label_columns..];
            let (width, Self { columns, first_line, .. }) = (filled_width(cells), self);
            if width != columns {
                return Err(
                    lines.fault(format!("the row has {width} values, but that of line {first_line} has {columns}"))
                );
            }
            for (column, text) in cells[..width].iter().enumerate() {
                visit(lines.number(), rows, column, text)
                    .map_err(|cause| lines.fault(format!("column {}: {cause}", column + 1)))?;
            }
            rows += 1;
        }
        Ok(rows)
    }

    pub fn entries(self, source: &mut Source, visit: Visit) -> Result<(), Fault> {
        self.cells(source, |_, row, column, text| {
            let real = Reading::of(text).and_then(|reading| reading.under(self.mark)).map(Complex64::from);
            visit(row, column, real.or_else(|| number::complex(text)).ok_or_else(|| number::refusal(text))?)
        })
        .map(drop)
    }
}

const UNCLOSED_QUOTE: &str = "a quote is never closed";

/// Writes `values`, which come in row-major order. Complex ones are written as NumPy reads them.
pub(super) fn write(
    out: &mut dyn Write,
    columns: usize,
    separator: char,
    complex: bool,
    values: impl Iterator<Item = Complex64>,
) -> io::Result<()> {
    values.enumerate().try_for_each(|(index, z)| {
        let end = if (index + 1) % columns == 0 { '\n' } else { separator };
        if complex { write!(out, "{:?}{:+?}j{end}", z.re, z.im) } else { write!(out, "{:?}{end}", z.re) }
    })
}
