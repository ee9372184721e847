//! Cells, as they lie in real matrices, tensors and objects.

use super::{Part, Ranges};
use ndarray::{ArrayView, ArrayViewMut, Dimension, aview1};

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

/// What a kernel gets of a box. Its cells go down the columns, and a dense one is `height` elements along the first axis.
pub trait Elements {
    fn cells(&self, height: usize) -> Vec<u64>;

    /// Does nothing if the view cannot write.
    fn set(&mut self, _height: usize, _cells: &[u64]) {}
}

impl<D: Dimension> Elements for ArrayView<'_, u64, D> {
    fn cells(&self, height: usize) -> Vec<u64> {
        let word = |cell: &[u64]| if cell[1..] == cell[..height - 1] { cell[0] } else { TORN };
        let mut cells = Vec::new();
        for column in self.t().rows() {
            cells.extend(column.to_vec().chunks(height).map(word));
        }
        cells
    }
}

impl<D: Dimension> Elements for ArrayViewMut<'_, u64, D> {
    fn cells(&self, height: usize) -> Vec<u64> {
        self.view().cells(height)
    }

    fn set(&mut self, height: usize, cells: &[u64]) {
        let elements = Vec::from_iter(cells.iter().map(|&cell| [cell].repeat(height))).concat();
        let mut rest = &elements[..];
        for mut column in self.view_mut().reversed_axes().rows_mut() {
            let values = rest.split_off(..column.len()).unwrap();
            match column.as_slice_mut() {
                Some(column) => column.copy_from_slice(values),
                None => column.assign(&aview1(values)),
            }
        }
    }
}

impl Elements for &[Blob] {
    fn cells(&self, _: usize) -> Vec<u64> {
        self.iter().map(word).collect()
    }
}

impl Elements for &mut [Blob] {
    fn cells(&self, height: usize) -> Vec<u64> {
        (&**self).cells(height)
    }

    fn set(&mut self, _: usize, cells: &[u64]) {
        self.iter_mut().zip(cells).for_each(|(slot, &cell)| *slot = blob(cell));
    }
}

/// The elements of some cells of an argument.
pub struct View<'a> {
    ranges: Ranges,
    elements: Box<dyn Elements + 'a>,
}

impl<'a> View<'a> {
    pub fn new(ranges: Ranges, elements: impl Elements + 'a) -> Self {
        Self { ranges, elements: Box::new(elements) }
    }

    /// Where each of its cells is among those of `part`.
    fn positions(&self, part: &Part) -> Vec<usize> {
        let ([top, left, front], [_, width, depth]) = (part.corner(), part.shape());
        let ([rows, cols, layers], mut positions) = (&self.ranges, Vec::new());
        for k in layers.clone() {
            for j in cols.clone() {
                positions.extend(rows.clone().map(|i| ((i - top) * width + j - left) * depth + k - front));
            }
        }
        positions
    }

    /// Copies its cells to their places among those of `part`.
    pub fn load(&self, part: &Part, height: usize, cells: &mut [u64]) {
        let (positions, own) = (self.positions(part), self.elements.cells(height));
        assert_eq!(positions.len(), own.len(), "the view does not have the shape of {:?}", self.ranges);
        positions.into_iter().zip(own).for_each(|(at, cell)| cells[at] = cell);
    }

    /// The reverse of `load`.
    pub fn store(&mut self, part: &Part, height: usize, cells: &[u64]) {
        let own = Vec::from_iter(self.positions(part).into_iter().map(|at| cells[at]));
        self.elements.set(height, &own);
    }
}
