//! The exact matrix, scaled and checked.

use std::sync::Arc;

use froth_kernels::{Real, Scalar};
use froth_partition::cluster::ClusterTree;
use ndarray::Array2;

use super::HMatrixError;
use super::accuracy::Sizes;
use super::exact::{Exact, Place};
use super::sample::evenly;
use super::scaling::Scaling;
use super::settings::Symmetry;

/// Samples allow for at most this many kinds of unknown.
const MAX_UNKNOWNS_PER_POINT: usize = 256;
/// The rows of a rectangular matrix that tell the size of its entries.
const SIZED_ROWS: usize = 16;

/// Which of an H-matrix's two triangular arrays of leaves: the matrix is `Lower + Upperᴴ`. A rectangular one is all `Lower`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Half {
    Lower,
    Upper,
}

/// A side of the matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Along {
    Rows,
    Columns,
}

impl Along {
    /// The sides that are the rows and the columns of the matrix, or of its transpose.
    pub fn both(is_transposed: bool) -> [Along; 2] {
        if is_transposed { [Along::Columns, Along::Rows] } else { [Along::Rows, Along::Columns] }
    }

    /// The positions of its points.
    pub fn positions(self, tree: &ClusterTree) -> std::ops::Range<usize> {
        tree.range(if self == Along::Rows { tree.sides().0 } else { tree.sides().1 })
    }
}

/// The entries of `R A C`, for the user's matrix `A` and its [`Scaling`], if it has one.
#[derive(Clone)]
pub(super) struct Source<T> {
    /// A product of H-matrices has none.
    pub exact: Option<Exact<T>>,
    pub tree: Arc<ClusterTree>,
    pub scaling: Option<Arc<Scaling>>,
    /// Each row whose point recurs, with the next row at that point.
    coincident_rows: Arc<[(usize, usize)]>,
}

pub(super) fn not_finite((row, column): Place) -> HMatrixError {
    HMatrixError::NotFinite { row, column }
}

#[inline]
pub(super) fn size_of_entry<T: Scalar>(entry: &T) -> f64 {
    // The careful way is a slow library call, which only the ends of the range need.
    match entry.abs_sqr().to_f64() {
        square if T::IS_COMPLEX && (1e-30..1e30).contains(&square) => square.sqrt(),
        _ => entry.abs().to_f64(),
    }
}

/// The size that nine in ten of those above zero reach, or zero if there are none.
pub(super) fn small_size(sizes: &[f64]) -> f64 {
    let mut sizes: Vec<_> = sizes.iter().copied().filter(|&size| size > 0.0).collect();
    let tenth = sizes.len() / 10;
    if sizes.is_empty() { 0.0 } else { *sizes.select_nth_unstable_by(tenth, f64::total_cmp).1 }
}

/// Refuses a size whose square cannot be computed with. Truncation works with squares, down to those of rounding errors.
pub(super) fn check_range<T: Scalar>(row: usize, size: f64) -> Result<(), HMatrixError> {
    let smallest = T::Real::MIN_POSITIVE.to_f64().sqrt() / T::EPSILON;
    if size != 0.0 && !(smallest..smallest.recip()).contains(&size) {
        return Err(HMatrixError::OutOfRange { row, size });
    }
    Ok(())
}

impl<T: Scalar> Source<T> {
    pub fn new(exact: Option<Exact<T>>, tree: ClusterTree) -> Self {
        Source { exact, coincident_rows: tree.coincident_rows().into(), tree: Arc::new(tree), scaling: None }
    }

    /// Another matrix over the same points, not scaled.
    pub fn with_entries(&self, exact: Option<Exact<T>>) -> Self {
        Source { exact, scaling: None, ..self.clone() }
    }

    /// The user's own matrix.
    pub fn unscaled(&self) -> Self {
        Source { scaling: None, ..self.clone() }
    }

    pub fn is_square(&self) -> bool {
        self.tree.sides().0 == self.tree.sides().1
    }

