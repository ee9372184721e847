//! Named columns of numbers, from a table as people save it.

use std::borrow::Cow;
use std::path::Path;

use ndarray::{Array2, ArrayView2};

use super::error::{Error, Fault, quote};
use super::fields::{Separator, filled_width, is_numeric};
use super::lines::{LONGEST_LINE, Lines, is_comment};
use super::number::{self, Evidence, Reading};
use super::source::Source;
use super::table_layout::Layout;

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
}

impl Table {
    /// Reads the columns with these names. A row that lacks a value in one of them is left out, and counted.
    pub fn read(path: impl AsRef<Path>, columns: &[&str]) -> Result<Self, Error> {
        let path = path.as_ref();
        let read = || {
            let mut source = Source::open(path)?;
            let layout = Layout::find(&mut source.lines()?, columns)?;
            Rows::read(&mut source.lines()?, layout)?.into_table(path)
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

/// The rows so far, before the decimal marks are known.
struct Rows {
    layout: Layout,
    readings: Vec<Reading>,
    lines: Vec<u64>,
    incomplete_lines: Vec<u64>,
    /// Comments that would pass for rows: `#12` may be the name of a station.
    commented_rows: Vec<u64>,
    warnings: Vec<Fault>,
    column_evidence: Vec<Evidence>,
    file_evidence: Evidence,
    last_is_total: bool,
}

impl Rows {
    fn read(lines: &mut Lines, layout: Layout) -> Result<Self, Fault> {
        let mut rows = Self {
            readings: Vec::new(),
            lines: Vec::new(),
            incomplete_lines: Vec::new(),
            commented_rows: Vec::new(),
            warnings: Vec::new(),
            column_evidence: layout.wanted.iter().map(|_| Evidence::default()).collect(),
            file_evidence: Evidence::default(),
            last_is_total: false,
            layout,
        };
        let Layout { separator, header_line, label_columns, .. } = rows.layout;
        while lines.advance()? {
            let line = lines.number();
            if line <= header_line {
                continue;
            }
            if is_comment(lines.text()) {
                let is_row = separator.split(lines.text()).is_some_and(|cells| rows.layout.fits(&cells));
                rows.commented_rows.extend(is_row.then_some(line));
                continue;
            }
            let record = whole_record(lines, separator)?;
            let cells = separator.split(&record).unwrap_or_default();
            rows.add(line, cells.get(label_columns..).unwrap_or_default()).map_err(|cause| Fault::new(line, cause))?;
        }
        Ok(rows)
    }

    fn add(&mut self, line: u64, cells: &[Cow<str>]) -> Result<(), String> {
        let Layout { names, wanted, separator, .. } = &self.layout;
        let width = filled_width(cells);
        if width == 0 || self.layout.is_header(cells) {
            return Ok(());
        }
        let texts: Vec<&str> = wanted.iter().map(|&at| cells.get(at).map_or("", |cell| cell)).collect();
        let is_text = |text: &&str| !is_numeric(text) && !number::is_missing(text);
        let is_first = self.lines.is_empty() && self.incomplete_lines.is_empty() && self.warnings.is_empty();
        if is_first && texts.iter().any(is_text) && !cells.iter().any(|cell| is_numeric(cell)) {
            self.warnings.push(Fault::new(line, "this row has no numbers, and is skipped as a row of units"));
            return Ok(());
        }
        // Between blanks an empty cell leaves no trace, so the cells of a short row may belong to any column.
        let is_short = *separator == Separator::Blanks && width < names.len() && !texts.contains(&"");
        if width > names.len() || is_short {
            let advice = match separator {
                Separator::Char(',') => "with commas between cells, decimal commas and commas in text need quotes",
                Separator::Blanks => "with blanks between cells, write NA for a missing value and put text in quotes",
                Separator::Char(_) => "text that holds the separator needs quotes",
            };
            return Err(format!("the row has {width} cells, but the header has {}: {advice}", names.len()));
        }
        let mut complete = true;
        let start = self.readings.len();
        for ((text, &at), evidence) in texts.iter().zip(wanted).zip(&mut self.column_evidence) {
            match Reading::of(text) {
                Some(reading) => {
                    evidence.observe(reading, line, text);
                    self.readings.push(reading);
                }
                None if number::is_missing(text) => complete = false,
                None => return Err(format!("column {}: {}", quote(&names[at]), number::refusal(text))),
            }
        }
        if !complete {
            self.readings.truncate(start);
            self.incomplete_lines.push(line);
            return Ok(());
        }
        for cell in cells {
            Reading::of(cell).into_iter().for_each(|reading| self.file_evidence.observe(reading, line, cell));
        }
        self.last_is_total = ["total", "totals", "sum", "grand total"].iter().any(|t| cells[0].eq_ignore_ascii_case(t));
        self.lines.push(line);
        Ok(())
    }

    fn into_table(mut self, path: &Path) -> Result<Table, Fault> {
        if self.last_is_total {
            self.warnings.push(Fault::new(self.lines.pop(), "this row is skipped as a row of totals"));
        }
        let incomplete = self.incomplete_lines.len();
        if self.lines.is_empty() {
            return Err(match self.incomplete_lines.first() {
                None => Fault::new(self.layout.header_line, "the table has a header but no rows"),
                Some(&line) => Fault::new(line, format!("each of the {incomplete} rows has a missing value")),
            });
        }
        self.warnings.extend(skipped(&self.incomplete_lines, "with a missing value"));
        self.warnings.extend(skipped(&self.commented_rows, "marked as a comment"));
        let marks = self.column_evidence.iter().map(|column| column.mark(&self.file_evidence));
        let marks = marks.collect::<Result<Vec<_>, _>>()?;
        let values = Array2::from_shape_fn((self.lines.len(), marks.len()), |(row, column)| {
            self.readings[row * marks.len() + column].under(marks[column]).expect("a column's mark suits all its cells")
        });
        let warnings = self.warnings.into_iter().map(|warning| warning.in_file(path).to_string()).collect();
        Ok(Table { values, lines: self.lines, incomplete_lines: self.incomplete_lines, warnings })
    }
}

/// A warning that counts the rows on `lines`, if there are any.
fn skipped(lines: &[u64], reason: &str) -> Option<Fault> {
    const SHOWN: usize = 10;
    let shown = lines.iter().take(SHOWN).map(u64::to_string).collect::<Vec<_>>().join(", ");
    let (count, plural) = (lines.len(), if lines.len() == 1 { "" } else { "s" });
    let more = if count > SHOWN { ", ..." } else { "" };
    (count > 0).then(|| Fault::new(None, format!("skipped {count} row{plural} {reason} (line{plural} {shown}{more})")))
}

/// The current line, and those that follow for as long as a quoted cell stays open.
fn whole_record(lines: &mut Lines, separator: Separator) -> Result<String, Fault> {
    let (line, mut record) = (lines.number(), lines.text().to_owned());
    let mut open = record.contains('"') && separator.split(&record).is_none();
    while open {
        if record.len() > LONGEST_LINE || !lines.advance()? {
            return Err(Fault::new(line, "a quote is never closed"));
        }
        record.extend(["\n", lines.text()]);
        // Only the new line is split, after a quote that stands for the open one, to keep the time linear.
        open = separator.split(&format!("\" {}", lines.text())).is_none();
    }
    Ok(record)
}
