//! The exact matrix, as the user's function gives it, and the leaves that approximate it.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use froth_kernels::lowrank::{self, Entries, Truncation};
use froth_kernels::{Real, Scalar};
use froth_partition::cluster::{Block, ClusterTree};
use ndarray::Array2;

use super::HMatrixError;
use super::accuracy::{Accuracy, Sizes, Stage};
use super::leaf::Leaf;
use super::suspects::suspects;

/// A block that does not compress is refused if it has more entries than this.
const MAX_DENSE_ENTRIES: usize = 1 << 24;

/// Writes the entries at some rows and columns, in the user's numbering, row by row.
pub(super) type BlockFunction<T> = Arc<dyn Fn(&[usize], &[usize], &mut [T]) + Send + Sync>;

/// Which of an H-matrix's two triangular arrays of leaves: the matrix is `Lower + Upperᴴ`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Half {
    Lower,
    Upper,
}

pub(super) struct Source<T> {
    pub function: BlockFunction<T>,
    pub tree: ClusterTree,
}

/// A block of the exact matrix, which notes the first entry that is not finite.
struct Window<'a, T> {
    source: &'a Source<T>,
    rows: &'a [usize],
    columns: &'a [usize],
    error: Cell<Option<(usize, usize)>>,
}

impl<T: Scalar> Entries<T> for Window<'_, T> {
    fn dim(&self) -> (usize, usize) {
        (self.rows.len(), self.columns.len())
    }

    fn entry(&self, row: usize, column: usize) -> T {
        let mut entry = [T::zero()];
        self.fill(row..row + 1, column..column + 1, &mut entry);
        entry[0]
    }

    #[inline]
    fn fill(&self, rows: Range<usize>, columns: Range<usize>, out: &mut [T]) {
        if let Err(place) = self.source.fill(&self.rows[rows], &self.columns[columns], out) {
            self.error.set(self.error.get().or(Some(place)));
            out.fill(T::zero());
        }
    }
}

fn not_finite((row, column): (usize, usize)) -> HMatrixError {
    HMatrixError::NotFinite { row, column }
}

impl<T: Scalar> Source<T> {
    /// Fails with the place of an entry that is not finite.
    #[inline]
    fn fill(&self, rows: &[usize], columns: &[usize], out: &mut [T]) -> Result<(), (usize, usize)> {
        (self.function)(rows, columns, out);
        // With no early exit, this test is vectorized.
        if out.iter().fold(true, |all, entry| all & entry.is_finite()) {
            return Ok(());
        }
        let index = out.iter().take_while(|entry| entry.is_finite()).count();
        Err((rows[index / columns.len()], columns[index % columns.len()]))
    }

    /// The entries at some of the user's rows and columns.
    pub fn entries(&self, rows: &[usize], columns: &[usize]) -> Result<Array2<T>, HMatrixError> {
        let mut entries = vec![T::zero(); rows.len() * columns.len()];
        self.fill(rows, columns, &mut entries).map_err(not_finite)?;
        Ok(Array2::from_shape_vec((rows.len(), columns.len()), entries).expect("the shape is that of the entries"))
    }

    /// The sizes of the entries. A typical entry stands in where the diagonal vanishes.
    pub fn sizes(&self) -> Result<Sizes, HMatrixError> {
        let order = self.tree.order();
        let size = |entry: &T| entry.abs().to_f64();
        let (mut diagonal, mut entry) = (Vec::with_capacity(order.len()), [T::zero()]);
        for &row in order {
            entry[0] = T::zero();
            self.fill(&[row], &[row], &mut entry).map_err(not_finite)?;
            diagonal.push(size(&entry[0]));
        }
        let step = order.len().div_ceil(3);
        let sample = self.entries(&order.iter().copied().step_by(step).collect::<Vec<_>>(), order)?.map(size);
        let typical = sample.mean().filter(|&mean| mean > 0.0).unwrap_or(diagonal.iter().copied().fold(0.0, f64::max));
        // Truncation works with squares, down to those of rounding errors.
        let smallest = T::Real::MIN_POSITIVE.to_f64().sqrt() / T::EPSILON;
        for (size, &row) in diagonal.iter_mut().zip(order) {
            if *size <= 16.0 * T::EPSILON * typical {
                *size = typical;
            }
            if *size > 0.0 && !(smallest..smallest.recip()).contains(size) {
                return Err(HMatrixError::OutOfRange { row, size: *size });
            }
        }
        let relative = sample.indexed_iter().map(|((i, j), size)| size / (diagonal[i * step] * diagonal[j]).sqrt());
        Ok(Sizes { mean: if typical > 0.0 { relative.sum::<f64>() / sample.len() as f64 } else { 0.0 }, diagonal })
    }

