//! The CUDA kernels of the dense kinds, through cuBLAS and cuSOLVER.
//!
//! Each call is sound for the same reason: its operands are views that the runtime has granted the task, or the task's
//! scratch, with the shapes that the kind's submission has checked.
#![allow(unsafe_code)]

mod libraries;
mod operand;

use std::cell::Cell;
use std::rc::Rc;

use cudarc::cublas::sys::{self as blas, cublasDiagType_t, cublasSideMode_t};
use cudarc::cusolver::sys as solver;
use froth_core::{Cuda, Failure};
use froth_kernels::ScalarTag;
use froth_partition::{DeviceView, DeviceViewMut};

use super::product::{Gemm, Herk};
use super::triangular::Trsm;
use crate::{Diagonal, NotPositiveDefinite, Op, Real, Scalar, Side, Triangle};
use libraries::{by_scalar, check, cublas, cusolver};
use operand::Operand;

type Outcome = Result<(), Failure>;

pub(super) fn gemm<T: Scalar, A>(
    gpu: &Cuda<A>,
    how: Gemm<T>,
    a: DeviceView<T>,
    b: DeviceView<T>,
    c: DeviceViewMut<T>,
) -> Outcome {
    let (handle, c) = (cublas(gpu)?, Operand::new(&c, Op::None)?);
    let (a, b) = (Operand::new(&a, how.op_a)?, Operand::new(&b, how.op_b)?);
    let (a, b) = if c.is_transposed { (b.transpose(), a.transpose()) } else { (a, b) }; // Cᵀ = Bᵀ Aᵀ
    let (a, b) = (a.for_products(gpu)?, b.for_products(gpu)?);
    let (alpha, beta, k) = (&raw const how.alpha, &raw const how.beta, a.dim().1);
    // SAFETY: see the module.
    unsafe {
        by_scalar!(T: blas::[cublasSgemm_v2, cublasDgemm_v2, cublasCgemm_v2, cublasZgemm_v2](
            handle, a.op(), b.op(), c.rows, c.cols, k, alpha.cast(), a.ptr.cast(), a.ld, b.ptr.cast(), b.ld, beta.cast(),
            c.ptr.cast(), c.ld
        ))
    }
}

pub(super) fn herk<T: Scalar, A>(gpu: &Cuda<A>, how: Herk<T>, a: DeviceView<T>, c: DeviceViewMut<T>) -> Outcome {
    let (handle, a, c) = (cublas(gpu)?, Operand::new(&a, how.op)?, Operand::new(&c, Op::None)?);
    let a = if c.is_transposed { a.conjugate() } else { a }; // Cᵀ is the conjugate of C
    let a = if T::IS_COMPLEX && a.is_transposed != a.is_conjugated { a.stored_the_other_way(gpu)? } else { a };
    let (alpha, beta, triangle) = (&raw const how.alpha, &raw const how.beta, c.stored(how.triangle));
    // SAFETY: see the module.
    unsafe {
        by_scalar!(T: blas::[cublasSsyrk_v2, cublasDsyrk_v2, cublasCherk_v2, cublasZherk_v2](
            handle, triangle, a.op(), c.rows, a.dim().1, alpha.cast(), a.ptr.cast(), a.ld, beta.cast(), c.ptr.cast(), c.ld
        ))
    }
}

pub(super) fn trsm<T: Scalar, A>(gpu: &Cuda<A>, how: Trsm, a: DeviceView<T>, b: DeviceViewMut<T>) -> Outcome {
    let (handle, a, b) = (cublas(gpu)?, Operand::new(&a, how.op)?, Operand::new(&b, Op::None)?);
    let a = if b.is_transposed { a.transpose() } else { a }.for_products(gpu)?; // A X = B is Xᵀ Aᵀ = Bᵀ
    let side = match (how.side == Side::Left) != b.is_transposed {
        true => cublasSideMode_t::CUBLAS_SIDE_LEFT,
        false => cublasSideMode_t::CUBLAS_SIDE_RIGHT,
    };
    let diagonal = match how.diagonal {
        Diagonal::Stored => cublasDiagType_t::CUBLAS_DIAG_NON_UNIT,
        _ => cublasDiagType_t::CUBLAS_DIAG_UNIT,
    };
    let (one, triangle) = (T::one(), a.stored(how.triangle));
    // SAFETY: see the module.
    unsafe {
        by_scalar!(T: blas::[cublasStrsm_v2, cublasDtrsm_v2, cublasCtrsm_v2, cublasZtrsm_v2](
            handle, side, triangle, a.op(), diagonal, b.rows, b.cols, (&raw const one).cast(), a.ptr.cast(), a.ld,
            b.ptr.cast(), b.ld
        ))
    }
}

