//! Adaptive cross approximation with reference rows and columns (ACA+), checked on sampled entries.
//!
//! Plain ACA follows its own pivots, and stops on a repeated row or on a block of zeros with most of the matrix unseen.
//! Here it may stop only when a reference row and column, a sample of entries that meets every row and every column,
//! the entries beside each pivot, and at last the row and the column that the crosses touch least, all agree with it.

use std::ops::Range;

use ndarray::Array2;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;

use super::vector::{largest, square, squared_norm, subtract_scaled, vectorized};
use super::{LowRank, Truncation};
use crate::Scalar;
use crate::scalar::compiled_once;

/// The last cross must be within this many thresholds, as probes can miss an error that is confined to a corner.
const LAST_CROSS: f64 = 4.0;

/// A matrix known by its entries.
pub trait Entries<T> {
    /// Rows and columns.
    fn dim(&self) -> (usize, usize);
    /// One entry.
    fn entry(&self, row: usize, column: usize) -> T;
    /// Writes the entries at `rows` and `columns` to `out`, row by row.
    fn fill(&self, rows: Range<usize>, columns: Range<usize>, out: &mut [T]);
    /// The entries at a list of rows and columns.
    #[doc(hidden)]
    fn gather(&self, places: &[(usize, usize)]) -> Vec<T> {
        places.iter().map(|&(row, column)| self.entry(row, column)).collect()
    }
}

/// Approximates `a` from a few of its rows and columns. Returns `None` past the rank limit.
///
/// `suspects` are the places where large entries are likeliest, the likeliest first. Each is checked.
pub fn cross_approximation<T: Scalar>(
    a: &dyn Entries<T>,
    suspects: &[(usize, usize)],
    truncation: Truncation,
) -> Option<LowRank<T>> {
    type Signature<T> = fn(&dyn Entries<T>, &[(usize, usize)], Truncation) -> Option<LowRank<T>>;
    compiled_once!(approximate as Signature<T>)(a, suspects, truncation)
}

const ROW: usize = 0;
const COLUMN: usize = 1;

/// A row or a column of the remainder.
struct Line<T> {
    index: usize,
    entries: Vec<T>,
}

/// The approximation so far, the sum of `columns[k] rows[k]`, and what is known of its remainder.
struct Crosses<'a, T> {
    a: &'a dyn Entries<T>,
    /// The rows and the columns of the crosses.
    lines: [Vec<Vec<T>>; 2],
    /// For each row and each column, its share in the crosses; infinite once it has been looked at.
    touched: [Vec<f64>; 2],
    /// Where the probes are: the sample, as many as the longer side, and then the suspects.
    places: Vec<(usize, usize)>,
    /// The remainder at the first of them. The others are evaluated together, when the rest is satisfied.
    probes: Vec<T>,
}

fn approximate<T: Scalar>(
    a: &dyn Entries<T>,
    suspects: &[(usize, usize)],
    truncation: Truncation,
) -> Option<LowRank<T>> {
    let mut crosses = Crosses::new(a, suspects, truncation.seed);
    let (row, column) = suspects.first().copied().unwrap_or_default();
    let mut references = [crosses.line(ROW, row), crosses.line(COLUMN, column)];
    let mut allowed = truncation.threshold.powi(2);
    let (mut last_cross, mut is_confirmed) = (0.0, true);
    loop {
        let error = crosses.squared_error(&references);
        if error <= allowed && (last_cross <= allowed * LAST_CROSS.powi(2) || error <= allowed / 100.0) {
            if crosses.probe() {
                continue;
            }
            if is_confirmed {
                return Some(crosses.into_factors());
            }
            references = [ROW, COLUMN].map(|side| crosses.least_touched(side));
            is_confirmed = true;
            continue;
        }
        if crosses.rank() >= truncation.max_rank {
            return None;
        }
        let pivot = crosses.next_cross(&references);
        last_cross = crosses.add(pivot, &mut references);
        allowed = allowed.max(last_cross * (32.0 * T::EPSILON).powi(2));
        is_confirmed = false;
    }
}

impl<'a, T: Scalar> Crosses<'a, T> {
    fn new(a: &'a dyn Entries<T>, suspects: &[(usize, usize)], seed: u64) -> Self {
        let (rows, columns) = a.dim();
        let mut random = SmallRng::seed_from_u64(seed);
        let mut partners: Vec<_> = (0..rows.max(columns)).collect();
        partners.shuffle(&mut random);
        let sample = (0..rows).cycle().zip(partners.into_iter().map(|column| column % columns));
        let (places, touched) =
            (sample.chain(suspects.iter().copied()).collect(), [vec![0.0; rows], vec![0.0; columns]]);
        let mut crosses = Crosses { a, lines: [Vec::new(), Vec::new()], touched, places, probes: Vec::new() };
        crosses.probe();
        crosses
    }