    /// Compares one row with the same column, given the sizes of the diagonal.
    pub fn check_hermitian(&self, tolerance: f64, diagonal: &[f64]) -> Result<(), HMatrixError> {
        let (order, middle) = (self.tree.order(), diagonal.len() / 2);
        let row = order[middle];
        let (along, across) = (self.entries(&[row], order)?, self.entries(order, &[row])?);
        for (position, (&entry, mirrored)) in along.iter().zip(&across).enumerate() {
            let allowed = tolerance.max(1000.0 * T::EPSILON)
                * (diagonal[middle] * diagonal[position]).sqrt().max(entry.abs().to_f64());
            if (entry - mirrored.conj()).abs().to_f64() > allowed {
                return Err(HMatrixError::NotHermitian { row, column: order[position] });
            }
        }
        Ok(())
    }

    /// Refuses two rows that hold the same point and the same entries.
    pub fn check_rows_differ(&self) -> Result<(), HMatrixError> {
        for (first, second) in self.tree.coincident_rows() {
            let agree_on = |columns: &[usize]| {
                let rows = self.entries(&[first, second], columns)?;
                Ok::<_, HMatrixError>(rows.row(0) == rows.row(1))
            };
            if agree_on(&[first, second])? && agree_on(self.tree.order())? {
                return Err(HMatrixError::DuplicatePoints { first, second });
            }
        }
        Ok(())
    }

    pub fn leaf(&self, accuracy: &Accuracy, half: Half, block: &Block) -> Result<Leaf<T>, HMatrixError> {
        if half == Half::Upper && block.is_diagonal() {
            return Ok(Leaf::Zero);
        }
        let order = self.tree.order();
        let (rows, columns) = (&order[block.rows()], &order[block.columns()]);
        let (rows, columns) = if half == Half::Lower { (rows, columns) } else { (columns, rows) };
        if block.is_admissible() {
            let window = Window { source: self, rows, columns, error: Cell::new(None) };
            let truncation = accuracy.truncation(block, Stage::Cross);
            let (own, other) = block.clusters();
            let clusters = if half == Half::Lower { (own, other) } else { (other, own) };
            let suspects = suspects(&window, &self.tree, clusters, truncation.threshold);
            let crosses = lowrank::cross_approximation(&window, &suspects, truncation);
            window.error.get().map_or(Ok(()), |place| Err(not_finite(place)))?;
            if let Some(mut factors) = crosses {
                if half == Half::Upper {
                    std::mem::swap(&mut factors.u, &mut factors.v);
                }
                return Ok(recompressed(&factors, accuracy.truncation(block, Stage::Assemble)));
            }
            if rows.len() * columns.len() > MAX_DENSE_ENTRIES {
                return Err(HMatrixError::NotCompressible { row: rows[0], column: columns[0], size: rows.len() });
            }
        }
        let entries = self.entries(rows, columns)?;
        let entries = if half == Half::Lower { entries } else { lowrank::adjoint(entries.view()) };
        if block.is_diagonal() {
            return Ok(Leaf::Dense(entries));
        }
        Ok(lowrank::compress(&entries, accuracy.truncation(block, Stage::Assemble))
            .map_or(Leaf::Dense(entries), Leaf::from_factors))
    }
}

/// The same matrix at the rank that its threshold needs, with an orthonormal left factor.
pub(super) fn recompressed<T: Scalar>(factors: &lowrank::LowRank<T>, truncation: Truncation) -> Leaf<T> {
    if factors.rank() == 0 {
        return Leaf::Zero;
    }
    let unlimited = Truncation { max_rank: factors.u.nrows() + factors.v.nrows(), ..truncation };
    Leaf::from_factors(lowrank::compress(factors, unlimited).expect("no rank exceeds the sides"))
}
