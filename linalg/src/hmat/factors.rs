//! Factorizations that check themselves, and solves with them.

use std::sync::Arc;

use froth_core::Runtime;
use froth_kernels::{Op, Scalar};
use ndarray::{Array2, ArrayView2};

use super::cursor::Mirror;
use super::eliminate::Rules;
use super::error::agreed;
use super::leaf::Leaf;
use super::panels::{Ports, check_vectors};
use super::pivot::BadPivot;
use super::residual::Solution;
use super::sample::noise;
use super::settings::Symmetry;
use super::source::Half;
use super::summary::Summary;
use super::tasks::factor::{factor, largest_whole, updates};
use super::tasks::vectors::{Vectors, substitute};
use super::{HMatrix, HMatrixError};
use crate::dense;

/// A factorization is tried at most this many times, at ever tighter tolerances.
const ATTEMPTS: usize = 4;
/// Factors that miss their goal through rounding, not truncation, are still accepted up to this residual.
const USABLE_RESIDUAL: f64 = 1e-2;

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Cholesky,
    Ldlt,
    Lu,
}

/// The Cholesky, LDLᵀ or LU factors of an [`HMatrix`].
#[derive(Debug)]
pub struct Factors<T: Scalar> {
    pub(super) triangles: HMatrix<T>,
    pub(super) summary: Summary,
    /// The matrix itself, if it has no exact entries to judge solutions by.
    pub(super) original: Option<HMatrix<T>>,
}

impl<T: Scalar> HMatrix<T> {
    /// Factors a positive definite matrix in place, as `L Lᴴ`.
    ///
    /// The factors must solve a random system to the square root of the tolerance, judged by the exact entries. If
    /// truncation spoils that or a pivot, the matrix is assembled and factored again at a tighter tolerance.
    ///
    /// # Panics
    /// If the matrix was not declared [`hermitian`](super::Builder::hermitian).
    #[track_caller]
    pub fn cholesky(self, rt: &Runtime) -> Result<Factors<T>, HMatrixError> {
        let is_hermitian = self.problem.settings.symmetry == Symmetry::Hermitian;
        assert!(is_hermitian, "Cholesky needs a matrix that was declared `.hermitian()`");
        self.factor(rt, Method::Cholesky)
    }

    /// Factors a symmetric or Hermitian matrix in place, whether or not it is definite, in half the time and memory of LU.
    ///
    /// A complex symmetric matrix becomes `L Lᵀ`, and any other `L D Lᴴ` with [`signs`](Factors::signs) in `D`. Pivots of
    /// side 1 and 2 are chosen within the smallest clusters. It checks and repairs itself as [`cholesky`](Self::cholesky) does.
    ///
    /// # Panics
    /// If the matrix was declared neither [`symmetric`](super::Builder::symmetric) nor
    /// [`hermitian`](super::Builder::hermitian).
    #[track_caller]
    pub fn ldlt(self, rt: &Runtime) -> Result<Factors<T>, HMatrixError> {
        let has_symmetry = self.problem.settings.symmetry != Symmetry::None;
        assert!(has_symmetry, "LDLᵀ needs a matrix that was declared `.symmetric()` or `.hermitian()`");
        self.factor(rt, Method::Ldlt)
    }

    /// Factors the matrix in place, as `L U`, exchanging rows only within the smallest clusters.
    ///
    /// It checks and repairs itself as [`cholesky`](Self::cholesky) does.
    ///
    /// # Panics
    /// If the matrix is rectangular.
    #[track_caller]
    pub fn lu(self, rt: &Runtime) -> Result<Factors<T>, HMatrixError> {
        self.assert_square("LU");
        self.factor(rt, Method::Lu)
    }

    fn factor(mut self, rt: &Runtime, method: Method) -> Result<Factors<T>, HMatrixError> {
        let original = self.problem.source.exact.is_none().then(|| self.copy(rt, self.tolerance()));
        if original.is_none() {
            agreed(rt, self.problem.source.check_rows_differ())?;
        }
        let accuracy = self.accuracy.clone();
        let (goal, tightest) = (accuracy.tolerance.sqrt(), 64.0 * T::EPSILON);
        let (mut last_pivot, mut last_residual) = (None, f64::INFINITY);
        for attempt in 1.. {
            let (problem, tolerance) = (self.problem.clone(), self.tolerance());
            let is_last = attempt == ATTEMPTS || tolerance <= tightest;
            let tightening = match self.eliminate(rt, method, original.as_ref()) {
                Ok((triangles, residual)) => {
                    let is_stuck = is_last || (residual > last_residual / 2.0 && residual <= USABLE_RESIDUAL);
                    if residual <= goal || (is_stuck && residual <= USABLE_RESIDUAL) {
                        return Ok(Factors { summary: Summary::of(rt, &triangles)?, triangles, original });
                    } else if is_stuck {
                        return Err(HMatrixError::Inaccurate { residual, tolerance });
                    }
                    last_residual = residual;
                    (0.1 * goal / residual).max(1e-4)
                }
                Err(error) => {
                    let pivot = error.downcast::<BadPivot>().ok_or(error)?;
                    // A pivot that a tighter tolerance leaves as it was is the matrix's own.
                    if is_last || last_pivot.replace(pivot).is_some_and(|last| pivot.repeats(&last)) {
                        let row = problem.source.tree.order()[pivot.position];
                        return Err(match method {
                            Method::Cholesky => HMatrixError::NotPositiveDefinite { row },
                            Method::Ldlt | Method::Lu => HMatrixError::Singular { row },
                        });
                    }
                    0.1f64.powi(1 + attempt as i32)
                }
            };
            let tighter = (tolerance * tightening).max(tightest);
            self = match &original {
                Some(original) => original.copy(rt, tighter),
                None => HMatrix::assemble(rt, problem, Arc::new(accuracy.with_tolerance(tighter)))?,
            };
        }
        unreachable!("the last attempt returns")
    }

