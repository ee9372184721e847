//! Copies operands into panels.

use ndarray::ArrayView2;
use num_traits::Zero;

use super::{TILE_COLUMNS, prefetch, reals};
use crate::Scalar;
use crate::dense::operand::Operand;

/// Packs `a` into panels of `height` real numbers a column, as the left factor. Missing rows are zeros.
pub(super) fn pack_left<T: Scalar>(a: Operand<T>, height: usize, panels: &mut [T::Real]) {
    if !T::IS_COMPLEX {
        return pack_real::<T, 8>(a.view, height, bytemuck::cast_slice_mut(panels));
    }
    pack_complex(a, height / 2, panels, |entry, i, column| {
        column[2 * i..][..2].copy_from_slice(&[entry.re(), entry.im()]);
        column[height + 2 * i..][..2].copy_from_slice(&[-entry.im(), entry.re()]);
    });
}

/// Packs the transpose of the right factor. Complex entries are multiplied by `factor`; a real `factor` must be one.
pub(super) fn pack_right<T: Scalar>(transpose: Operand<T>, factor: T, panels: &mut [T::Real]) {
    if !T::IS_COMPLEX {
        return pack_real::<T, TILE_COLUMNS>(transpose.view, TILE_COLUMNS, bytemuck::cast_slice_mut(panels));
    }
    let scaled = factor != T::one();
    pack_complex(transpose, TILE_COLUMNS, panels, |entry, i, column| {
        let entry = if scaled { entry * factor } else { entry };
        (column[i], column[TILE_COLUMNS + i]) = (entry.re(), entry.im());
    });
}

/// The real numbers in one panel of the left factor.
pub(super) fn left_panel_len<T: Scalar>(height: usize, depth: usize) -> usize {
    height * depth * reals::<T>()
}

/// `put` stores the entry of a panel's row `i` in that panel's column, which holds one part for each real column.
#[inline(always)]
fn pack_complex<T: Scalar>(
    a: Operand<T>,
    height: usize,
    panels: &mut [T::Real],
    put: impl Fn(T, usize, &mut [T::Real]),
) {
    let (rows, depth) = a.view.dim();
    let panel_len = panels.len() / rows.div_ceil(height);
    for (first, panel) in (0..rows).step_by(height).zip(panels.chunks_exact_mut(panel_len)) {
        if rows - first < height {
            panel.fill(T::Real::zero());
        }
        for (k, column) in panel.chunks_exact_mut(panel_len / depth).enumerate() {
            for i in 0..height.min(rows - first) {
                put(a.at(first + i, k), i, column);
            }
        }
    }
}

/// Moves `GROUP` rows at a time, a number that divides `height`.
#[inline(always)]
fn pack_real<T: Scalar, const GROUP: usize>(a: ArrayView2<T>, height: usize, panels: &mut [T]) {
    /// Columns that are read side by side: no more than a cache has ways, as they may all fall in one set.
    const STREAMS: usize = 8;

    let (rows, depth) = a.dim();
    let (row_stride, column_stride) = (a.strides()[0], a.strides()[1]);
    assert!(height.is_multiple_of(GROUP) && panels.len() == rows.next_multiple_of(height) * depth);
    let grouped = rows - rows % GROUP;
    if !rows.is_multiple_of(height) {
        panels[rows / height * height * depth..].fill(T::zero());
    }
    let panels = panels.as_mut_ptr();
    let from = |i: usize, k: usize| a.as_ptr().wrapping_offset(i as isize * row_stride + k as isize * column_stride);
    // Calls `copy` with the first row of each whole group, and that row's place in the first column of its panel.
    let for_each_group = |copy: &dyn Fn(usize, *mut T)| {
        for top in (0..grouped).step_by(height) {
            for i in (top..grouped.min(top + height)).step_by(GROUP) {
                copy(i, panels.wrapping_add(top * depth + i - top));
            }
        }
    };

    // SAFETY: every (i, k) that is read is inside `a`, and its place is inside `panels`, whose length is checked above.
    unsafe {
        if row_stride == 1 {
            for first in (0..depth).step_by(STREAMS) {
                for_each_group(&|i, to| {
                    for k in first..depth.min(first + STREAMS) {
                        prefetch(from(i, k + STREAMS));
                        to.add(k * height).cast::<[T; GROUP]>().write(from(i, k).cast::<[T; GROUP]>().read());
                    }
                });
            }
        } else {
            for_each_group(&|i, to| {
                for k in 0..depth {
                    prefetch(from(i + GROUP + k % 8, k));
                    to.add(k * height).cast::<[T; GROUP]>().write(std::array::from_fn(|g| *from(i + g, k)));
                }
            });
        }
        for i in grouped..rows {
            let to = panels.add(i / height * height * depth + i % height);
            (0..depth).for_each(|k| *to.add(k * height) = *from(i, k));
        }
    }
}