    /// The user's number of each row or column, in the order of the tree.
    pub fn order(&self, along: Along) -> &[usize] {
        &self.tree.order()[along.positions(&self.tree)]
    }

    /// The factor of each of the user's rows or columns, if the matrix is scaled.
    pub fn scales(&self, along: Along) -> Option<&[f64]> {
        self.scaling.as_ref().map(|scaling| if along == Along::Rows { &scaling.rows[..] } else { &scaling.columns[..] })
    }

    /// That of the row or the column at a position.
    pub fn scale_at(&self, along: Along, position: usize) -> f64 {
        self.scales(along).map_or(1.0, |scales| scales[self.tree.order()[position]])
    }

    /// The mean number of rows that share a point.
    pub fn unknowns_per_point(&self) -> usize {
        let rows = self.order(Along::Rows).len();
        let points = rows - self.coincident_rows.len();
        ((rows + points / 2) / points).min(MAX_UNKNOWNS_PER_POINT)
    }

    fn known(&self) -> &Exact<T> {
        self.exact.as_ref().expect("only a matrix that has exact entries is asked for them")
    }

    /// Fails with the place of an entry that is not finite.
    #[inline]
    pub fn fill(&self, rows: &[usize], columns: &[usize], out: &mut [T]) -> Result<(), Place> {
        (self.known().block)(rows, columns, out);
        if let Some(scaling) = &self.scaling {
            scaling.apply(rows, columns, out);
        }
        first_not_finite(out).map_or(Ok(()), |index| Err((rows[index / columns.len()], columns[index % columns.len()])))
    }

    /// The entries at some of the user's places. It fails as [`fill`](Self::fill) does.
    pub fn gather(&self, places: &[Place]) -> Result<Vec<T>, Place> {
        let mut entries = self.known().gather(places);
        if let Some(scaling) = &self.scaling {
            for (entry, &(row, column)) in entries.iter_mut().zip(places) {
                scaling.apply(&[row], &[column], std::slice::from_mut(entry));
            }
        }
        first_not_finite(&entries).map_or(Ok(entries), |index| Err(places[index]))
    }

    /// The entries at some of the user's rows and columns.
    pub fn entries(&self, rows: &[usize], columns: &[usize]) -> Result<Array2<T>, HMatrixError> {
        let mut entries = vec![T::zero(); rows.len() * columns.len()];
        if !entries.is_empty() {
            self.fill(rows, columns, &mut entries).map_err(not_finite)?;
        }
        Ok(Array2::from_shape_vec((rows.len(), columns.len()), entries).expect("the shape is that of the entries"))
    }

    /// The entries at some positions of the cluster tree.
    pub fn entries_at(&self, rows: &[usize], columns: &[usize]) -> Result<Array2<T>, HMatrixError> {
        let numbered = |positions: &[usize]| positions.iter().map(|&at| self.tree.order()[at]).collect::<Vec<_>>();
        self.entries(&numbered(rows), &numbered(columns))
    }

    /// The size of the diagonal entry in each of the user's rows.
    pub fn diagonal(&self) -> Result<Vec<f64>, HMatrixError> {
        let places = Vec::from_iter((0..self.tree.order().len()).map(|row| (row, row)));
        Ok(self.gather(&places).map_err(not_finite)?.iter().map(size_of_entry).collect())
    }

    /// The sizes of the entries, given the [`diagonal`](Self::diagonal). A typical entry stands in where that vanishes.
    pub fn sizes(&self, mut diagonal: Vec<f64>) -> Result<Sizes, HMatrixError> {
        let order = self.tree.order();
        let rows: Vec<_> = evenly(order.len(), self.unknowns_per_point().max(3)).collect();
        let small = small_size(&diagonal);
        let mut sample = self.entries(&rows, order)?.map(size_of_entry);
        // A penalty on the diagonal is not typical of anything.
        for (_, size) in sample.indexed_iter_mut().filter(|&((i, j), _)| rows[i] == order[j]) {
            *size = size.min(small);
        }
        let typical = sample.mean().filter(|&mean| mean > 0.0).unwrap_or(small);
        for (row, size) in diagonal.iter_mut().enumerate() {
            if *size <= 16.0 * T::EPSILON * typical {
                *size = typical;
            }
            check_range::<T>(row, *size)?;
        }
        let relative =
            sample.indexed_iter().map(|((i, j), size)| size / (diagonal[rows[i]] * diagonal[order[j]]).sqrt());
        let mean = if typical > 0.0 { relative.sum::<f64>() / sample.len() as f64 } else { 0.0 };
        Ok(Sizes { mean, diagonal, oscillate: false })
    }

