//! Dense systems and dense matrices, from arrays and from ScaLAPACK's layout.

use crate::pointers::{self, Growable, Output, array, slice, strided};
use crate::status::{FrothStatus, collective, handle};
use crate::values::*;
use froth_bindings::dense::{self, Blocks};
use froth_bindings::froth::linalg::{Diagonal, Side, Triangle};
use froth_bindings::scalapack::{self, Layout, Local};
use froth_bindings::{Call, Error, Result};
use std::ffi::c_void;

/// A flag of FrothDenseOptions: deal the blocks to the ranks for work on one triangle, as by Cholesky.
pub const FROTH_FOR_TRIANGLE: i32 = 16;
/// A flag of froth_trsm: A stands on the right of the unknown.
pub const FROTH_RIGHT: i32 = 64;
/// A flag of froth_trsm: A is its upper triangle, not its lower.
pub const FROTH_UPPER: i32 = 128;
/// A flag of froth_trsm: the diagonal of A is taken for ones.
pub const FROTH_UNIT_DIAGONAL: i32 = 256;

/// The choices of froth_solve and froth_scalapack_solve.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FrothSolveOptions {
    pub size: usize,
    pub method: FrothMethod,
    /// The side of a block. The default suits the size and the machine.
    pub block: i64,
}

impl Growable for FrothSolveOptions {}

/// How a dense matrix is cut into square blocks, and dealt to the ranks.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FrothDenseOptions {
    pub size: usize,
    /// 0 or FROTH_FOR_TRIANGLE.
    pub flags: i32,
    /// The side of a block. The default suits the size and the machine.
    pub block: i64,
}

impl Growable for FrothDenseOptions {}

fn blocks(options: *const FrothDenseOptions) -> Result<Blocks> {
    let options = pointers::options("options", options)?;
    Ok(Blocks {
        side: optional_count("block", options.block)?,
        is_symmetric: flags(options.flags, [FROTH_FOR_TRIANGLE])?[0],
    })
}

/// A rank's share of a matrix in ScaLAPACK's layout. The grid takes the runtime's first ranks.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FrothLocalArray {
    pub scalar: FrothScalar,
    pub data: *mut c_void,
    /// The nine numbers of descinit. The context is not read. A rank outside the grid gives the same as the others.
    pub descriptor: *const i32,
    pub grid_rows: i32,
    pub grid_columns: i32,
    /// 0 if the ranks are numbered along the grid's rows, as by BLACS's order "Row", and 1 for "Col".
    pub grid_order: i32,
}

fn local<'call>(call: &Call, name: &'static str, local: FrothLocalArray) -> Result<Local<'call>> {
    let numbers = slice(&format!("the descriptor of {name}"), local.descriptor, 9)?;
    let field = |at: usize, field: &str| count(format_args!("{field} in the descriptor of {name}"), numbers[at]);
    if numbers[0] != 1 {
        return Err(Error::invalid(format!("the descriptor of {name} has type {}, and must have 1", numbers[0])));
    }
    let layout = Layout {
        dim: (field(2, "M")?, field(3, "N")?),
        block: (field(4, "MB")?, field(5, "NB")?),
        first_owner: (field(6, "RSRC")?, field(7, "CSRC")?),
        grid: (count("grid_rows", local.grid_rows)?, count("grid_columns", local.grid_columns)?),
        ranks_down_columns: decode(&[(0, false), (1, true)], "grid_order", local.grid_order)?,
    };
    let (dim, ld) = (layout.local_dim(call)?, field(8, "LLD")?);
    if ld < dim.0 {
        return Err(Error::invalid(format!("LLD of {name} is {ld}, and must be at least its {} local rows", dim.0)));
    }
    Ok((layout, strided(name, scalar(name, local.scalar)?, local.data, dim, (1, ld))?))
}

/// Solves A x = b for each column of b, with scaling, refinement and an estimate of the condition. A is not changed.
///
/// FROTH_AUTO takes Cholesky for a Hermitian matrix, LU if that fails or for another square one, and otherwise QR,
/// which gives the least-squares solution of least norm. Both triangles of a Hermitian matrix are given.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn froth_solve(
    runtime: *mut FrothRuntime,
    a: FrothArray,
    b: FrothArray,
    x: FrothArray,
    options: *const FrothSolveOptions,
    report: *mut FrothReport,
) -> FrothStatus {
    collective("froth_solve", runtime, |call| {
        call.runtime(handle(runtime))?;
        let (options, report) = (pointers::options("options", options)?, Output::of_report("report", report)?);
        let (method, block) = (method(options.method)?, optional_count("block", options.block)?);
        report.report(dense::solve(call, array("a", a)?, (array("b", b)?, array("x", x)?), method, block)?.into())
    })
}

