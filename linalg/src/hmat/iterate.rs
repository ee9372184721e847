//! Solves that iterate on an H-matrix, preconditioned by the factors of a coarser one.

use froth_core::Runtime;
use froth_kernels::Scalar;
use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::layout::check_vectors;
use super::{Factors, HMatrix, HMatrixError, Solution};
use crate::krylov::{self, Arrays, Progress, Stop};

type Operator<'a, T> = &'a dyn Fn(&Array1<T>, &mut Array1<T>) -> Result<(), HMatrixError>;
type Outcome<T> = Result<(Array1<T>, Progress), HMatrixError>;

impl<T: Scalar> HMatrix<T> {
    /// Solves `A x = b` for each column of `b` by conjugate gradients. The matrix must be positive definite, and the
    /// preconditioner Cholesky factors.
    ///
    /// `stop` applies to this H-matrix. The residual that is reported also holds the error of its compression.
    #[track_caller]
    pub fn cg(
        &self,
        rt: &Runtime,
        preconditioner: &Factors<T>,
        b: ArrayView2<T>,
        stop: Stop,
    ) -> Result<Solution<T>, HMatrixError> {
        self.iterate(rt, preconditioner, b, |a, m, b| krylov::cg(&Arrays::new(b.len()), a, m, b, stop))
    }

    /// The same as [`cg`](Self::cg) by GMRES, for any matrix and any factors.
    #[track_caller]
    pub fn gmres(
        &self,
        rt: &Runtime,
        preconditioner: &Factors<T>,
        b: ArrayView2<T>,
        stop: Stop,
    ) -> Result<Solution<T>, HMatrixError> {
        self.iterate(rt, preconditioner, b, |a, m, b| krylov::gmres(&Arrays::new(b.len()), a, m, b, stop))
    }

    #[track_caller]
    fn iterate(
        &self,
        rt: &Runtime,
        preconditioner: &Factors<T>,
        b: ArrayView2<T>,
        method: impl Fn(Operator<T>, Operator<T>, &Array1<T>) -> Outcome<T>,
    ) -> Result<Solution<T>, HMatrixError> {
        assert_eq!(preconditioner.size(), self.size(), "the preconditioner and the matrix differ in size");
        check_vectors(self.size(), b)?;
        let multiply = |x: &Array1<T>, y: &mut Array1<T>| {
            self.multiply(rt, x.view().insert_axis(Axis(1))).map(|product| y.assign(&product.column(0)))
        };
        let precondition = |r: &Array1<T>, z: &mut Array1<T>| {
            preconditioner
                .apply_inverse(rt, r.view().insert_axis(Axis(1)))
                .map(|solution| z.assign(&solution.column(0)))
        };
        let (mut x, mut most) = (Array2::zeros(b.dim()), 0);
        for (b, mut x) in b.columns().into_iter().zip(x.columns_mut()) {
            let (solution, progress) = method(&multiply, &precondition, &b.to_owned())?;
            let Progress { iterations, residual, ending: cause } = progress;
            if !progress.has_converged() {
                return Err(HMatrixError::NotConverged { iterations, residual, cause });
            }
            x.assign(&solution);
            most = most.max(iterations);
        }
        Solution::new(rt, &self.problem, x, b, most)
    }
}
