//! Entry-by-entry operations between a matrix that lies along its rows and one that lies along its columns.
#![allow(unsafe_code)]

use std::array::from_fn;

use ndarray::{ArrayView2, ArrayViewMut2};

use super::packed::{prefetch, vectorized};

/// The side of a tile: a cache line of `f64`, and no more lines than a set of the first cache holds.
const SIDE: usize = 8;
/// The shorter side is taken in bands this wide, which bounds the pages that are in use at once.
const BAND: usize = 8 * SIDE;
/// How far ahead lines are asked for. The processor does not foresee strides as long as these.
const AHEAD: usize = 2 * SIDE;

/// Calls `visit` with each pair of entries, a tile at a time, so that each cache line of both is used whole.
pub(super) fn zip_across<T: Copy>(a: ArrayView2<T>, mut b: ArrayViewMut2<T>, visit: impl Fn(T, &mut T)) {
    assert!(a.dim() == b.dim() && a.strides()[1] == 1 && b.strides()[0] == 1);
    let ((rows, cols), row_stride, column_stride) = (a.dim(), a.strides()[0], b.strides()[1]);
    let (a, b) = (a.as_ptr(), b.as_mut_ptr());
    let from = |i: usize, j: usize| a.wrapping_offset(i as isize * row_stride).wrapping_add(j);
    let to = |i: usize, j: usize| b.wrapping_offset(j as isize * column_stride).wrapping_add(i);
    let (long, short) = (rows.max(cols), rows.min(cols));
    let corner = |along: usize, across: usize| if rows >= cols { (along, across) } else { (across, along) };

    // SAFETY: each entry that is read or written is inside both matrices, and a tile's side is contiguous as checked above.
    vectorized(
        #[inline(always)]
        || unsafe {
            for band in (0..short).step_by(BAND) {
                for along in (0..long).step_by(SIDE) {
                    for across in (band..short.min(band + BAND)).step_by(SIDE) {
                        let ((i, j), (next_i, next_j)) = (corner(along, across), corner(along + AHEAD, across));
                        for line in 0..SIDE {
                            for end in [0, SIDE - 1] {
                                prefetch(from(next_i + line, next_j + end));
                                prefetch(to(next_i + end, next_j + line));
                            }
                        }
                        if i + SIDE <= rows && j + SIDE <= cols {
                            let tile: [[T; SIDE]; SIDE] = from_fn(|row| from(i + row, j).cast::<[T; SIDE]>().read());
                            for col in 0..SIDE {
                                let column = &mut *to(i, j + col).cast::<[T; SIDE]>();
                                column.iter_mut().zip(&tile).for_each(|(entry, row)| visit(row[col], entry));
                            }
                        } else {
                            for j in j..cols.min(j + SIDE) {
                                (i..rows.min(i + SIDE)).for_each(|i| visit(*from(i, j), &mut *to(i, j)));
                            }
                        }
                    }
                }
            }
        },
    );
}
