//! The handles and plain values that many calls share.

use crate::pointers::Growable;
use froth_bindings::froth::num_complex::Complex64;
use froth_bindings::{Error, Method, Op, Report, Result, Scalar};
use std::ffi::c_void;
use std::fmt::Display;

/// Workers, GPUs and ranks.
pub struct FrothRuntime;
/// A dense, sparse or hierarchical matrix that a runtime holds, spread over its ranks.
pub struct FrothMatrix;
/// The factors of such a matrix.
pub struct FrothFactors;

/// The type of a matrix's entries.
pub type FrothScalar = i32;
/// A FrothScalar: float.
pub const FROTH_FLOAT: FrothScalar = 1;
/// A FrothScalar: double.
pub const FROTH_DOUBLE: FrothScalar = 2;
/// A FrothScalar: two floats, the real part first.
pub const FROTH_COMPLEX_FLOAT: FrothScalar = 3;
/// A FrothScalar: two doubles, the real part first.
pub const FROTH_COMPLEX_DOUBLE: FrothScalar = 4;

/// What is done to a matrix before it is used.
pub type FrothOp = i32;
/// A FrothOp: nothing.
pub const FROTH_PLAIN: FrothOp = 0;
/// A FrothOp: the transpose.
pub const FROTH_TRANSPOSE: FrothOp = 1;
/// A FrothOp: the conjugate transpose.
pub const FROTH_ADJOINT: FrothOp = 2;

/// A way to solve a system.
pub type FrothMethod = i32;
/// A FrothMethod: the choice of the call.
pub const FROTH_AUTO: FrothMethod = 0;
/// A FrothMethod, for Hermitian positive definite matrices.
pub const FROTH_CHOLESKY: FrothMethod = 1;
/// A FrothMethod, for Hermitian or symmetric matrices.
pub const FROTH_LDLT: FrothMethod = 2;
/// A FrothMethod, for square matrices.
pub const FROTH_LU: FrothMethod = 3;
/// A FrothMethod, for least squares.
pub const FROTH_QR: FrothMethod = 4;
/// A FrothMethod: conjugate gradients.
pub const FROTH_CG: FrothMethod = 5;
/// A FrothMethod: restarted GMRES.
pub const FROTH_GMRES: FrothMethod = 6;

/// A column-major array: (FrothArray){FROTH_DOUBLE, data, rows, columns, ld}. Only outputs are written.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FrothArray {
    pub scalar: FrothScalar,
    pub data: *mut c_void,
    pub rows: i64,
    pub columns: i64,
    /// The entries from one column to the next: at least `rows`.
    pub ld: i64,
}

/// A coefficient. Its imaginary part is 0 for a real matrix.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FrothNumber {
    pub re: f64,
    pub im: f64,
}

impl From<FrothNumber> for Complex64 {
    fn from(number: FrothNumber) -> Self {
        Self::new(number.re, number.im)
    }
}

/// How a solve went, for its worst column. What its method does not measure is NaN.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FrothReport {
    pub size: usize,
    /// The method that gave the solution.
    pub method: FrothMethod,
    /// From froth_solve: 1 if the system does not determine x, even numerically.
    pub is_singular: i32,
    pub iterations: i64,
    /// The independent columns that QR found, or -1.
    pub rank: i64,
    /// |b - A x| / |b|. For an H-matrix it is estimated from the exact entries of sampled rows.
    pub residual: f64,
    /// |b - A x| / (|A| |x| + |b|), in norms.
    pub backward_error: f64,
    /// The same, row by row.
    pub componentwise_error: f64,
    /// An estimate in the 1-norm.
    pub condition: f64,
    /// ln |det A|.
    pub log_det: f64,
}

impl Growable for FrothReport {}

