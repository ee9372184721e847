//! Cells, as they lie in real matrices and objects.

use super::Part;
use ndarray::{ArrayView2, ArrayViewMut2, s};

/// A cell as an object: its word, repeated a number of times that follows from it. Empty for zero.
pub type Blob = Vec<u64>;

/// What a cell reads as if its elements differ.
const TORN: u64 = 0xdead;

pub fn blob(cell: u64) -> Blob {
    let is_bulky = cell % 16 == 1;
    vec![cell; if is_bulky { 500 } else { cell.min(1 + cell % 3) as usize }]
}

pub fn word(blob: &Blob) -> u64 {
    let cell = blob.first().copied().unwrap_or(0);
    if *blob == self::blob(cell) { cell } else { TORN }
}

/// Some of an argument's elements. A dense piece comes with the indices of its first one.
pub enum View<'a> {
    Dense([usize; 2], ArrayView2<'a, u64>),
    DenseMut([usize; 2], ArrayViewMut2<'a, u64>),
    Atomic(&'a [Blob]),
    AtomicMut(&'a mut [Blob]),
}

/// Each cell of a dense piece of `part`: where it is in the piece, and where among the cells of `part`.
fn positions(
    part: &Part,
    height: usize,
    [top, left]: [usize; 2],
    (rows, cols): (usize, usize),
) -> impl Iterator<Item = (usize, usize, usize)> {
    let ([first_row, first_col], width) = (part.corner(), part.ranges[1].len());
    let at = move |i: usize, j: usize| ((top + i) / height - first_row) * width + left + j - first_col;
    (0..rows).step_by(height).flat_map(move |i| (0..cols).map(move |j| (i, j, at(i, j))))
}

impl View<'_> {
    /// Copies its cells to their places among those of `part`.
    pub fn load(&self, part: &Part, height: usize, cells: &mut [u64]) {
        let mut dense = |corner: &[usize; 2], view: ArrayView2<u64>| {
            for (i, j, at) in positions(part, height, *corner, view.dim()) {
                let is_intact = (i..i + height).all(|row| view[[row, j]] == view[[i, j]]);
                cells[at] = if is_intact { view[[i, j]] } else { TORN };
            }
        };
        match self {
            Self::Dense(corner, view) => dense(corner, view.view()),
            Self::DenseMut(corner, view) => dense(corner, view.view()),
            Self::Atomic(blobs) => cells.iter_mut().zip(*blobs).for_each(|(cell, blob)| *cell = word(blob)),
            Self::AtomicMut(blobs) => cells.iter_mut().zip(&**blobs).for_each(|(cell, blob)| *cell = word(blob)),
        }
    }

    /// The reverse of `load`, if the view can write.
    pub fn store(&mut self, part: &Part, height: usize, cells: &[u64]) {
        match self {
            Self::DenseMut(corner, view) => {
                for (i, j, at) in positions(part, height, *corner, view.dim()) {
                    view.slice_mut(s![i..i + height, j]).fill(cells[at]);
                }
            }
            Self::AtomicMut(blobs) => blobs.iter_mut().zip(cells).for_each(|(slot, &cell)| *slot = blob(cell)),
            Self::Dense(..) | Self::Atomic(_) => {}
        }
    }
}
