//! The Harwell-Boeing and Rutherford-Boeing formats: compressed columns, in Fortran's fields.

use num_complex::Complex64;

use super::error::{Fault, quote};
use super::fortran::{Fields, Format};
use super::header::{Header, Visit};
use super::lines::Lines;
use super::source::Source;
use super::symmetry::{Symmetry, VisitListed};

/// What the four or five lines at the top say.
pub(super) struct Boeing {
    header_lines: u64,
    symmetry: Symmetry,
    listed: usize,
    pointers: Format,
    indices: Format,
    /// A pattern has none.
    values: Option<Format>,
}

const SIZE_LINE: u64 = 3;
const FORMAT_LINE: u64 = 4;

impl Boeing {
    /// Gives `None` for another format.
    pub fn read(lines: &mut Lines) -> Result<Option<(Self, Header)>, Fault> {
        let mut next =
            || Ok::<_, Fault>(if lines.advance()? { lines.text().trim().to_ascii_uppercase() } else { String::new() });
        let [_title, line_counts, sizes, formats] = [next()?, next()?, next()?, next()?];
        let wholes = |text: &str| text.split_whitespace().map(|word| word.parse().ok()).collect::<Option<Vec<usize>>>();
        let (Some(line_counts), Some((kind, sizes))) = (wholes(&line_counts), sizes.split_at_checked(3)) else {
            return Ok(None);
        };
        let &[field @ (b'R' | b'C' | b'I' | b'P' | b'Q'), symmetry, storage @ (b'A' | b'E')] = kind.as_bytes() else {
            return Ok(None);
        };
        let symmetry = match symmetry {
            _ if line_counts.len() < 3 => return Ok(None),
            b'U' | b'R' => Symmetry::General,
            b'S' => Symmetry::Symmetric,
            b'H' => Symmetry::Hermitian,
            b'Z' => Symmetry::Skew,
            _ => return Ok(None),
        };
        let bad_size = |cause: String| Err(Fault::new(SIZE_LINE, cause));
        let Some(&[rows, columns, listed, ..]) = wholes(sizes).as_deref() else {
            return bad_size("a Harwell-Boeing file has its type, rows, columns and entries here".into());
        };
        if storage == b'E' {
            return bad_size(format!(
                "this Harwell-Boeing file holds elements (type {kind}): assemble the matrix first"
            ));
        }
        if symmetry != Symmetry::General && rows != columns {
            return bad_size(format!("the type {kind} declares a symmetry, but the matrix is {rows} x {columns}"));
        }
        let mut formats = outer_parentheses(&formats).into_iter();
        let mut format = |what: &str| {
            let text = formats.next().unwrap_or_default();
            let cause = || {
                format!("expected a Fortran format such as (16I5) or (4E20.12) for the {what}, found {}", quote(text))
            };
            Format::parse(text).ok_or_else(|| Fault::new(FORMAT_LINE, cause()))
        };
        let has_right_hand_side = line_counts.get(4).is_some_and(|&lines| lines > 0);
        let file = Self {
            header_lines: FORMAT_LINE + u64::from(has_right_hand_side),
            symmetry,
            listed,
            pointers: format("column pointers")?,
            indices: format("row indices")?,
            values: if matches!(field, b'P' | b'Q') { None } else { Some(format("values")?) },
        };
        let warnings = [
            has_right_hand_side.then(|| Fault::new(FORMAT_LINE + 1, "the right-hand side in this file is not read")),
            (field == b'Q').then(|| Fault::new(SIZE_LINE, "the values lie in another file, and are taken as 1")),
        ];
        let header = Header {
            rows,
            columns,
            complex: field == b'C',
            sparse_entries: Some(symmetry.most_entries(listed)),
            line: Some(SIZE_LINE),
            warnings: warnings.into_iter().flatten().collect(),
        };
        Ok(Some((file, header)))
    }

    pub fn entries(&self, header: &Header, source: &Source, visit: Visit) -> Result<(), Fault> {
        let list = |visit: VisitListed| self.listed_entries(header, source, visit);
        self.symmetry.entries(list, "write U as the second letter of the type", visit)
    }

    /// Reads the three sections side by side, so that none is held in memory.
    fn listed_entries(&self, header: &Header, source: &Source, visit: VisitListed) -> Result<(), Fault> {
        let Header { rows, columns, complex, .. } = *header;
        let (pointer_count, value_count) =
            (columns.saturating_add(1), self.listed.saturating_mul(1 + usize::from(complex)));
        let before_indices = self.header_lines.saturating_add(self.pointers.lines(pointer_count));
        let before_values = before_indices.saturating_add(self.indices.lines(self.listed));
        let section = |skipped, format, what, count| Fields::new(source.lines(), skipped, format, what, count);
        let mut pointers = section(self.header_lines, self.pointers, "column pointers", pointer_count)?;
        let mut indices = section(before_indices, self.indices, "row indices", self.listed)?;
        let mut values = self.values.map(|format| section(before_values, format, "values", value_count)).transpose()?;

        let bad_pointer = |pointers: &Fields, pointer: usize| {
            let cause = format!(
                "the column pointers must rise from 1 to one past the {} entries, but one is {pointer}",
                self.listed
            );
            Err(Fault::new(pointers.line(), cause))
        };
        let mut start = pointers.whole()?;
        if start != 1 {
            return bad_pointer(&pointers, start);
        }
        for column in 0..columns {
            let end = pointers.whole()?;
            if end < start || end - 1 > self.listed || column + 1 == columns && end - 1 < self.listed {
                return bad_pointer(&pointers, end);
            }
            for _ in start..end {
                let row = indices.whole()?;
                let value = match &mut values {
                    Some(values) => Complex64::new(values.real()?, if complex { values.real()? } else { 0.0 }),
                    None => Complex64::ONE,
                };
                let outcome = match row {
                    1.. if row <= rows => visit(indices.line(), row - 1, column, value),
                    _ => Err(format!("row {row} is out of range in a {rows} x {columns} matrix")),
                };
                outcome.map_err(|cause| Fault::new(indices.line(), cause))?;
            }
            start = end;
        }
        Ok(())
    }
}

/// Each group in parentheses that lies in no other.
fn outer_parentheses(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let closes_group = |c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ')' && depth == 0
    };
    text.split_inclusive(closes_group).map(str::trim).collect()
}
