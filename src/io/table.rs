//! Named columns of numbers, from a table as people save it.

use std::path::Path;

use ndarray::{Array2, ArrayView2};

use super::error::{Error, Fault, quote};
use super::fields::Separator;
use super::layout::Layout;
use super::number::{self, DecimalMark, Evidence, Reading};
use super::rows::{Row, skipped, skipped_total};
use super::source::{Source, ZIP_MAGIC};

/// Some columns of a text table.
///
/// Cells are separated by commas, semicolons, tabs, bars or blanks, and may be quoted. Numbers have decimal points or
/// decimal commas. The header may follow a title or be a `#` comment, and its letter case does not matter.
#[derive(Clone, Debug)]
pub struct Table {
    values: Array2<f64>,
    lines: Vec<u64>,
    incomplete_lines: Vec<u64>,
    warnings: Vec<String>,
    /// The names of all columns, and where the wanted ones are among them.
    pub(super) names: Vec<String>,
    pub(super) wanted: Vec<usize>,
    pub(super) total_line: Option<u64>,
    /// Whether the separator or a wanted column shows that a comma in a number is a decimal mark.
    pub(super) has_decimal_commas: bool,
}

impl Table {
    /// Reads the columns with these names. A row that lacks a value in one of them is left out, and counted.
    pub fn read(path: impl AsRef<Path>, columns: &[&str]) -> Result<Self, Error> {
        Self::read_and_show(path.as_ref(), columns, |_| {})
    }

    pub(super) fn read_and_show(path: &Path, columns: &[&str], mut show: impl FnMut(&Row)) -> Result<Self, Error> {
        let mut read = || {
            let source = Source::open(path)?;
            if source.start()?.starts_with(ZIP_MAGIC) {
                return Err(Fault::new(
                    None,
                    "the file is a zip archive, such as .xlsx or .npz: save the table as CSV",
                ));
            }
            let layout = Layout::of_table(&mut source.lines(), columns)?;
            let mut cells = Cells::default();
            cells.column_evidence.resize_with(columns.len(), Evidence::default);
            let warnings = layout.for_each_row(&mut source.lines(), |row| {
                show(row);
                if row.is_empty() { Ok(()) } else { cells.add(row, &layout) }
            })?;
            cells.into_table(layout, warnings, path)
        };
        read().map_err(|fault| fault.in_file(path))
    }

    /// The finite values: a row for each complete row, and the columns in the order asked for.
    pub fn values(&self) -> ArrayView2<'_, f64> {
        self.values.view()
    }

    /// The line of the file that each row of [`values`](Self::values) comes from, counted from 1.
    pub fn lines(&self) -> &[u64] {
        &self.lines
    }

    /// The lines of the rows left out for a missing value.
    pub fn incomplete_lines(&self) -> &[u64] {
        &self.incomplete_lines
    }

    /// Messages for the user about all that was left out.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

/// The wanted cells so far, before the decimal marks are known.
#[derive(Default)]
struct Cells {
    readings: Vec<Reading>,
    lines: Vec<u64>,
    incomplete_lines: Vec<u64>,
    column_evidence: Vec<Evidence>,
    file_evidence: Evidence,
    last_is_total: bool,
}

impl Cells {
    fn add(&mut self, row: &Row, layout: &Layout) -> Result<(), String> {
        let mut complete = true;
        let start = self.readings.len();
        for ((text, &at), evidence) in row.wanted.iter().zip(&layout.wanted).zip(&mut self.column_evidence) {
            match Reading::of(text) {
                Some(reading) => {
                    evidence.observe(reading, row.line, text);
                    self.readings.push(reading);
                }
                None if number::is_missing(text) => complete = false,
                None => return Err(format!("column {}: {}", quote(&layout.names[at]), number::refusal(text))),
            }
        }
        if !complete {
            self.readings.truncate(start);
            self.incomplete_lines.push(row.line);
            return Ok(());
        }
        for cell in row.cells {
            Reading::of(cell).into_iter().for_each(|reading| self.file_evidence.observe(reading, row.line, cell));
        }
        self.last_is_total = row.is_total();
        self.lines.push(row.line);
        Ok(())
    }

    fn into_table(mut self, layout: Layout, mut warnings: Vec<Fault>, path: &Path) -> Result<Table, Fault> {
        let total_line = self.lines.pop_if(|_| self.last_is_total);
        warnings.extend(total_line.map(skipped_total));
        let incomplete = self.incomplete_lines.len();
        if self.lines.is_empty() {
            return Err(match self.incomplete_lines.first() {
                None => Fault::new(layout.header_line, "the table has a header but no rows"),
                Some(&line) => Fault::new(line, format!("each of the {incomplete} rows has a missing value")),
            });
        }
        warnings.extend(skipped(&self.incomplete_lines, "with a missing value"));
        let marks = self.column_evidence.iter().map(|column| column.mark(&self.file_evidence));
        let marks = marks.collect::<Result<Vec<_>, _>>()?;
        let values = Array2::from_shape_fn((self.lines.len(), marks.len()), |(row, column)| {
            self.readings[row * marks.len() + column].under(marks[column]).expect("a column's mark suits all its cells")
        });
        // Between commas, `"1,2"` in another column is more likely a list than a number.
        let has_decimal_commas = marks.contains(&DecimalMark::Comma) || layout.separator == Separator::Char(';');
        Ok(Table {
            values,
            lines: self.lines,
            incomplete_lines: self.incomplete_lines,
            warnings: warnings.into_iter().map(|warning| warning.in_file(path).to_string()).collect(),
            names: layout.names,
            wanted: layout.wanted,
            total_line,
            has_decimal_commas,
        })
    }
}
