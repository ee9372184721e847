//! The Matrix Market format: coordinate and array layouts, with every field and symmetry.

use std::io::{self, Write};

use num_complex::Complex64;

use super::error::{Fault, quote};
use super::header::{Header, Visit};
use super::lines::Lines;
use super::number::{self, whole};
use super::source::Source;
use super::symmetry::{Symmetry, VisitListed};

const EXAMPLE_BANNER: &str = "`%%MatrixMarket matrix coordinate real general`";

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Real,
    Complex,
    Pattern,
}

/// What the banner says.
#[derive(Clone, Copy)]
pub(super) struct Banner {
    /// A `vector` has one size, and one index to an entry.
    vector: bool,
    coordinate: bool,
    field: Field,
    symmetry: Symmetry,
}

impl Banner {
    /// Finds the banner among the comments at the top, and reads the size. Gives `None` for another format.
    pub fn read(lines: &mut Lines) -> Result<Option<(Self, Header)>, Fault> {
        while lines.advance()? {
            let text = lines.text().trim();
            if !text.is_empty() && !text.starts_with('%') {
                break;
            }
            let text = text.trim_start_matches('%').to_ascii_lowercase();
            if let Some(words) = text.trim_start().strip_prefix("matrixmarket") {
                let banner = Self::parse(words).map_err(|cause| lines.fault(cause))?;
                return Ok(Some((banner, banner.header(lines)?)));
            }
        }
        Ok(None)
    }

