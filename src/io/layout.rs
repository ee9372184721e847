//! The layout of a text table, whether it holds named columns or a matrix: its separator, header and row names.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::error::Fault;
use super::fields::{SEPARATORS, Separator, filled_width, is_numeric};
use super::heading::Heading;
use super::lines::Lines;
use super::number;
use super::sample::Sample;
use super::top::Top;

/// The way out of any judgement on the layout of a matrix.
pub(super) const IF_DENSE: &str = "if every cell is a value, start the file with the line `# dense`";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    /// Some columns are wanted, by name, and a row may lack a value.
    Table,
    /// All columns are wanted, but for row names.
    Matrix,
}

pub(super) struct Layout {
    pub content: Content,
    pub separator: Separator,
    pub header_line: Option<u64>,
    /// No row lies above this line.
    pub first_line: u64,
    /// A name for each cell of a row, which is empty where the file gives none.
    pub names: Vec<String>,
    /// The positions of the wanted cells.
    pub wanted: Vec<usize>,
    pub warnings: Vec<Fault>,
}

impl Layout {
    pub fn of_table(lines: &mut Lines, wanted: &[&str]) -> Result<Self, Fault> {
        let top = Top::with_names(lines, wanted)?;
        let samples = SEPARATORS.map(|separator| Sample::new(&top.sample, separator));
        let mut layouts = Vec::new();
        for heading in top.headings.iter().rev() {
            let positions = wanted.iter().map(|name| heading.position(name)).collect::<Result<Vec<_>, _>>()?;
            for sample in &samples {
                let unnamed = usize::from(sample.starts_with_unnamed_column(heading));
                let layout = Self {
                    content: Content::Table,
                    separator: sample.separator,
                    header_line: Some(heading.line),
                    first_line: heading.line + 1,
                    names: [vec![String::new(); unnamed], heading.names.clone()].concat(),
                    wanted: positions.iter().map(|at| at + unnamed).collect(),
                    warnings: Vec::new(),
                };
                layouts.push((layout, sample));
            }
        }
        Ok(Self::best(layouts).expect("there is a heading"))
    }

    pub fn of_matrix(lines: &mut Lines, separators: &[Separator]) -> Result<Self, Fault> {
        let top = Top::with_numbers(lines)?;
        let samples: Vec<_> = separators.iter().map(|&separator| Sample::new(&top.sample, separator)).collect();
        let layouts = samples.iter().filter(|sample| !sample.rows.is_empty()).map(|sample| {
            let headings = top.headings.iter().filter_map(|(line, text)| Heading::split(*line, text, sample.separator));
            let header = headings.rev().find_map(|heading| sample.under(heading));
            let has_corner = header.as_ref().is_some_and(|header| !header.commented && header.names[0].is_empty());
            let row_names = usize::from(has_corner || sample.starts_with_names());
            let header_line = header.as_ref().map(|header| header.line);
            // A header with numbers among its names may be a damaged row.
            let is_doubtful = header.as_ref().is_none_or(|header| header.names.iter().any(|name| is_numeric(name)));
            let warning = top.warning.as_ref().filter(|warning| is_doubtful || warning.line() != header_line);
            let misfit = top.headings.last().and_then(|(line, text)| sample.misfit(header.as_ref(), *line, text));
            let names = header.map_or_else(|| vec![String::new(); sample.width()], |header| header.names);
            let layout = Self {
                content: Content::Matrix,
                separator: sample.separator,
                header_line,
                first_line: top.first_row_line,
                wanted: (row_names..names.len()).collect(),
                names,
                warnings: warning.cloned().or(misfit).into_iter().collect(),
            };
            (layout, sample)
        });
        Self::best(layouts.collect()).ok_or_else(|| Fault::new(top.first_row_line, "a quote is never closed"))
    }

    /// The first of the layouts under which most rows fit, and then most cells are numbers.
    fn best(layouts: Vec<(Self, &Sample)>) -> Option<Self> {
        let best = layouts.into_iter().min_by_key(|(layout, sample)| {
            let fitting = sample.rows.iter().filter(|cells| layout.fits(cells)).count();
            Reverse((fitting, sample.rows.iter().flatten().filter(|cell| is_numeric(cell)).count()))
        });
        best.map(|(layout, _)| layout)
    }

    /// Whether a row has the right width, and numbers or missing values where they are wanted.
    pub fn fits(&self, cells: &[Cow<str>]) -> bool {
        let holds_value = |&at: &usize| is_numeric(&cells[at]) || number::is_missing(&cells[at]);
        (filled_width(cells)..=cells.len()).contains(&self.names.len()) && self.wanted.iter().all(holds_value)
    }
}