impl From<Report> for FrothReport {
    fn from(report: Report) -> Self {
        let or_nan = |figure: Option<f64>| figure.unwrap_or(f64::NAN);
        Self {
            size: size_of::<Self>(),
            method: code(&METHODS, report.method),
            is_singular: report.is_singular.into(),
            iterations: report.iterations as i64,
            rank: report.rank.map_or(-1, |rank| rank as i64),
            residual: or_nan(report.residual),
            backward_error: or_nan(report.backward_error),
            componentwise_error: or_nan(report.componentwise_error),
            condition: or_nan(report.condition),
            log_det: or_nan(report.log_det),
        }
    }
}

pub(crate) static SCALARS: [(FrothScalar, Scalar); 4] = [
    (FROTH_FLOAT, Scalar::Float),
    (FROTH_DOUBLE, Scalar::Double),
    (FROTH_COMPLEX_FLOAT, Scalar::ComplexFloat),
    (FROTH_COMPLEX_DOUBLE, Scalar::ComplexDouble),
];

pub(crate) static METHODS: [(FrothMethod, Method); 7] = [
    (FROTH_AUTO, Method::Auto),
    (FROTH_CHOLESKY, Method::Cholesky),
    (FROTH_LDLT, Method::Ldlt),
    (FROTH_LU, Method::Lu),
    (FROTH_QR, Method::Qr),
    (FROTH_CG, Method::Cg),
    (FROTH_GMRES, Method::Gmres),
];

/// What a constant stands for.
pub(crate) fn decode<T: Copy>(table: &[(i32, T)], what: impl Display, code: i32) -> Result<T> {
    let found = table.iter().find(|entry| entry.0 == code).map(|entry| entry.1);
    found.ok_or_else(|| Error::invalid(format!("{what} is {code}, which is none of its constants")))
}

pub(crate) fn code<T: PartialEq>(table: &[(i32, T)], value: T) -> i32 {
    table.iter().find(|entry| entry.1 == value).expect("the table is whole").0
}

pub(crate) fn scalar(of: &str, code: FrothScalar) -> Result<Scalar> {
    decode(&SCALARS, format_args!("the scalar of {of}"), code)
}

pub(crate) fn method(code: FrothMethod) -> Result<Method> {
    decode(&METHODS, "the method", code)
}

pub(crate) fn op(code: FrothOp) -> Result<Op> {
    decode(&[(FROTH_PLAIN, Op::None), (FROTH_TRANSPOSE, Op::Transpose), (FROTH_ADJOINT, Op::Adjoint)], "the op", code)
}

pub(crate) fn count(name: impl Display, value: impl Into<i64>) -> Result<usize> {
    let value = value.into();
    usize::try_from(value).map_err(|_| Error::invalid(format!("{name} is {value}, and must not be negative")))
}

/// An option for which 0 is the default.
pub(crate) fn optional_count(name: &str, value: i64) -> Result<Option<usize>> {
    Ok(Some(count(name, value)?).filter(|&value| value > 0))
}

pub(crate) fn optional_number(value: f64) -> Option<f64> {
    Some(value).filter(|&value| value != 0.0)
}

/// Tells which of `known` are set, and refuses others. No two flags share a bit, so that of another call is refused too.
pub(crate) fn flags<const N: usize>(value: i32, known: [i32; N]) -> Result<[bool; N]> {
    match known.iter().fold(value, |rest, flag| rest & !flag) {
        0 => Ok(known.map(|flag| value & flag != 0)),
        rest => Err(Error::invalid(format!("the flags include {rest}, which this call does not know"))),
    }
}

/// The number of the first row or column.
pub(crate) fn index_base(base: i32) -> Result<i64> {
    decode(&[(0, 0), (1, 1)], "index_base", base)
}

/// The shape of a matrix, checked before anything of that size is read.
pub(crate) fn extents(rows: i64, columns: i64) -> Result<(usize, usize)> {
    const MOST: usize = froth_bindings::froth::MAX_EXTENT;
    match (count("rows", rows)?, count("columns", columns)?) {
        dim if dim.0.max(dim.1) <= MOST => Ok(dim),
        _ => Err(Error::invalid(format!("{rows} x {columns} is too large: a side is at most {MOST}"))),
    }
}
