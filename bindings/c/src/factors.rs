//! Factors of a matrix of any format.

use crate::pointers::{self, Growable, Output, array, path};
use crate::status::{FrothStatus, collective, handle};
use crate::values::*;
use froth_bindings::factors::{self, FactorOptions};
use std::ffi::c_char;

/// A flag of FrothFactorOptions: a dense matrix or an H-matrix is factored in place, and its handle becomes stale.
pub const FROTH_CONSUME: i32 = 32;

/// The choices of froth_factor.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FrothFactorOptions {
    pub size: usize,
    pub method: FrothMethod,
    /// 0 or FROTH_CONSUME.
    pub flags: i32,
    /// For an H-matrix: a looser tolerance than its own, which makes a cheap preconditioner.
    pub tolerance: f64,
    /// For a sparse matrix: the factors of one with the same pattern, whose ordering is used again.
    pub like: *const FrothFactors,
}

impl Growable for FrothFactorOptions {}

/// Factors a matrix. FROTH_AUTO takes:
///
/// - for a dense matrix LU, or QR if it is tall. Cholesky and LDLT read the lower triangle of a Hermitian matrix.
///   The work is only submitted, so a bad pivot comes out of the next call that waits;
/// - for a sparse matrix Cholesky if it proves positive definite, and otherwise LU;
/// - for an H-matrix LU, or LDLT if it has a symmetry. Unless it is consumed, a Hermitian one tries Cholesky first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn froth_factor(
    a: *mut FrothMatrix,
    options: *const FrothFactorOptions,
    factors: *mut *mut FrothFactors,
) -> FrothStatus {
    collective("froth_factor", a, |call| {
        let (output, given) = (Output::of_handle("factors", factors)?, pointers::options("options", options)?);
        let options = FactorOptions {
            method: method(given.method)?,
            consumes: flags(given.flags, [FROTH_CONSUME])?[0],
            tolerance: optional_number(given.tolerance),
            like: (!given.like.is_null()).then(|| handle(given.like)),
        };
        output.give(factors::factor(call, handle(a), options)?)
    })
}

/// Solves op(A) x = b for each column of b. Dense LU and H-matrices take any op.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn froth_factors_solve(
    factors: *const FrothFactors,
    op: FrothOp,
    b: FrothArray,
    x: FrothArray,
    report: *mut FrothReport,
) -> FrothStatus {
    collective("froth_factors_solve", factors, |call| {
        let report = Output::of_report("report", report)?;
        report.report(factors::solve(call, handle(factors), self::op(op)?, array("b", b)?, array("x", x)?)?.into())
    })
}

/// Submits B = inverse(A) B, for a dense B that stays spread over the ranks. After QR the solution is its first rows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn froth_factors_solve_in_place(
    factors: *const FrothFactors,
    b: *mut FrothMatrix,
) -> FrothStatus {
    collective("froth_factors_solve_in_place", factors, |call| {
        factors::solve_in_place(call, handle(factors), handle(b))
    })
}

/// ln |det A|, from any method but QR.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn froth_factors_log_det(factors: *const FrothFactors, log_det: *mut f64) -> FrothStatus {
    collective("froth_factors_log_det", factors, |call| {
        Output::of("log_det", log_det)?.set(factors::log_det(call, handle(factors))?)
    })
}

/// A copy of the dense factors of Cholesky or LU, in the triangles that LAPACK puts them in. For QR the upper one is R.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn froth_factors_to_dense(
    factors: *const FrothFactors,
    matrix: *mut *mut FrothMatrix,
) -> FrothStatus {
    collective("froth_factors_to_dense", factors, |call| {
        Output::of_handle("matrix", matrix)?.give(factors::to_dense(call, handle(factors))?)
    })
}

/// For each of the `count` rows of a dense L U, the row of A that it equals.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn froth_factors_permutation(
    factors: *const FrothFactors,
    rows: *mut i64,
    count: i64,
) -> FrothStatus {
    collective("froth_factors_permutation", factors, |call| {
        let (output, order) = (Output::of("rows", rows)?, call.info("the factors", handle(factors))?.dim.0);
        if count != order as i64 {
            return Err(froth_bindings::Error::invalid(format!("count is {count}, and the factors have {order} rows")));
        }
        let rows = factors::permutation(call, handle(factors))?;
        rows.into_iter().enumerate().try_for_each(|(at, row)| output.set_at(at, row as i64))
    })
}

/// Saves factors in a folder that all ranks see, whole or not at all. Any number of ranks can load them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn froth_factors_save(factors: *const FrothFactors, folder: *const c_char) -> FrothStatus {
    collective("froth_factors_save", factors, |call| factors::save(call, handle(factors), &path("folder", folder)?))
}

/// Loads dense factors, which must have this scalar and this method.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn froth_dense_load_factors(
    runtime: *mut FrothRuntime,
    scalar: FrothScalar,
    method: FrothMethod,
    folder: *const c_char,
    factors: *mut *mut FrothFactors,
) -> FrothStatus {
    collective("froth_dense_load_factors", runtime, |call| {
        let output = Output::of_handle("factors", factors)?;
        call.runtime(handle(runtime))?;
        let (scalar, method) = (self::scalar("the factors", scalar)?, self::method(method)?);
        output.give(factors::load_dense(call, scalar, method, &path("folder", folder)?)?)
    })
}

/// Loads the factors of a sparse matrix. Those of another are refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn froth_sparse_load_factors(
    a: *const FrothMatrix,
    folder: *const c_char,
    factors: *mut *mut FrothFactors,
) -> FrothStatus {
    collective("froth_sparse_load_factors", a, |call| {
        Output::of_handle("factors", factors)?.give(factors::load_sparse(call, handle(a), &path("folder", folder)?)?)
    })
}
