//! Finds the header of a table, the wanted columns in it, and the separator of the rows.

use std::borrow::Cow;

use super::error::{Fault, quote};
use super::fields::{SEPARATORS, Separator, filled_width, is_numeric, words};
use super::lines::{COMMENT_MARKS, Lines, is_comment};
use super::number;

/// The header is looked for in this many lines.
const SEARCHED_LINES: u64 = 1000;
/// The separator is judged on this many rows.
const SAMPLED_ROWS: usize = 50;

pub(super) struct Layout {
    pub header_line: u64,
    /// The names of all columns, as the file spells them.
    pub names: Vec<String>,
    /// Where each wanted column is among `names`.
    pub wanted: Vec<usize>,
    pub separator: Separator,
    /// 1 where each row starts with a name that has no column in the header, as R writes it, else 0.
    pub label_columns: usize,
}

struct Heading {
    line: u64,
    commented: bool,
    names: Vec<String>,
}

impl Layout {
    pub fn find(lines: &mut Lines, wanted: &[&str]) -> Result<Self, Fault> {
        let mut headings: Vec<Heading> = Vec::new();
        let mut closest: Option<(usize, Heading)> = None;
        let (mut sample, mut in_data) = (Vec::new(), false);
        while sample.len() < SAMPLED_ROWS && lines.number() < SEARCHED_LINES && lines.advance()? {
            let (text, commented) = (lines.text(), is_comment(lines.text()));
            let has_number = !commented && words(text).any(is_numeric);
            let Some((found, heading)) = (!in_data).then(|| Heading::of(lines, wanted)).flatten() else {
                sample.extend((in_data && has_number).then(|| text.to_owned()));
                continue;
            };
            if found == wanted.len() {
                // A title or a comment may name the columns too, but a plain line just above the data outranks it.
                if !commented {
                    headings.clear();
                }
                if headings.iter().all(|heading| heading.commented) {
                    headings.push(heading);
                }
            } else if has_number && !headings.is_empty() {
                in_data = true;
                sample.push(text.to_owned());
            } else if (found > 0 || !has_number)
                && closest.as_ref().is_none_or(|(most, other)| (found, heading.rank()) > (*most, other.rank()))
            {
                closest = Some((found, heading));
            }
        }
        let mut layouts = Vec::new();
        for heading in headings.iter().rev() {
            let positions = wanted.iter().map(|name| heading.position(name)).collect::<Result<Vec<_>, _>>()?;
            layouts.extend(SEPARATORS.map(|separator| Self::new(heading, positions.clone(), separator, &sample)));
        }
        let best = layouts.into_iter().min_by_key(|layout| std::cmp::Reverse(layout.fit(&sample)));
        best.ok_or_else(|| no_header(closest.map(|(_, heading)| heading), wanted))
    }

    fn new(heading: &Heading, wanted: Vec<usize>, separator: Separator, sample: &[String]) -> Self {
        let names = heading.names.clone();
        let is_labelled = |row: &String| {
            let cells = separator.split(row).unwrap_or_default();
            separator == Separator::Blanks && row.starts_with('"') && cells.len() == names.len() + 1
        };
        let label_columns = usize::from(!sample.is_empty() && sample.iter().all(is_labelled));
        Self { header_line: heading.line, names, wanted, separator, label_columns }
    }

    /// How well the rows suit this layout: those that fit, then all the numbers found.
    fn fit(&self, sample: &[String]) -> (usize, usize) {
        let rows = sample.iter().filter_map(|row| self.separator.split(row));
        rows.fold((0, 0), |(fitting, numbers), cells| {
            (fitting + usize::from(self.fits(&cells)), numbers + cells.iter().filter(|cell| is_numeric(cell)).count())
        })
    }

    /// Whether a row has the header's width, and numbers or missing values where they are wanted.
    pub fn fits(&self, cells: &[Cow<str>]) -> bool {
        let cells = &cells[self.label_columns..];
        let holds_value = |&at: &usize| is_numeric(&cells[at]) || number::is_missing(&cells[at]);
        (filled_width(cells)..=cells.len()).contains(&self.names.len()) && self.wanted.iter().all(holds_value)
    }

    /// Whether a row repeats the header, as in files that were joined.
    pub fn is_header(&self, cells: &[Cow<str>]) -> bool {
        self.wanted.iter().all(|&at| cells.get(at).is_some_and(|cell| *cell == self.names[at]))
    }
}

impl Heading {
    /// The current line read as a header, under the separator that shows most of `wanted`, and how many it shows.
    fn of(lines: &Lines, wanted: &[&str]) -> Option<(usize, Self)> {
        let commented = is_comment(lines.text());
        let text = if commented { lines.text().trim_start().trim_start_matches(COMMENT_MARKS) } else { lines.text() };
        let headings = SEPARATORS.into_iter().filter_map(|separator| {
            let cells = separator.split(text)?;
            let mut names: Vec<_> = cells[..filled_width(&cells)].iter().map(|cell| cell.to_string()).collect();
            // In `#,x,y` the mark is the name of a column of row numbers; in `#<tab>x<tab>y` it is not.
            if commented && separator == Separator::Char('\t') && names.first().is_some_and(String::is_empty) {
                names.remove(0);
            }
            let found = wanted.iter().filter(|name| names.iter().any(|other| same_name(name, other))).count();
            Some((found, names))
        });
        let (found, names) = headings.min_by_key(|(found, names)| std::cmp::Reverse((*found, names.len() > 1)))?;
        Some((found, Self { line: lines.number(), commented, names }))
    }

    /// How much a line looks like a header, for the message that none is.
    fn rank(&self) -> (bool, usize) {
        (!self.commented && !self.names.is_empty(), self.names.len())
    }

    fn position(&self, name: &str) -> Result<usize, Fault> {
        let matching =
            |same: fn(&str, &str) -> bool| (0..self.names.len()).filter(move |&at| same(name, &self.names[at]));
        let mut found: Vec<_> = matching(|a, b| a == b).collect();
        if found.is_empty() {
            found = matching(same_name).collect();
        }
        match found[..] {
            [at] => Ok(at),
            _ => {
                let columns: Vec<_> = found.iter().map(|at| (at + 1).to_string()).collect();
                let cause = format!("{} is ambiguous: it names columns {}", quote(name), columns.join(" and "));
                Err(Fault::new(self.line, cause))
            }
        }
    }
}

/// Names match whatever their letter case, and whether blanks or underscores join their words.
fn same_name(a: &str, b: &str) -> bool {
    fn plain(name: &str) -> impl Iterator<Item = char> {
        name.trim().chars().map(|c| if c.is_whitespace() { '_' } else { c }).flat_map(char::to_lowercase)
    }
    plain(a).eq(plain(b))
}

fn no_header(closest: Option<Heading>, wanted: &[&str]) -> Fault {
    fn list<'a>(names: impl Iterator<Item = &'a str>) -> String {
        names.take(40).map(quote).collect::<Vec<_>>().join(", ")
    }
    match closest.filter(|heading| !heading.names.is_empty()) {
        Some(Heading { line, names, .. }) => {
            let absent = wanted.iter().copied().filter(|name| !names.iter().any(|other| same_name(name, other)));
            let present = list(names.iter().map(String::as_str));
            Fault::new(line, format!("no column is named {}; the header has {present}", list(absent)))
        }
        None => Fault::new(1, format!("the table needs a header that names {}", list(wanted.iter().copied()))),
    }
}
