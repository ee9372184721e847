//! All the entries of a square matrix, on every rank.

use froth_core::{Result, Runtime};

use super::lists::Lists;
use crate::sparse::SparseMatrix;
use crate::stored::hash_of_entry;
use crate::{Real, Scalar};

/// For each row, the columns and values of its entries, by rising column.
pub(super) struct Whole<T>(pub Lists<(u32, T)>);

#[inline]
pub(super) fn size<T: Scalar>(value: T) -> f64 {
    let (re, im) = (value.re().to_f64(), value.im().to_f64());
    if !T::IS_COMPLEX {
        return re.abs();
    }
    let square = re * re + im * im;
    if square.is_normal() { square.sqrt() } else { re.hypot(im) }
}

impl<T: Scalar> Whole<T> {
    pub fn of(rt: &Runtime, a: &SparseMatrix<T>) -> Result<Self> {
        let mut rows = Lists::with_capacity(a.non_zeros());
        a.for_each_row(rt, |columns, values| rows.push(columns.iter().copied().zip(values.iter().copied())))?;
        // A modelled simulation has no data.
        (rows.len()..a.dim().0).for_each(|_| rows.push([]));
        Ok(Self(rows))
    }

    pub fn order(&self) -> usize {
        self.0.len()
    }

    pub fn entries(&self) -> impl Iterator<Item = (usize, usize, T)> + Clone {
        self.0.pairs().map(|(i, (j, value))| (i, j as usize, value))
    }

    pub fn at(&self, i: usize, j: usize) -> T {
        let row = &self.0[i];
        row.binary_search_by_key(&(j as u32), |entry| entry.0).map_or(T::zero(), |at| row[at].1)
    }

    /// An entry that is not the conjugate of its mirror image, by more than the rounding of it or of the diagonal.
    pub fn first_asymmetry(&self) -> Option<(usize, usize)> {
        let differs = |&(i, j, value): &(usize, usize, T)| {
            let diagonal = || size(self.at(i, i)).sqrt() * size(self.at(j, j)).sqrt();
            let difference = size(value - self.at(j, i).conj()) / (16.0 * T::EPSILON);
            difference > size(value) && difference > diagonal()
        };
        self.entries().find(differs).map(|(i, j, _)| (i, j))
    }

    /// A hash of the shape and the entries, which is saved with the factors.
    pub fn fingerprint(&self) -> u64 {
        let hashes = self.entries().map(|(i, j, value)| hash_of_entry(i, j, value));
        hashes.fold(self.order() as u64, u64::wrapping_add)
    }
}