/// Overwrites B with the solution of A X = B, as p?gesv, p?posv and p?gels do. A is not changed.
///
/// FROTH_AUTO takes LU, or QR for a tall A, whose solution takes the first rows of B. Cholesky and LDLT read the lower
/// triangle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn froth_scalapack_solve(
    runtime: *mut FrothRuntime,
    a: FrothLocalArray,
    b: FrothLocalArray,
    options: *const FrothSolveOptions,
) -> FrothStatus {
    collective("froth_scalapack_solve", runtime, |call| {
        call.runtime(handle(runtime))?;
        let options = pointers::options("options", options)?;
        let (method, block) = (method(options.method)?, optional_count("block", options.block)?);
        scalapack::solve(call, local(call, "a", a)?, local(call, "b", b)?, method, block)
    })
}

/// A dense matrix of zeros. A block takes memory only once it is used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn froth_dense_zeros(
    runtime: *mut FrothRuntime,
    scalar: FrothScalar,
    rows: i64,
    columns: i64,
    options: *const FrothDenseOptions,
    matrix: *mut *mut FrothMatrix,
) -> FrothStatus {
    collective("froth_dense_zeros", runtime, |call| {
        let matrix = Output::of_handle("matrix", matrix)?;
        call.runtime(handle(runtime))?;
        let dim = extents(rows, columns)?;
        matrix.give(dense::zeros(call, self::scalar("the matrix", scalar)?, dim, blocks(options)?)?)
    })
}

/// A dense matrix that is a copy of an array. Each rank reads only the blocks that it keeps.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn froth_dense_from_array(
    runtime: *mut FrothRuntime,
    entries: FrothArray,
    options: *const FrothDenseOptions,
    matrix: *mut *mut FrothMatrix,
) -> FrothStatus {
    collective("froth_dense_from_array", runtime, |call| {
        let matrix = Output::of_handle("matrix", matrix)?;
        call.runtime(handle(runtime))?;
        matrix.give(dense::from_array(call, array("entries", entries)?, blocks(options)?)?)
    })
}

/// Copies a box of a dense matrix to every rank: from this row and column, with the shape of `entries`.
///
/// It waits only for the tasks that write the box.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn froth_dense_to_array(
    matrix: *const FrothMatrix,
    row: i64,
    column: i64,
    entries: FrothArray,
) -> FrothStatus {
    collective("froth_dense_to_array", matrix, |call| {
        dense::to_array(
            call,
            handle(matrix),
            (count("row", row)?, count("column", column)?),
            array("entries", entries)?,
        )
    })
}

/// A dense matrix that is a copy of the ranks' local arrays, in blocks of its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn froth_dense_from_scalapack(
    runtime: *mut FrothRuntime,
    entries: FrothLocalArray,
    options: *const FrothDenseOptions,
    matrix: *mut *mut FrothMatrix,
) -> FrothStatus {
    collective("froth_dense_from_scalapack", runtime, |call| {
        let matrix = Output::of_handle("matrix", matrix)?;
        call.runtime(handle(runtime))?;
        matrix.give(scalapack::from_local(call, local(call, "entries", entries)?, blocks(options)?)?)
    })
}

/// Waits for a dense matrix, and copies it into the ranks' local arrays.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn froth_dense_to_scalapack(matrix: *const FrothMatrix, entries: FrothLocalArray) -> FrothStatus {
    collective("froth_dense_to_scalapack", matrix, |call| {
        scalapack::to_local(call, handle(matrix), local(call, "entries", entries)?)
    })
}

/// Submits the making of a copy of a dense matrix. By default it has the same size of blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn froth_dense_copy(
    matrix: *const FrothMatrix,
    options: *const FrothDenseOptions,
    copy: *mut *mut FrothMatrix,
) -> FrothStatus {
    collective("froth_dense_copy", matrix, |call| {
        Output::of_handle("copy", copy)?.give(dense::copy(call, handle(matrix), None, blocks(options)?)?)
    })
}

/// Submits C = alpha op(A) op(B) + beta C, for dense matrices.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn froth_gemm(
    alpha: FrothNumber,
    op_a: FrothOp,
    a: *const FrothMatrix,
    op_b: FrothOp,
    b: *const FrothMatrix,
    beta: FrothNumber,
    c: *mut FrothMatrix,
) -> FrothStatus {
    collective("froth_gemm", a, |call| {
        dense::gemm(call, alpha.into(), (op(op_a)?, handle(a)), (op(op_b)?, handle(b)), beta.into(), handle(c))
    })
}

/// Submits B = inverse(op(A)) B for a lower triangle A, or as FROTH_RIGHT, FROTH_UPPER and FROTH_UNIT_DIAGONAL say.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn froth_trsm(
    flags: i32,
    op_a: FrothOp,
    a: *const FrothMatrix,
    b: *mut FrothMatrix,
) -> FrothStatus {
    collective("froth_trsm", a, |call| {
        let [is_right, is_upper, is_unit] = self::flags(flags, [FROTH_RIGHT, FROTH_UPPER, FROTH_UNIT_DIAGONAL])?;
        let side = if is_right { Side::Right } else { Side::Left };
        let triangle = if is_upper { Triangle::Upper } else { Triangle::Lower };
        let diagonal = if is_unit { Diagonal::Unit } else { Diagonal::Stored };
        dense::trsm(call, (side, triangle, diagonal), (op(op_a)?, handle(a)), handle(b))
    })
}
