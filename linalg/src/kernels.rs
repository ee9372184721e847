//! The sequential kernels behind [`dense`](crate::dense), on `ndarray` views of any strides, for kinds of your own.

pub use froth_kernels::lowrank::with_wide_registers;
pub use froth_kernels::{
    apply_q, gemm, gemm_triangle, geqrt, getrf, herk, instruction_set, potrf, swap_rows, trmm, trsm,
};
