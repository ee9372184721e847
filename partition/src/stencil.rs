//! What a kernel sees of a halo, and the sweep of a stencil over it.
#![allow(unsafe_code)]

use crate::Element;
use crate::halo::Reach;
use froth_core::Piece;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, ShapeBuilder, Zip, s};
use std::marker::PhantomData;
use std::ops::Range;

/// The views of a [`Halo`](crate::Halo). A border has one piece per block that it touches, down the columns.
#[derive(Debug)]
pub struct Haloed<V> {
    /// The cells that the stencil is applied to.
    pub centre: Piece<V>,
    /// The rows before the centre.
    pub above: Vec<Piece<V>>,
    /// The rows after the centre.
    pub below: Vec<Piece<V>>,
    /// The columns before the centre, with their corners if the halo has them.
    pub left: Vec<Piece<V>>,
    /// The columns after the centre, with their corners if the halo has them.
    pub right: Vec<Piece<V>>,
    pub(crate) reach: Reach,
}

/// A cell of a halo's centre, and its neighbours.
#[derive(Clone, Copy)]
pub struct Cell<'a, T> {
    /// Every element within `reach` of it is in one live view, with these strides.
    element: *const T,
    strides: [isize; 2],
    reach: Reach,
    index: (usize, usize),
    view: PhantomData<&'a T>,
}

impl<T: Copy> Cell<'_, T> {
    /// The value this many rows down and columns to the right. Panics if the halo does not reach that far.
    #[inline(always)]
    #[track_caller]
    pub fn at(&self, down: isize, right: isize) -> T {
        let Reach { rows, cols, has_corners } = self.reach;
        let is_near = down.unsigned_abs() <= rows && right.unsigned_abs() <= cols;
        assert!(is_near && (has_corners || down == 0 || right == 0), "the stencil reads outside its halo");
        // SAFETY: it is within reach.
        unsafe { *self.element.offset(down * self.strides[0] + right * self.strides[1]) }
    }

    /// Its row and column in the centre, and so in the other arrays of the tile.
    #[inline(always)]
    pub fn index(&self) -> (usize, usize) {
        self.index
    }
}

impl<T: Element> Haloed<ArrayView2<'_, T>> {
    fn pieces(&self) -> impl Iterator<Item = &Piece<ArrayView2<'_, T>>> {
        [&self.centre].into_iter().chain([&self.above, &self.below, &self.left, &self.right].into_iter().flatten())
    }

    /// The value at a row and a column counted from the corner of the centre. Panics if it is outside the halo.
    ///
    /// [`apply`](Self::apply) is much faster where one halo is enough.
    #[inline]
    #[track_caller]
    pub fn at(&self, row: isize, column: isize) -> T {
        let (i, j) =
            (self.centre.rows.start.wrapping_add_signed(row), self.centre.cols.start.wrapping_add_signed(column));
        let find = |piece: &Piece<ArrayView2<T>>| {
            piece.view.get((i.wrapping_sub(piece.rows.start), j.wrapping_sub(piece.cols.start))).copied()
        };
        find(&self.centre).or_else(|| self.pieces().find_map(find)).expect("the stencil reads outside its halo")
    }

    /// Sets each element of `out`, which has the shape of the centre, to `stencil` of the cell there, in any order.
    ///
    /// With constant offsets it compiles to the vector loop that one would write by hand.
    #[track_caller]
    pub fn apply<U>(&self, mut out: ArrayViewMut2<U>, mut stencil: impl FnMut(Cell<T>) -> U) {
        let (rows, cols) = self.centre.view.dim();
        assert!(out.dim() == (rows, cols), "the output has shape {:?}, and the centre {:?}", out.dim(), (rows, cols));
        let inner = |len: usize, width: usize| width.min(len)..len.saturating_sub(width).max(width.min(len));
        let (inner_rows, inner_cols) = (inner(rows, self.reach.rows), inner(cols, self.reach.cols));
        let mut sweep = |rows: Range<usize>, cols: Range<usize>, is_inner: bool| {
            if !rows.is_empty() && !cols.is_empty() {
                let copy = (!is_inner).then(|| self.copy_around(&rows, &cols));
                let around = copy.as_ref().map_or(self.centre.view.view(), |copy| copy.view());
                sweep(around, self.reach, (rows.start, cols.start), out.slice_mut(s![rows, cols]), &mut stencil);
            }
        };
        // The rim follows the inner cells, which bring it into cache.
        sweep(0..rows, 0..inner_cols.start, false);
        sweep(inner_rows.clone(), inner_cols.clone(), true);
        sweep(0..rows, inner_cols.end..cols, false);
        sweep(0..inner_rows.start, inner_cols.clone(), false);
        sweep(inner_rows.end..rows, inner_cols, false);
    }

    /// A box of the centre and all within reach of it, in the centre's order.
    fn copy_around(&self, rows: &Range<usize>, cols: &Range<usize>) -> Array2<T> {
        let widened =
            |range: &Range<usize>, first: usize, width| first + range.start - width..first + range.end + width;
        let rows = widened(rows, self.centre.rows.start, self.reach.rows);
        let cols = widened(cols, self.centre.cols.start, self.reach.cols);
        let shape = (rows.len(), cols.len()).set_f(self.centre.view.strides()[0] == 1);
        let mut copy = Array2::from_shape_vec(shape, bytemuck::zeroed_vec(rows.len() * cols.len())).expect("it fits");
        for piece in self.pieces() {
            let common = |a: &Range<usize>, b: &Range<usize>| a.start.max(b.start)..a.end.min(b.end);
            let (i, j) = (common(&rows, &piece.rows), common(&cols, &piece.cols));
            if !i.is_empty() && !j.is_empty() {
                let from = |top: usize, left: usize| s![i.start - top..i.end - top, j.start - left..j.end - left];
                Zip::from(copy.slice_mut(from(rows.start, cols.start)))
                    .and(piece.view.slice(from(piece.rows.start, piece.cols.start)))
                    .for_each(|to, &value| *to = value);
            }
        }
        copy
    }
}