    /// The factors, and the residual that they leave on a random system. That is a scaled one, in which every row counts.
    fn eliminate(mut self, rt: &Runtime, method: Method, original: Option<&Self>) -> froth_core::Result<(Self, f64)> {
        let (problem, b) = (self.problem.clone(), noise((self.size(), 1)));
        let trial = problem.scatter(rt, Ports::SCALED.entry, false, b.view());
        if method == Method::Lu && self.upper.is_none() {
            let is_conjugated = std::mem::replace(&mut self.mirror, Mirror::Plain) == Mirror::Conjugate;
            self.upper = Some(problem.new_leaves(rt, &[&self.lower], move |block, from| {
                Ok(if block.is_diagonal() { Leaf::Zero } else { from[0].turned(false, is_conjugated) })
            }));
        }
        if method == Method::Ldlt && self.mirror == Mirror::Plain {
            self.mirror = Mirror::Signed;
        }
        let largest_whole = largest_whole(rt, self.size());
        let rules = Arc::new(Rules { largest_whole, ..Rules::new((*self.accuracy).clone(), self.mirror) });
        let (lower, upper) = ((problem.layout.root.clone(), self.lower.part()), self.upper.as_ref());
        rt.submit(factor(), (rules, updates::<T>(Vec::new()), lower, upper.map(|upper| upper.part())));
        // The forward sweep follows the factorization closely, and fills its gaps.
        self.submit_solve(rt, false, &trial);
        rt.wait()?;
        let mut x = Array2::zeros(b.dim());
        problem.gather(Ports::SCALED.exit, false, trial, x.view_mut())?;
        let residual = original.unwrap_or(&self).trial_residual(rt, x.view(), b.view())?;
        Ok((self, residual))
    }

    /// Submits `x = A⁻¹ x` or `x = A⁻ᴴ x`, once these are the factors of `A = L Mᴴ`.
    pub(super) fn submit_solve(&self, rt: &Runtime, is_adjoint: bool, x: &Vectors<T>) {
        let (first, second) = if is_adjoint { (Half::Upper, Half::Lower) } else { (Half::Lower, Half::Upper) };
        for (reading, triangle) in [self.half(first, false), self.half(second, true)] {
            substitute(rt, reading, triangle, x.part());
        }
    }
}

impl<T: Scalar> Factors<T> {
    /// Solves `A x = b` for each column of `b`, without refinement.
    #[track_caller]
    pub fn solve(&self, rt: &Runtime, b: ArrayView2<T>) -> Result<Solution<T>, HMatrixError> {
        self.solve_with(rt, Op::None, b)
    }

    /// Solves `op(A) x = b` in the same way.
    #[track_caller]
    pub fn solve_with(&self, rt: &Runtime, op: Op, b: ArrayView2<T>) -> Result<Solution<T>, HMatrixError> {
        self.judge().solution(rt, op, self.apply_inverse(rt, op, b)?, b, 0)
    }

    /// The [`residual`](Solution::residual) of any `x` in `A x = b`, even where solves [do not
    /// check](super::Builder::check_solves) themselves.
    ///
    /// # Panics
    /// If `x` and `b` differ in shape, or have not a row for each point.
    #[track_caller]
    pub fn residual(&self, rt: &Runtime, x: ArrayView2<T>, b: ArrayView2<T>) -> Result<f64, HMatrixError> {
        assert!(x.dim() == b.dim(), "solutions of shape {:?} do not suit right-hand sides of {:?}", x.dim(), b.dim());
        check_vectors(self.size(), b)?;
        self.judge().residual(rt, Op::None, x, b)
    }

    /// What measures residuals.
    fn judge(&self) -> &HMatrix<T> {
        self.original.as_ref().unwrap_or(&self.triangles)
    }

    /// The factorization that made them: Cholesky, LDLᵀ or LU.
    pub fn method(&self) -> dense::Method {
        match (&self.triangles.upper, self.triangles.mirror) {
            (Some(_), _) => dense::Method::Lu,
            (None, Mirror::Plain) => dense::Method::Cholesky,
            (None, _) => dense::Method::Ldlt,
        }
    }

    /// `ln |det A|`
    pub fn log_det(&self) -> f64 {
        let scaling = self.triangles.problem.source.scaling.as_ref();
        self.summary.log_abs_det() - scaling.map_or(0.0, |scaling| scaling.log_det())
    }

    /// The number of rows, and of columns.
    pub fn size(&self) -> usize {
        self.triangles.size()
    }

    /// The tolerance at which the factorization succeeded: the matrix's own, or a tighter one.
    pub fn tolerance(&self) -> f64 {
        self.triangles.tolerance()
    }

    /// The bytes of their numbers, over all ranks.
    pub fn stored_bytes(&self) -> usize {
        self.summary.stored_bytes()
    }

    /// A picture of their blocks and ranks, with the points in the order of the cluster tree.
    pub fn svg(&self) -> String {
        self.summary.svg()
    }

    #[track_caller]
    pub(super) fn apply_inverse(&self, rt: &Runtime, op: Op, b: ArrayView2<T>) -> Result<Array2<T>, HMatrixError> {
        self.triangles.problem.apply(rt, (op, Ports::INVERSE), b, |is_adjoint, x| {
            self.triangles.submit_solve(rt, is_adjoint, &x);
            x
        })
    }
}