    /// The same for a rectangular matrix. The largest entry of a row stands in for the diagonal: the one that a quarter of
    /// some rows reach, since others may lie far from every column, or almost on one. The user may have `given` it.
    pub fn sizes_of_rows(&self, given: Option<f64>) -> Result<Sizes, HMatrixError> {
        let (mut largest, mut sum) = (Vec::new(), 0.0);
        let columns = self.order(Along::Columns);
        for row in evenly(self.order(Along::Rows).len(), SIZED_ROWS.max(self.unknowns_per_point())) {
            let sizes = self.entries(&[row], columns)?.map(size_of_entry);
            largest.push((sizes.fold(0.0, |most, &size| size.max(most)), row));
            sum += sizes.sum();
        }
        largest.sort_by(|a, b| b.0.total_cmp(&a.0));
        let size = given.unwrap_or(largest[largest.len() / 4].0);
        // Most rows may lie beyond a kernel's reach, so the range is judged by the largest entry of all.
        check_range::<T>(largest[0].1, given.unwrap_or(largest[0].0))?;
        let mean = if size > 0.0 { sum / size / (largest.len() * columns.len()) as f64 } else { 0.0 };
        Ok(Sizes::even(&self.tree, size, mean))
    }

    /// Compares a few rows with the same columns, given the sizes of the diagonal.
    pub fn check_symmetry(&self, symmetry: Symmetry, tolerance: f64, diagonal: &[f64]) -> Result<(), HMatrixError> {
        let (order, is_hermitian) = (self.tree.order(), symmetry == Symmetry::Hermitian);
        for row in evenly(order.len(), 2 * self.unknowns_per_point() - 1) {
            let (along, across) = (self.entries(&[row], order)?, self.entries(order, &[row])?);
            for (&column, (entry, mirrored)) in order.iter().zip(along.iter().zip(&across)) {
                let size = (diagonal[row] * diagonal[column]).sqrt().max(size_of_entry(entry));
                let difference = *entry - if is_hermitian { mirrored.conj() } else { *mirrored };
                if size_of_entry(&difference) > tolerance.max(1000.0 * T::EPSILON) * size {
                    return Err(match symmetry {
                        Symmetry::Hermitian => HMatrixError::NotHermitian { row, column },
                        _ => HMatrixError::NotSymmetric { row, column },
                    });
                }
            }
        }
        Ok(())
    }

    /// Refuses two rows that hold the same point and the same entries.
    pub fn check_rows_differ(&self) -> Result<(), HMatrixError> {
        let (unscaled, pairs) = (self.unscaled(), &self.coincident_rows);
        let corners = Vec::from_iter(pairs.iter().flat_map(|&(i, j)| [(i, i), (i, j), (j, i), (j, j)]));
        let corners = unscaled.gather(&corners).map_err(not_finite)?;
        for (&(first, second), _) in pairs.iter().zip(corners.chunks(4)).filter(|(_, own)| own[..2] == own[2..]) {
            let rows = unscaled.entries(&[first, second], self.tree.order())?;
            if rows.row(0) == rows.row(1) {
                return Err(HMatrixError::DuplicatePoints { first, second });
            }
        }
        Ok(())
    }
}

#[inline]
fn first_not_finite<T: Scalar>(entries: &[T]) -> Option<usize> {
    (!froth_kernels::lowrank::are_finite(entries)).then(|| entries.iter().take_while(|entry| entry.is_finite()).count())
}
