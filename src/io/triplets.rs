//! Rows of (row, column, value) that lack the Matrix Market banner, and so pass for a matrix of three columns.
//!
//! They are not read as entries, since nothing says where indices start, or whether one triangle stands for both.

use std::collections::HashMap;

use super::error::Fault;
use super::heading::same_name;
use super::layout::{IF_DENSE, Layout};
use super::number;

/// What headers call the two indices.
const INDEX_NAMES: [[&str; 2]; 5] = [["i", "j"], ["row", "col"], ["row", "column"], ["rows", "cols"], ["r", "c"]];

#[derive(Default)]
pub(super) struct Triplets {
    /// The first two cells of each row, for as long as they are indices.
    positions: Vec<[u32; 2]>,
    is_refuted: bool,
    /// The third cell of the first row: the number of entries, if that row gives the size.
    first_value: String,
    values_vary: bool,
    has_fractions: bool,
}

impl Triplets {
    pub fn observe(&mut self, cells: &[&str]) {
        if self.is_refuted {
            return;
        }
        let index = |text: &str| number::whole(text).and_then(|index| u32::try_from(index).ok());
        let position = cells.first().and_then(|row| Some([index(row)?, index(cells.get(1)?)?]));
        let Some(position) = position.filter(|_| cells.len() <= 4) else {
            *self = Self { is_refuted: true, ..Self::default() };
            return;
        };
        let value = cells.get(2).copied().unwrap_or_default();
        if self.positions.is_empty() {
            self.first_value = value.to_owned();
        }
        self.values_vary |= value != self.first_value;
        self.has_fractions |= number::real(value).is_none_or(|value| value.fract() != 0.0);
        self.positions.push(position);
    }

    /// An error if the rows are likely to be entries, and a warning if they may be.
    pub fn check(&self, layout: &Layout) -> Result<Option<Fault>, Fault> {
        let Some((&size, rest)) = self.positions.split_first() else { return Ok(None) };
        let (rows, columns) = (self.positions.len(), layout.wanted.len());
        let has_size_line = columns == 3
            && number::whole(&self.first_value) == Some(rest.len())
            && !rest.is_empty()
            && rest.iter().all(|&[row, column]| row <= size[0] && column <= size[1]);
        // pandas numbers columns that have no names.
        let has_header =
            size == [0, 1] && self.first_value == "2" && !rest.is_empty() && !rest.as_flattened().contains(&0);
        let pattern = Pattern::of(if has_size_line || has_header { rest } else { &self.positions });
        let [m, n] = pattern.sides;
        let names = [0, 1].map(|at| &layout.names[layout.wanted[at]]);
        let is_named = INDEX_NAMES.iter().any(|[i, j]| same_name(i, names[0]) && same_name(j, names[1]));

        // A matrix that can be solved has an entry in every row and column. So has a regression on a grid, but a
        // column of that is constant, or its points come many times.
        let is_full_grid = pattern.distinct == m.saturating_mul(n);
        let has_two_levels = pattern.origin == 0 && m.max(n) <= 2;
        let is_possible = rows > columns && !pattern.used.contains(&1) && (self.values_vary || !is_full_grid);
        let has_few_repeats = 4 * (pattern.entries - pattern.distinct) <= pattern.distinct;
        let is_assembled = pattern.has_diagonal && (has_few_repeats || pattern.repeats_as_elements_do);
        let is_sparse = pattern.covers(1) && (pattern.distinct == pattern.entries || is_assembled);
        // A few rows of small whole numbers often look so by chance.
        let is_no_accident = pattern.entries >= 16 || self.has_fractions || pattern.is_sorted || pattern.has_diagonal;
        let is_likely = match columns {
            3 => {
                is_named
                    || has_size_line && rows > 3 && pattern.covers(2)
                    || is_possible && is_sparse && is_no_accident && !has_two_levels
            }
            4 => is_named || is_possible && is_sparse && pattern.has_diagonal && !is_full_grid && !has_two_levels,
            _ => false,
        };
        let may_be = match columns {
            2 => is_possible && is_sparse && is_no_accident && pattern.entries >= 8 && !has_two_levels,
            _ if has_two_levels => columns == 3 && is_possible && pattern.distinct == pattern.entries,
            _ => {
                pattern.covers(2)
                    && (has_size_line || is_possible && is_no_accident && 2 * pattern.distinct >= pattern.entries)
            }
        };
        let field = ["pattern", "real", "complex"][columns - 2];
        let size_line =
            if has_size_line { String::new() } else { format!(" and the line `{m} {n} {}`", pattern.entries) };
        let cause = format!(
            "look like the entries (row, column, value) of a sparse matrix whose Matrix Market banner is missing: \
             if so, put `%%MatrixMarket matrix coordinate {field} general`{size_line} above them (`symmetric` if they \
             are one triangle), with blanks between the numbers and indices from 1; {IF_DENSE}"
        );
        if is_likely {
            return Err(Fault::new(layout.first_line, format!("the rows {cause}")));
        }
        Ok(may_be.then(|| Fault::new(layout.first_line, format!("the rows are read as they stand, but they {cause}"))))
    }
}

/// Positions, taken as those of a sparse matrix.
struct Pattern {
    /// The first index: 0 or 1.
    origin: u32,
    sides: [usize; 2],
    /// The rows, and the columns, that have an entry.
    used: [usize; 2],
    entries: usize,
    distinct: usize,
    has_diagonal: bool,
    /// An element that adds to a position adds to the diagonal in its row and column too, where more elements meet.
    repeats_as_elements_do: bool,
    /// By row or by column.
    is_sorted: bool,
}

impl Pattern {
    fn of(positions: &[[u32; 2]]) -> Self {
        fn distinct<T: Ord>(items: impl Iterator<Item = T>) -> usize {
            let mut items: Vec<_> = items.collect();
            items.sort_unstable();
            items.dedup();
            items.len()
        }
        let origin = u32::from(!positions.as_flattened().contains(&0));
        let indices = |axis: usize| positions.iter().map(move |position| position[axis] - origin);
        let sides = [0, 1].map(|axis| indices(axis).max().map_or(0, |last| last as usize + 1));
        let diagonal = distinct(positions.iter().filter(|[row, column]| row == column));
        let mut counts = HashMap::new();
        for &position in positions {
            *counts.entry(position).or_insert(0usize) += 1;
        }
        let on_diagonal = |index: u32| counts.get(&[index; 2]).copied().unwrap_or(0);
        let leads = |(&[row, column], &count): (&[u32; 2], &usize)| count <= on_diagonal(row).min(on_diagonal(column));
        Self {
            origin,
            sides,
            used: [0, 1].map(|axis| distinct(indices(axis))),
            entries: positions.len(),
            distinct: counts.len(),
            has_diagonal: sides == [diagonal; 2],
            repeats_as_elements_do: counts.iter().all(leads) && counts.values().min() < counts.values().max(),
            is_sorted: indices(0).is_sorted() || indices(1).is_sorted(),
        }
    }

    /// Whether at least one in `share` of the rows has an entry, and of the columns too.
    fn covers(&self, share: usize) -> bool {
        [0, 1].iter().all(|&axis| self.used[axis] * share >= self.sides[axis])
    }
}