/// Applies `stencil` to the cells of `around` that are further than `reach` from its edges. The first is at `corner`.
fn sweep<T, U>(
    around: ArrayView2<T>,
    reach: Reach,
    corner: (usize, usize),
    mut out: ArrayViewMut2<U>,
    stencil: &mut impl FnMut(Cell<T>) -> U,
) {
    assert_eq!(around.dim(), (out.nrows() + 2 * reach.rows, out.ncols() + 2 * reach.cols));
    let strides = [around.strides()[0], around.strides()[1]];
    let cell = |i: usize, j: usize| {
        let offset = (i + reach.rows) as isize * strides[0] + (j + reach.cols) as isize * strides[1];
        let element = around.as_ptr().wrapping_offset(offset);
        Cell { element, strides, reach, index: (corner.0 + i, corner.1 + j), view: PhantomData }
    };
    let is_contiguous = |axis: usize| strides[axis] == 1 && out.stride_of(Axis(axis)) == 1;
    if is_contiguous(1) && !is_contiguous(0) {
        for (i, row) in out.rows_mut().into_iter().enumerate() {
            line::<_, _, 1>(cell(i, 0), row.into_slice().expect("its stride is 1"), stencil);
        }
    } else if is_contiguous(0) {
        for (j, column) in out.columns_mut().into_iter().enumerate() {
            line::<_, _, 0>(cell(0, j), column.into_slice().expect("its stride is 1"), stencil);
        }
    } else {
        Zip::indexed(out).for_each(|(i, j), element| *element = stencil(cell(i, j)));
    }
}

/// Walks along `AXIS`, whose stride is 1. As a function of its own, it tells the compiler that `out` aliases nothing.
#[inline(never)]
fn line<T, U, const AXIS: usize>(mut first: Cell<T>, out: &mut [U], stencil: &mut impl FnMut(Cell<T>) -> U) {
    first.strides[AXIS] = 1;
    for (step, element) in out.iter_mut().enumerate() {
        let index =
            if AXIS == 0 { (first.index.0 + step, first.index.1) } else { (first.index.0, first.index.1 + step) };
        *element = stencil(Cell { element: first.element.wrapping_add(step), index, ..first });
    }
}