    fn parse(words: &str) -> Result<Self, String> {
        let [object, layout, field, symmetry] = words.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(format!("the banner needs five words, as in {EXAMPLE_BANNER}"));
        };
        let fields = [
            ("real", Field::Real),
            ("double", Field::Real),
            ("integer", Field::Real),
            ("unsigned-integer", Field::Real),
            ("complex", Field::Complex),
            ("pattern", Field::Pattern),
        ];
        let symmetries = [
            ("general", Symmetry::General),
            ("symmetric", Symmetry::Symmetric),
            ("skew-symmetric", Symmetry::Skew),
            ("hermitian", Symmetry::Hermitian),
        ];
        let banner = Self {
            vector: choose(object, &[("matrix", false), ("vector", true)])?,
            coordinate: choose(layout, &[("coordinate", true), ("array", false)])?,
            field: choose(field, &fields)?,
            symmetry: choose(symmetry, &symmetries)?,
        };
        if banner.field == Field::Pattern && !banner.coordinate {
            return Err("an `array` cannot be a `pattern`".into());
        }
        Ok(banner)
    }

    fn indices(self) -> usize {
        if self.vector { 1 } else { 2 }
    }

    /// Reads the size line, and returns the header with the number of entries that the file lists.
    fn sizes(self, lines: &mut Lines) -> Result<(Header, usize), Fault> {
        let expected = match (self.vector, self.coordinate) {
            (false, true) => "rows, columns and entries",
            (false, false) => "rows and columns",
            (true, true) => "length and entries",
            (true, false) => "length",
        };
        if !lines.advance_to_content()? {
            return Err(lines.fault(format!("the file ends before the line with its {expected}")));
        }
        let sizes = words(lines.text()).map(whole).collect::<Option<Vec<_>>>();
        let Some(sizes) = sizes.filter(|sizes| sizes.len() == self.indices() + usize::from(self.coordinate)) else {
            return Err(lines.fault(format!("expected the {expected}, found {}", quote(lines.text()))));
        };
        let (rows, columns) = (sizes[0], if self.vector { 1 } else { sizes[1] });
        if self.symmetry != Symmetry::General && rows != columns {
            return Err(lines.fault(format!("the banner declares a symmetry, but the matrix is {rows} x {columns}")));
        }
        let listed = match self.symmetry {
            _ if self.coordinate => sizes[self.indices()],
            Symmetry::General => rows.saturating_mul(columns),
            Symmetry::Skew => rows.saturating_mul(rows.saturating_sub(1)) / 2,
            _ => rows.saturating_mul(rows.saturating_add(1)) / 2,
        };
        let header = Header {
            rows,
            columns,
            complex: self.field == Field::Complex,
            sparse_entries: self.coordinate.then_some(self.symmetry.most_entries(listed)),
            line: Some(lines.number()),
            warnings: Vec::new(),
        };
        Ok((header, listed))
    }

    fn header(self, lines: &mut Lines) -> Result<Header, Fault> {
        let (mut header, _) = self.sizes(lines)?;
        if self.field == Field::Pattern && lines.advance_to_content()? && words(lines.text()).count() > self.indices() {
            header.warnings.push(lines.fault("the banner says `pattern`, so the values are ignored and taken as 1"));
        }
        Ok(header)
    }

    pub fn entries(self, source: &Source, visit: Visit) -> Result<(), Fault> {
        self.symmetry.entries(|visit| self.listed_entries(source, visit), "write `general` in the banner", visit)
    }

    fn listed_entries(self, source: &Source, visit: VisitListed) -> Result<(), Fault> {
        let mut lines = source.lines();
        let (header, listed) = self.sizes(&mut lines)?;
        let first_row = |column: usize| match self.symmetry {
            Symmetry::General => 0,
            Symmetry::Skew => column + 1,
            _ => column,
        };
        let mut next_in_array = (first_row(0), 0);
        for present in 0..listed {
            if !lines.advance_to_content()? {
                return Err(lines.fault(format!("the file is truncated: {listed} entries declared, {present} present")));
            }
            let mut words = words(lines.text());
            let position = if self.coordinate {
                self.position(&mut words, &header).map_err(|cause| lines.fault(cause))?
            } else {
                let (row, column) = next_in_array;
                next_in_array =
                    if row + 1 < header.rows { (row + 1, column) } else { (first_row(column + 1), column + 1) };
                (row, column)
            };
            self.value(words)
                .and_then(|value| visit(lines.number(), position.0, position.1, value))
                .map_err(|cause| lines.fault(cause))?;
        }
        if !lines.advance_to_content()? {
            return Ok(());
        }
        let (line, mut present) = (lines.number(), listed + 1);
        while lines.advance_to_content()? {
            present += 1;
        }
        Err(Fault::new(line, format!("too many entries: {listed} declared, {present} present")))
    }

    fn position<'a>(
        self,
        words: &mut impl Iterator<Item = &'a str>,
        header: &Header,
    ) -> Result<(usize, usize), String> {
        let mut index = |name: &str, size: usize| {
            let word = words.next().ok_or_else(|| format!("the entry has no {name}"))?;
            match whole(word) {
                None => Err(format!("{} is not a {name} number", quote(word))),
                Some(0) => Err(format!("{name} 0 is out of range: indices start at 1")),
                Some(index) if index > size => {
                    Err(format!("{name} {index} is out of range in a {} x {} matrix", header.rows, header.columns))
                }
                Some(index) => Ok(index - 1),
            }
        };
        Ok((index("row", header.rows)?, if self.vector { 0 } else { index("column", header.columns)? }))
    }

    fn value<'a>(self, mut words: impl Iterator<Item = &'a str>) -> Result<Complex64, String> {
        let mut part = |name: &str| number::finite(words.next().ok_or_else(|| format!("the entry has no {name}"))?);
        let value = match self.field {
            Field::Real => part("value")?.into(),
            Field::Complex => Complex64::new(part("value")?, part("imaginary part")?),
            // Some files of the SuiteSparse collection carry a value all the same.
            Field::Pattern => words.next().map(number::finite).transpose().map(|_| Complex64::ONE)?,
        };
        match words.next() {
            Some(extra) => Err(format!("{} follows a complete entry: does the banner fit the data?", quote(extra))),
            None => Ok(value),
        }
    }
}

fn choose<T: Copy>(word: &str, choices: &[(&str, T)]) -> Result<T, String> {
    choices.iter().find(|(name, _)| *name == word).map(|&(_, choice)| choice).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
        format!("the banner says {} where it needs one of: {}", quote(word), names.join(", "))
    })
}

/// The words of a line, up to any comment.
fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split_ascii_whitespace().take_while(|word| !word.starts_with('%'))
}

pub(super) fn missing_banner() -> Fault {
    Fault::new(1, format!("a Matrix Market file starts with a banner such as {EXAMPLE_BANNER}"))
}

/// Writes a general array, from `values` in column-major order.
pub(super) fn write(
    out: &mut dyn Write,
    (rows, columns): (usize, usize),
    complex: bool,
    mut values: impl Iterator<Item = Complex64>,
) -> io::Result<()> {
    writeln!(out, "%%MatrixMarket matrix array {} general", if complex { "complex" } else { "real" })?;
    writeln!(out, "{rows} {columns}")?;
    values.try_for_each(|z| if complex { writeln!(out, "{:?} {:?}", z.re, z.im) } else { writeln!(out, "{:?}", z.re) })
}
