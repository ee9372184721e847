//! Vector registers: all that differs between instruction sets.

use crate::Real;

/// A register of real numbers.
///
/// Every method requires a processor that has the register. `load` and `store` also require `LANES` valid numbers at
/// the pointer, which needs no more than their own alignment.
pub(super) trait Vector: Copy {
    type Real: Real;
    const LANES: usize;

    unsafe fn splat(value: Self::Real) -> Self;
    unsafe fn load(from: *const Self::Real) -> Self;
    unsafe fn store(self, to: *mut Self::Real);
    unsafe fn mul(self, factor: Self) -> Self;
    /// `self * factor + term`
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self;
}

macro_rules! vector {
    ($vector:ty, $real:ty, $splat:expr, $mul:expr, $mul_add:expr) => {
        #[allow(unused_unsafe)]
        impl Vector for $vector {
            type Real = $real;
            const LANES: usize = size_of::<$vector>() / size_of::<$real>();

            #[inline(always)]
            unsafe fn splat(value: $real) -> Self {
                // SAFETY: the caller vouches for the instruction set.
                unsafe { $splat(value) }
            }
            #[inline(always)]
            unsafe fn load(from: *const $real) -> Self {
                // SAFETY: the caller vouches for the pointer.
                unsafe { from.cast::<Self>().read_unaligned() }
            }
            #[inline(always)]
            unsafe fn store(self, to: *mut $real) {
                // SAFETY: the caller vouches for the pointer.
                unsafe { to.cast::<Self>().write_unaligned(self) }
            }
            #[inline(always)]
            unsafe fn mul(self, factor: Self) -> Self {
                // SAFETY: the caller vouches for the instruction set.
                unsafe { $mul(self, factor) }
            }
            #[inline(always)]
            unsafe fn mul_add(self, factor: Self, term: Self) -> Self {
                // SAFETY: the caller vouches for the instruction set.
                unsafe { $mul_add(self, factor, term) }
            }
        }
    };
}

/// Arrays of 16 bytes, which the compiler maps to NEON or SSE2 registers.
mod portable {
    use std::array::from_fn;

    use num_traits::Float;

    use super::Vector;

    #[inline(always)]
    fn splat<R: Copy, const N: usize>(value: R) -> [R; N] {
        [value; N]
    }

    #[inline(always)]
    fn mul<R: Float, const N: usize>(a: [R; N], b: [R; N]) -> [R; N] {
        from_fn(|i| a[i] * b[i])
    }

    /// Without the instruction, a fused product would be a slow library call.
    #[inline(always)]
    fn mul_add<R: Float, const N: usize>(a: [R; N], b: [R; N], c: [R; N]) -> [R; N] {
        let fused = cfg!(any(target_arch = "aarch64", target_feature = "fma"));
        from_fn(|i| if fused { a[i].mul_add(b[i], c[i]) } else { a[i] * b[i] + c[i] })
    }

    vector!([f32; 4], f32, splat, mul, mul_add);
    vector!([f64; 2], f64, splat, mul, mul_add);
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::Vector;

    vector!(__m256, f32, _mm256_set1_ps, _mm256_mul_ps, _mm256_fmadd_ps);
    vector!(__m256d, f64, _mm256_set1_pd, _mm256_mul_pd, _mm256_fmadd_pd);
    vector!(__m512, f32, _mm512_set1_ps, _mm512_mul_ps, _mm512_fmadd_ps);
    vector!(__m512d, f64, _mm512_set1_pd, _mm512_mul_pd, _mm512_fmadd_pd);
}
