//! The loops of the matrix product around the micro-kernel.

use std::mem::MaybeUninit;
use std::ops::Range;

use ndarray::{ArrayViewMut2, Zip};
use num_traits::{One, Zero};

use super::machine::Machine;
use super::micro::Tile;
use super::pack::{left_panel_len, pack_left, pack_right};
use super::{MOST_TILE_BYTES, TILE_COLUMNS, reals};
use crate::dense::operand::Operand;
use crate::dense::scratch::Scratch;
use crate::{Op, Scalar, Triangle};

/// The most real terms that are summed before `C` is updated. The bits depend on it, so all machines share it.
const DEPTH: usize = 256;
/// The columns of a packed block of `B`, which stays in the last-level cache.
const BLOCK_COLUMNS: usize = 342 * TILE_COLUMNS;
/// An operand that meets no more tiles than this is read where it lies.
const FEW_TILES: usize = 4;

/// `C = alpha A B + beta C`, on all of `C` or on one triangle.
pub(crate) fn multiply<T: Scalar>(
    only: Option<Triangle>,
    alpha: T,
    a: Operand<T>,
    b: Operand<T>,
    mut beta: T,
    mut c: ArrayViewMut2<T>,
) {
    let ((m, n), depth) = (c.dim(), a.view.ncols());
    assert!(a.view.nrows() == m && b.view.dim() == (depth, n));
    // The transposed product has the same bits, if it is real.
    if !T::IS_COMPLEX && n > 1 && c.strides()[1] == 1 && (c.strides()[0] != 1 || m == 1) {
        let only = only.map(|triangle| triangle.after(Op::Transpose));
        return multiply(only, alpha, b.transposed(), a.transposed(), beta, c.reversed_axes());
    }
    let no_product = c.is_empty() || depth == 0 || alpha.is_zero();
    if (no_product || !beta.im().is_zero()) && !beta.is_one() {
        Zip::indexed(&mut c).for_each(|(i, j), entry| {
            if rows_of(only, j, m).contains(&i) {
                *entry = if beta.is_zero() { beta } else { beta * *entry };
            }
        });
        beta = T::one();
    }
    if !no_product {
        multiply_blocks(only, alpha, a, b, beta.re(), c);
    }
}

/// The rows of `column` that are updated.
fn rows_of(only: Option<Triangle>, column: usize, rows: usize) -> Range<usize> {
    match only {
        None => 0..rows,
        Some(Triangle::Lower) => column..rows,
        Some(Triangle::Upper) => 0..rows.min(column + 1),
    }
}

/// The size of the fewest equal steps, each a multiple of `unit` and about `most` at most, that cover `total`.
fn even_step(total: usize, most: usize, unit: usize) -> usize {
    total.div_ceil(total.div_ceil(most)).next_multiple_of(unit)
}

fn multiply_blocks<T: Scalar>(
    only: Option<Triangle>,
    alpha: T,
    a: Operand<T>,
    b: Operand<T>,
    beta: T::Real,
    mut c: ArrayViewMut2<T>,
) {
    let machine = Machine::<T::Real>::get();
    let ((m, n), total_depth) = (c.dim(), a.view.ncols());
    let (height, tile_rows) = (machine.tile_rows, machine.tile_rows / reals::<T>());
    let (alpha, factor) = if alpha.im().is_zero() { (alpha.re(), T::one()) } else { (T::Real::one(), alpha) };

    let depth_step = even_step(total_depth, DEPTH / reals::<T>(), 4).min(total_depth);
    let panel_bytes = left_panel_len::<T>(height, depth_step) * size_of::<T::Real>();
    let row_step = even_step(m, machine.block_bytes / panel_bytes * tile_rows, tile_rows);
    let column_step = even_step(n, BLOCK_COLUMNS, TILE_COLUMNS);
    let a_in_place = !T::IS_COMPLEX && a.view.strides()[0] == 1 && n <= FEW_TILES * TILE_COLUMNS && total_depth <= 64;
    let b_in_place = !T::IS_COMPLEX && m <= FEW_TILES * tile_rows;
    let mut a_panels = Scratch::new(row_step / tile_rows * left_panel_len::<T>(height, depth_step));
    let mut b_panels = Scratch::new(if b_in_place { 0 } else { column_step * depth_step * reals::<T>() });
    let (a_panels, b_panels) = (&mut a_panels[..], &mut b_panels[..]);
    let target = Target { machine, only, rows: m, strides: (c.strides()[0], c.strides()[1]), first: c.as_mut_ptr() };

    for left in (0..n).step_by(column_step) {
        let columns = column_step.min(n - left);
        for k in (0..total_depth).step_by(depth_step) {
            let depth = depth_step.min(total_depth - k);
            let (panel_len, real_depth) = (left_panel_len::<T>(height, depth), depth * reals::<T>());
            let b = b.window((k, left), (depth, columns));
            let (b_first, b_row_stride, b_column_stride, b_skip) = if b_in_place {
                (b.view.as_ptr().cast(), b.view.strides()[0], b.view.strides()[1], b.view.strides()[1])
            } else {
                pack_right(
                    b.transposed(),
                    factor,
                    &mut b_panels[..columns.next_multiple_of(TILE_COLUMNS) * real_depth],
                );
                (b_panels.as_ptr(), TILE_COLUMNS as isize, 1, real_depth as isize)
            };

            let needed = rows_of(only, left, m).start..rows_of(only, left + columns - 1, m).end;
            for top in needed.clone().step_by(row_step) {
                let rows = row_step.min(needed.end - top);
                let a = a.window((top, k), (rows, depth));
                let unpacked = if a_in_place { rows - rows % tile_rows } else { 0 };
                if unpacked < rows {
                    let len = (rows - unpacked).div_ceil(tile_rows) * panel_len;
                    pack_left(a.window((unpacked, 0), (rows - unpacked, depth)), height, &mut a_panels[..len]);
                }

                for j in (0..columns).step_by(TILE_COLUMNS) {
                    let mut packed = a_panels.as_ptr();
                    for i in (0..rows).step_by(tile_rows) {
                        let (a_first, a_column_stride) = if i < unpacked {
                            (a.view.as_ptr().wrapping_add(i).cast(), a.view.strides()[1])
                        } else {
                            let panel = packed;
                            packed = packed.wrapping_add(panel_len);
                            (panel, height as isize)
                        };
                        let tile = Tile {
                            half: 2 * (rows - i) <= tile_rows,
                            columns: TILE_COLUMNS.min(columns - j),
                            depth: real_depth,
                            alpha,
                            a: a_first,
                            a_column_stride,
                            b: b_first.wrapping_offset(j as isize * b_skip),
                            b_row_stride,
                            b_column_stride,
                            beta: if k == 0 { beta } else { T::Real::one() },
                            c: std::ptr::null_mut(),
                            c_column_stride: 0,
                        };
                        // SAFETY: `a` is a whole panel, packed above or in place, `b` has the tile's columns, and the
                        // rows and columns are inside `c`, which is borrowed throughout.
                        unsafe { target.update(tile, top + i..top + rows.min(i + tile_rows), left + j) };
                    }
                }
            }
        }
    }
}

