//! A matrix as CSV or its relatives: one row to a line.

use std::io::{self, Write};

use num_complex::Complex64;

use super::ambiguity::{Declared, Survey, Verdict};
use super::decimal_commas;
use super::error::Fault;
use super::fields::{SEPARATORS, Separator, is_name};
use super::header::{Header, Role, Visit};
use super::layout::Layout;
use super::number::{self, DecimalMark, Evidence, Reading};
use super::rows::{Row, skipped_total};
use super::source::Source;

pub(super) struct Grid {
    layout: Layout,
    /// The line of a last row that sums the others.
    total_line: Option<u64>,
    mark: DecimalMark,
}

impl Grid {
    /// Reads the whole file, as only that tells the number of rows, the decimal mark and whether a value is complex.
    pub fn read(source: &Source, role: Role) -> Result<(Self, Header), Fault> {
        let mut layout = Layout::of_matrix(&mut source.lines(), &SEPARATORS)?;
        let declared = Declared::read(&mut source.lines(), layout.first_line)?;
        if let Some((separator, warning)) = decimal_commas::settle(&mut source.lines(), &layout, &declared, role)? {
            layout = Layout::of_matrix(&mut source.lines(), &[separator])?;
            layout.warnings.extend(warning);
        }
        let mut grid = Self { layout, total_line: None, mark: DecimalMark::Point };
        // A header, row numbers and totals that pass for values are taken off one at a time.
        for _ in 0..MOST_READINGS {
            let (mut header, survey) = grid.survey(source)?;
            let verdict =
                if declared.is_dense { Verdict::Values(Vec::new()) } else { survey.judge(&grid.layout, role)? };
            let layout = &mut grid.layout;
            match verdict {
                Verdict::Values(warnings) => {
                    header.warnings = [std::mem::take(&mut layout.warnings), header.warnings, warnings].concat();
                    return Ok((grid, header));
                }
                Verdict::FirstRowIsHeader => {
                    layout
                        .warnings
                        .push(Fault::new(layout.first_line, "this row is skipped as the numbers of the columns"));
                    layout.header_line = Some(layout.first_line);
                    layout.first_line += 1;
                    layout.names.iter_mut().enumerate().for_each(|(column, name)| *name = column.to_string());
                }
                Verdict::FirstColumnIsNames => {
                    let cause = format!("column {} is skipped as the numbers of the rows", layout.wanted.remove(0) + 1);
                    layout.warnings.push(Fault::new(layout.header_line, cause));
                }
                Verdict::LastRowIsTotal(line) => {
                    layout.warnings.push(skipped_total(line));
                    grid.total_line = Some(line);
                }
            }
        }
        Err(Fault::new(grid.layout.header_line, "too many columns look like row numbers: save the values alone"))
    }

    /// The decimal mark, if the file shows it.
    pub fn shown_mark(&self) -> Option<DecimalMark> {
        match (self.mark, self.layout.separator) {
            (DecimalMark::Comma, _) | (_, Separator::Char(',')) => Some(self.mark),
            _ => None,
        }
    }

    fn survey(&mut self, source: &Source) -> Result<(Header, Survey), Fault> {
        let (mut evidence, mut complex, mut survey) = (Evidence::default(), false, Survey::default());
        let warnings = self.for_each_row(source, |row| {
            survey.observe(row);
            self.for_each_cell(row, |_, text| {
                if let Some(reading) = Reading::of(text) {
                    evidence.observe(reading, row.line, text);
                } else {
                    number::complex(text).filter(|value| value.is_finite()).ok_or_else(|| number::refusal(text))?;
                    complex = true;
                }
                Ok(())
            })
        })?;
        self.mark = evidence.mark(&evidence)?;
        let (rows, columns) = (survey.rows(), self.layout.wanted.len());
        Ok((Header { rows, columns, complex, sparse_entries: None, line: None, warnings }, survey))
    }

    pub fn entries(&self, source: &Source, visit: Visit) -> Result<(), Fault> {
        let mut rows = 0;
        let visit_row = |row: &Row| {
            rows += 1;
            self.for_each_cell(row, |column, text| {
                let real = Reading::of(text).and_then(|reading| reading.under(self.mark)).map(Complex64::from);
                visit(rows - 1, column, real.or_else(|| number::complex(text)).ok_or_else(|| number::refusal(text))?)
            })
        };
        self.for_each_row(source, visit_row).map(drop)
    }

    fn for_each_row(
        &self,
        source: &Source,
        mut visit: impl FnMut(&Row) -> Result<(), String>,
    ) -> Result<Vec<Fault>, Fault> {
        let is_skipped = |row: &Row| row.is_empty() || self.total_line == Some(row.line);
        self.layout.for_each_row(&mut source.lines(), |row| if is_skipped(row) { Ok(()) } else { visit(row) })
    }

    fn for_each_cell(&self, row: &Row, mut visit: impl FnMut(usize, &str) -> Result<(), String>) -> Result<(), String> {
        row.wanted.iter().enumerate().try_for_each(|(column, text)| {
            visit(column, text).map_err(|cause| {
                let may_be_name = self.layout.wanted[column] == 0 && row.wanted.len() > 1 && is_name(text);
                let advice = if may_be_name { "; row names need a header whose first cell is empty" } else { "" };
                format!("column {}: {cause}{advice}", column + 1)
            })
        })
    }
}

/// Bounds the time that a file of many columns named `index` can take.
const MOST_READINGS: usize = 8;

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