/// A row-major matrix is the conjugate of `A` to cuSOLVER, whose upper factor is `Lᵀ`.
pub(super) fn potrf<T: Scalar, A>(gpu: &Cuda<A>, a: DeviceViewMut<T>, first_row: usize) -> Outcome {
    let (handle, a) = (cusolver(gpu)?, Operand::new(&a, Op::None)?);
    if a.rows == 0 {
        return Ok(());
    }
    let triangle = match a.stored(Triangle::Lower) {
        blas::cublasFillMode_t::CUBLAS_FILL_MODE_LOWER => solver::cublasFillMode_t::CUBLAS_FILL_MODE_LOWER,
        _ => solver::cublasFillMode_t::CUBLAS_FILL_MODE_UPPER,
    };
    let (blas_handle, diagonal_stride) =
        (cublas(gpu)?, a.ld.checked_add(1).ok_or(Failure::new("a block is too large"))?);
    let (status, old_diagonal) = (gpu.scratch::<i32>(1)?, gpu.scratch::<T>(a.rows as usize)?);
    let (mut work_len, bad_row) = (0, Rc::new(Cell::new(None)));
    let reported = bad_row.clone();
    // SAFETY: see the module; the workspace has the length that cuSOLVER asks for, and checks run before the task ends.
    unsafe {
        by_scalar!(T: blas::[cublasScopy_v2, cublasDcopy_v2, cublasCcopy_v2, cublasZcopy_v2](
            blas_handle, a.rows, a.ptr.cast(), diagonal_stride, old_diagonal.cast(), 1
        ))?;
        by_scalar!(T: solver::[
            cusolverDnSpotrf_bufferSize, cusolverDnDpotrf_bufferSize, cusolverDnCpotrf_bufferSize, cusolverDnZpotrf_bufferSize
        ](handle, triangle, a.rows, a.ptr.cast(), a.ld, &mut work_len))?;
        let work = gpu.scratch::<T>(work_len as usize)?;
        by_scalar!(T: solver::[cusolverDnSpotrf, cusolverDnDpotrf, cusolverDnCpotrf, cusolverDnZpotrf](
            handle, triangle, a.rows, a.ptr.cast(), a.ld, work.cast(), work_len, status
        ))?;
        gpu.read_back(status, 1, 1, move |status| {
            reported.set(usize::try_from(status[0] - 1).ok());
            Ok(())
        })?;
        // The status alone may let NaN and infinity pass.
        gpu.read_back(a.ptr, a.rows as usize, diagonal_stride as usize, move |diagonal| {
            let is_bad = |row: &usize| !(diagonal[*row].re().to_f64() > 0.0 && diagonal[*row].is_finite());
            let Some(row) = (0..diagonal.len()).find(|row| is_bad(row) || bad_row.get() == Some(*row)) else {
                return Ok(());
            };
            // cuSOLVER leaves the pivot's square root, so the pivot is formed again: Akk - Lk Lkᴴ.
            let (down, along) = if a.is_transposed { (a.ld, 1) } else { (1, a.ld) };
            let left = download(a.ptr.wrapping_add(row * down as usize), row, along)?;
            let old = download(old_diagonal.wrapping_add(row), 1, 1)?[0];
            let pivot = left.iter().fold(old.re().to_f64(), |rest, entry| rest - entry.abs_sqr().to_f64());
            Err(Failure::typed(NotPositiveDefinite::new(first_row + row, pivot)))
        })
    }
}

/// Copies values that lie `stride` apart to the host, and waits for them.
///
/// # Safety
/// They are in device memory that nothing writes meanwhile.
unsafe fn download<T: Scalar>(first: *const T, len: usize, stride: i32) -> Result<Vec<T>, Failure> {
    let (mut values, bytes) = (vec![T::zero(); len], size_of::<T>() as i32);
    // SAFETY: the caller's promise, and the target has the length.
    let status =
        unsafe { blas::cublasGetVector(len as i32, bytes, first.cast(), stride, values.as_mut_ptr().cast(), 1) };
    check("cublasGetVector", status).map(|()| values)
}