/// The matrix `C`.
struct Target<T: Scalar> {
    machine: &'static Machine<T::Real>,
    only: Option<Triangle>,
    rows: usize,
    strides: (isize, isize),
    first: *mut T,
}

impl<T: Scalar> Target<T> {
    fn entry(&self, i: usize, j: usize) -> *mut T {
        self.first.wrapping_offset(i as isize * self.strides.0 + j as isize * self.strides.1)
    }

    /// Runs `tile` on these rows, from column `left` on.
    ///
    /// # Safety
    /// The tile's `a` and `b` are valid, it is tall enough for `rows`, and its rows and columns are inside `C`.
    #[inline(always)]
    unsafe fn update(&self, mut tile: Tile<T::Real>, rows: Range<usize>, left: usize) {
        let (first, last) =
            (rows_of(self.only, left, self.rows), rows_of(self.only, left + tile.columns - 1, self.rows));
        if rows.end <= first.start || rows.start >= last.end {
            return;
        }
        let is_full = rows.len() * reals::<T>() == self.machine.tile_rows >> usize::from(tile.half);
        // SAFETY: the caller's promise. In place, the tile covers exactly `rows`, all of which are to be updated.
        unsafe {
            if is_full && self.strides.0 == 1 && rows.start >= last.start && rows.end <= first.end {
                tile.c = self.entry(rows.start, left).cast();
                tile.c_column_stride = self.strides.1 * reals::<T>() as isize;
                (self.machine.multiply)(&tile);
            } else {
                self.update_copy(tile, rows, left);
            }
        }
    }

    /// A ragged or strided tile goes through the same kernel, for the same bits, by way of a copy.
    unsafe fn update_copy(&self, mut tile: Tile<T::Real>, rows: Range<usize>, left: usize) {
        let mut storage = MaybeUninit::<[u64; MOST_TILE_BYTES / 8 * TILE_COLUMNS]>::uninit();
        let (copy, height) = (storage.as_mut_ptr().cast::<T>(), self.machine.tile_rows / reals::<T>());
        (tile.c, tile.c_column_stride) = (copy.cast(), self.machine.tile_rows as isize);
        let transfer = |inward: bool| {
            for j in 0..tile.columns {
                let updated = rows_of(self.only, left + j, self.rows);
                for i in rows.start.max(updated.start)..rows.end.min(updated.end) {
                    let (entry, copy) = (self.entry(i, left + j), copy.wrapping_add(j * height + i - rows.start));
                    // SAFETY: the entry is inside `C`, and its copy inside the tile.
                    unsafe { if inward { *copy = *entry } else { *entry = *copy } }
                }
            }
        };
        // SAFETY: as for `update`. The storage fits any machine's tile, and is initialized before it is read.
        unsafe {
            copy.write_bytes(0, height * TILE_COLUMNS);
            transfer(true);
            (self.machine.multiply)(&tile);
            transfer(false);
        }
    }
}