    /// Evaluates the places that have no probe yet. Returns whether there were any.
    fn probe(&mut self) -> bool {
        let places = &self.places[self.probes.len()..];
        if places.is_empty() {
            return false;
        }
        let mut rests = self.a.gather(places);
        for (u, v) in self.lines[COLUMN].iter().zip(&self.lines[ROW]) {
            rests.iter_mut().zip(places).for_each(|(rest, &(row, column))| *rest -= u[row] * v[column]);
        }
        self.probes.append(&mut rests);
        true
    }

    fn rank(&self) -> usize {
        self.lines[ROW].len()
    }

    fn line(&mut self, side: usize, index: usize) -> Line<T> {
        let (rows, columns) = self.a.dim();
        let (rows, columns) = if side == ROW { (index..index + 1, 0..columns) } else { (0..rows, index..index + 1) };
        let mut entries = vec![T::zero(); rows.len() * columns.len()];
        self.a.fill(rows, columns, &mut entries);
        vectorized(
            #[inline(always)]
            || {
                for (along, across) in self.lines[side].iter().zip(&self.lines[1 - side]) {
                    subtract_scaled(&mut entries, across[index], along);
                }
            },
        );
        self.touched[side][index] = f64::INFINITY;
        Line { index, entries }
    }

    fn least_touched(&mut self, side: usize) -> Line<T> {
        let touched = &self.touched[side];
        let index = (0..touched.len()).fold(0, |best, index| if touched[index] < touched[best] { index } else { best });
        self.line(side, index)
    }

    /// The most pessimistic estimate of the remainder's squared norm.
    fn squared_error(&self, references: &[Line<T>; 2]) -> f64 {
        let (rows, columns) = self.a.dim();
        let (sample, suspects) = self.probes.split_at(rows.max(columns));
        let by_sample = squared_norm(sample) * (rows * columns) as f64 / sample.len() as f64;
        let by_row = squared_norm(&references[ROW].entries) * (rows as f64).sqrt();
        let by_column = squared_norm(&references[COLUMN].entries) * (columns as f64).sqrt();
        by_sample.max(by_row).max(by_column).max(squared_norm(suspects))
    }

    /// The line through the largest known entry of the remainder, and the one across it through its own largest.
    fn next_cross(&mut self, references: &[Line<T>; 2]) -> [Line<T>; 2] {
        let (in_row, in_column) = (largest(&references[ROW].entries), largest(&references[COLUMN].entries));
        let in_probes = largest(&self.probes);
        let (side, index) = if in_probes.1 > in_row.1.max(in_column.1) {
            (ROW, self.places[in_probes.0].0)
        } else if in_row.1 > in_column.1 {
            (COLUMN, in_row.0)
        } else {
            (ROW, in_column.0)
        };
        let first = self.line(side, index);
        let second = self.line(1 - side, largest(&first.entries).0);
        if side == ROW { [first, second] } else { [second, first] }
    }

    /// Adds a cross to the approximation, and returns its squared norm.
    fn add(&mut self, mut cross: [Line<T>; 2], references: &mut [Line<T>; 2]) -> f64 {
        let pivot = cross[ROW].entries[cross[COLUMN].index];
        let inverse = if square(pivot) > 0.0 { T::one().divide(pivot) } else { T::zero() };
        cross[ROW].entries.iter_mut().for_each(|entry| *entry *= inverse);
        for (probe, &(row, column)) in self.probes.iter_mut().zip(&self.places) {
            *probe -= cross[COLUMN].entries[row] * cross[ROW].entries[column];
        }
        let squares = cross.each_ref().map(|line| squared_norm(&line.entries));
        let [rows, columns] = [ROW, COLUMN].map(|side| {
            let (reference, across) = (&mut references[side], &cross[1 - side].entries);
            subtract_scaled(&mut reference.entries, across[reference.index], &cross[side].entries);
            touch(&mut self.touched[side], across, squares[1 - side])
        });
        for (lines, line) in self.lines.iter_mut().zip(cross) {
            lines.push(line.entries);
        }
        // A cross may be the first of a small block among zeros, which no other probe meets.
        self.places.extend(rows.into_iter().flat_map(|row| columns.map(|column| (row, column))));
        squares[ROW] * squares[COLUMN]
    }

    fn into_factors(self) -> LowRank<T> {
        let ((rows, columns), rank) = (self.a.dim(), self.rank());
        LowRank {
            u: Array2::from_shape_fn((rows, rank), |(row, k)| self.lines[COLUMN][k][row]),
            v: Array2::from_shape_fn((columns, rank), |(column, k)| self.lines[ROW][k][column].conj()),
        }
    }
}

/// Adds each entry's share in `line` to `touched`. Returns the two largest entries that have not been looked at.
fn touch<T: Scalar>(touched: &mut [f64], line: &[T], squared_norm: f64) -> [usize; 2] {
    let (mut best, unit) = ([(0.0, 0); 2], squared_norm.max(f64::MIN_POSITIVE).recip());
    for (index, (touched, &entry)) in touched.iter_mut().zip(line).enumerate() {
        let share = square(entry) * unit;
        *touched += share;
        if share > best[1].0 && touched.is_finite() {
            best = if share > best[0].0 { [(share, index), best[0]] } else { [best[0], (share, index)] };
        }
    }
    best.map(|(_, index)| index)
}
