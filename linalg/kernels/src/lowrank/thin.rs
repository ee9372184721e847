//! Products with a few vectors, where packing the operands would cost as much as multiplying them.

#![allow(unsafe_code)]

use ndarray::{ArrayView2, ArrayViewMut2};

use crate::scalar::compiled_once;
use crate::{Op, Scalar, gemm};

/// `Y += alpha op(A) X`. It is fastest where `X` and `Y` have few columns and are stored by rows.
#[track_caller]
pub fn add_thin_product<T: Scalar>(alpha: T, op: Op, a: ArrayView2<T>, x: ArrayView2<T>, y: ArrayViewMut2<T>) {
    let (rows, depth) = op.apply(a.dim());
    assert!(x.nrows() == depth && y.dim() == (rows, x.ncols()), "the shapes of a product do not match");
    compiled_once!(product as fn(T, Op, ArrayView2<T>, ArrayView2<T>, ArrayViewMut2<T>))(alpha, op, a, x, y);
}

#[allow(unused_mut)]
fn product<T: Scalar>(alpha: T, op: Op, a: ArrayView2<T>, x: ArrayView2<T>, mut y: ArrayViewMut2<T>) {
    if a.is_empty() || x.is_empty() {
        return;
    }
    #[cfg(target_arch = "x86_64")]
    if avx2::try_product(alpha, op, a, x, y.view_mut()) {
        return;
    }
    gemm(alpha, op, a, Op::None, x, T::one(), y);
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use ndarray::{ArrayView2, ArrayViewMut2};

    use crate::{Op, Real, Scalar};

    /// The terms summed at a time: that many rows of `X` stay in the first-level cache.
    const DEPTH: usize = 128;

    /// `Y += alpha op(A) X`, if the processor, the precision and the strides suit these kernels.
    pub fn try_product<T: Scalar>(
        alpha: T,
        op: Op,
        a: ArrayView2<T>,
        x: ArrayView2<T>,
        mut y: ArrayViewMut2<T>,
    ) -> bool {
        let a = if op == Op::None { a } else { a.reversed_axes() };
        let suits = size_of::<T::Real>() == size_of::<f64>()
            && alpha.im().to_f64() == 0.0
            && (x.ncols() == 1 || (x.strides()[1] == 1 && y.strides()[1] == 1))
            && (a.nrows(), a.ncols(), x.ncols()) == (y.nrows(), x.nrows(), y.ncols());
        if !(suits && is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")) {
            return false;
        }
        let reals = if T::IS_COMPLEX { 2 } else { 1 };
        let real_part = Operands {
            alpha: alpha.re().to_f64(),
            a: a.as_ptr().cast(),
            a_strides: (reals * a.strides()[0], reals * a.strides()[1]),
            x: x.as_ptr().cast(),
            x_stride: reals * x.strides()[0],
            y_stride: reals * y.strides()[0],
            y: y.as_mut_ptr().cast(),
            depth: a.ncols(),
            width: reals as usize * x.ncols(),
        };
        // SAFETY: the processor has the features, and the operands are views of `f64` or of pairs of them, whose
        // shapes match.
        unsafe { multiply(real_part, a.nrows()) };
        if T::IS_COMPLEX {
            // A X = Re(A) X + Im(A) (i X), where a row of complex numbers counts as twice as many real ones.
            let mut turned = Vec::with_capacity(x.len());
            x.outer_iter()
                .for_each(|row| turned.extend(row.iter().map(|entry| T::from_parts(-entry.im(), entry.re()))));
            let imaginary_part = Operands {
                alpha: if op == Op::Adjoint { -real_part.alpha } else { real_part.alpha },
                a: real_part.a.wrapping_add(1),
                x: turned.as_ptr().cast(),
                x_stride: real_part.width as isize,
                ..real_part
            };
            // SAFETY: as above. Each imaginary part follows its real part, and `turned` has the shape of `x`.
            unsafe { multiply(imaginary_part, a.nrows()) };
        }
        true
    }

    /// `Y += alpha A X`. The entries of a row of `X` or of `Y` are adjacent.
    #[derive(Clone, Copy)]
    struct Operands {
        alpha: f64,
        a: *const f64,
        a_strides: (isize, isize),
        x: *const f64,
        x_stride: isize,
        y: *mut f64,
        y_stride: isize,
        depth: usize,
        width: usize,
    }

    /// # Safety
    /// The pointers are valid for `rows`, the depth, the width and their strides, and nothing overlaps `Y`.
    #[target_feature(enable = "avx2,fma")]
    unsafe fn multiply(all: Operands, rows: usize) {
        for k in (0..all.depth).step_by(DEPTH) {
            let mut column = 0;
            while column < all.width {
                let width = match all.width - column {
                    rest @ ..=12 => rest,
                    13..=16 => 8,
                    _ => 12,
                };
                // SAFETY: this is a window of the caller's operands, and each width suits its registers.
                unsafe {
                    let a = all.a.offset(k as isize * all.a_strides.1);
                    let (x, y) = (all.x.offset(k as isize * all.x_stride).add(column), all.y.add(column));
                    let window = Operands { a, x, y, width, depth: DEPTH.min(all.depth - k), ..all };
                    match width {
                        ..4 => strip::<6, 1, true>(window, rows),
                        4 => strip::<6, 1, false>(window, rows),
                        5..=8 => strip::<6, 2, false>(window, rows),
                        _ => strip::<4, 3, false>(window, rows),
                    }
                }
                column += width;
            }
        }
    }

    /// # Safety
    /// As for [`tile`], with `rows` rows.
    #[target_feature(enable = "avx2,fma")]
    unsafe fn strip<const ROWS: usize, const REGISTERS: usize, const NARROW: bool>(all: Operands, rows: usize) {
        let mut row = 0;
        while row < rows {
            // SAFETY: each tile has no more rows than are left.
            row += unsafe {
                let (a, y) = (all.a.offset(row as isize * all.a_strides.0), all.y.offset(row as isize * all.y_stride));
                let window = Operands { a, y, ..all };
                match rows - row {
                    1 => tile::<1, REGISTERS, NARROW>(window),
                    2 => tile::<2, REGISTERS, NARROW>(window),
                    3 => tile::<3, REGISTERS, NARROW>(window),
                    rest if rest < ROWS => tile::<4, REGISTERS, NARROW>(window),
                    _ => tile::<ROWS, REGISTERS, NARROW>(window),
                }
            };
        }
    }

    /// Updates `ROWS` rows, and returns their number. The last register ends with the row, and so may overlap the one
    /// before it: both then hold the same numbers.
    ///
    /// # Safety
    /// As for [`multiply`]. The width needs exactly `REGISTERS` registers, and is under 4 just if `NARROW`.
    #[inline(always)]
    unsafe fn tile<const ROWS: usize, const REGISTERS: usize, const NARROW: bool>(tile: Operands) -> usize {
        let Operands { alpha, mut a, a_strides, mut x, x_stride, y, y_stride, depth, width } = tile;
        let offset = |register: usize| if register + 1 < REGISTERS { 4 * register } else { width.saturating_sub(4) };
        // SAFETY: every access lies within a row of `width` entries, by its offset or by the mask. Pointers that may
        // pass the end advance by wrapping, and are then not read.
        unsafe {
            let mask = _mm256_cmpgt_epi64(_mm256_set1_epi64x(width as i64), _mm256_setr_epi64x(0, 1, 2, 3));
            let mut sums = [[_mm256_setzero_pd(); REGISTERS]; ROWS];
            let mut row = [_mm256_setzero_pd(); REGISTERS];
            for _ in 0..depth {
                for (r, register) in row.iter_mut().enumerate() {
                    *register = if NARROW { _mm256_maskload_pd(x, mask) } else { _mm256_loadu_pd(x.add(offset(r))) };
                }
                for (i, sums) in sums.iter_mut().enumerate() {
                    let factor = _mm256_set1_pd(*a.offset(i as isize * a_strides.0));
                    for r in 0..REGISTERS {
                        sums[r] = _mm256_fmadd_pd(factor, row[r], sums[r]);
                    }
                }
                (a, x) = (a.wrapping_offset(a_strides.1), x.wrapping_offset(x_stride));
            }
            for (i, sums) in sums.iter().enumerate() {
                let y = y.offset(i as isize * y_stride);
                if NARROW {
                    let sums: [f64; 4] = bytemuck::cast(sums[0]);
                    for (j, sum) in sums.iter().enumerate().take(width) {
                        *y.add(j) = sum.mul_add(alpha, *y.add(j));
                    }
                    continue;
                }
                for r in 0..REGISTERS {
                    row[r] = _mm256_fmadd_pd(sums[r], _mm256_set1_pd(alpha), _mm256_loadu_pd(y.add(offset(r))));
                }
                for (r, register) in row.iter().enumerate() {
                    _mm256_storeu_pd(y.add(offset(r)), *register);
                }
            }
        }
        ROWS
    }
}
