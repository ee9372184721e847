//! Dense kernels on views of any strides.
//!
//! All the arithmetic that matters goes through [`packed`]. The bits of a result depend on the shapes alone: not on
//! strides or alignment, nor on which of AVX2, AVX-512 and NEON computes it.

mod cholesky;
mod column;
mod entrywise;
mod ldlt;
mod least_norm;
mod lu;
mod operand;
mod packed;
mod pivoted;
mod product;
mod qr;
mod scratch;
mod stack;
#[cfg(test)]
mod tests;
mod transpose;
mod triangular;

pub use cholesky::potrf;
pub use entrywise::{add_scaled, copy};
pub use lu::{getrf, getrf_stacked, swap_rows, swap_rows_stacked};
pub use packed::instruction_set;
#[cfg(test)]
pub(crate) use packed::on_each_instruction_set;
pub(crate) use packed::vectorized;
pub use product::{gemm, gemm_triangle, herk};
pub use qr::{apply_q, geqrt, geqrt_stacked};
pub use triangular::{trmm, trsm};

// For the solvers. They may change in any release.
#[doc(hidden)]
pub use {
    ldlt::{Pivots, ldlt, lower_inverse},
    least_norm::solve_least_norm,
    lu::getrf_perturbed,
    packed::prefetch,
};

/// Where a recursion cuts `size`: near the middle, on a multiple of the register tile where there is room.
fn middle(size: usize) -> usize {
    let unit = if size > 96 { 48 } else { 8 };
    ((size / 2 + unit / 2) / unit * unit).max(unit).min(size - 1)
}
