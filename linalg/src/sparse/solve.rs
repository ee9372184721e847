//! Jacobi-preconditioned conjugate gradients.

use froth_core::{Result, Runtime};
use froth_partition::{Matrix, Max, Object};
use ndarray::{Array2, ArrayView1, ArrayView2, Axis, ShapeBuilder, Zip, s};

use super::{SparseError, SparseMatrix, Vectors};
use crate::krylov::{self, Ending, Progress, Space, Stop};
use crate::{Real, Scalar};

/// The solution of a sparse system. With several right-hand sides, each figure is that of the worst.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Solution<T> {
    /// One column for each of `b`.
    pub x: Array2<T>,
    /// The steps taken.
    pub iterations: usize,
    /// `‖b - A x‖₂ / ‖b‖₂`, computed afresh from `x`.
    pub residual: f64,
    /// `‖b - A x‖∞ / (‖A‖∞ ‖x‖∞ + ‖b‖∞)`
    pub backward_error: f64,
}

impl<T: Scalar> SparseMatrix<T> {
    /// Solves `A x = b` for a symmetric or Hermitian positive definite matrix, by conjugate gradients from `x = 0` with
    /// the diagonal as preconditioner. `b` and the result are the same on every rank.
    ///
    /// To keep vectors spread over the ranks, or to use another preconditioner, call [`krylov::cg`] on [`Vectors`].
    #[track_caller]
    pub fn cg(&self, rt: &Runtime, b: ArrayView2<T>, stop: Stop) -> Result<Solution<T>, SparseError> {
        let (shape, given) = (self.dim(), b.dim());
        assert!(shape == (given.0, given.0), "a matrix of shape {shape:?} cannot be solved for one of {given:?}");
        if let Some(row) = self.bad_diagonal() {
            return Err(SparseError::Diagonal { row });
        }
        let mut solution = Solution { x: Array2::zeros(given.f()), iterations: 0, residual: 0.0, backward_error: 0.0 };
        for (column, b) in b.columns().into_iter().enumerate() {
            self.solve_column(rt, b, stop, column, &mut solution)?;
        }
        Ok(solution)
    }

    fn solve_column(
        &self,
        rt: &Runtime,
        b: ArrayView1<T>,
        stop: Stop,
        column: usize,
        solution: &mut Solution<T>,
    ) -> Result<(), SparseError> {
        // A power of two changes no digit, and keeps inner products from overflowing or vanishing.
        let b_largest = b.iter().map(|value| value.abs().to_f64()).fold(0.0, f64::max);
        let unit = T::Real::from_f64(b_largest.max(T::Real::MIN_POSITIVE.to_f64()).log2().floor().min(1023.0).exp2());
        let b = Matrix::from_blocks(rt, (b.len(), 1), self.placement(), |rows, _, block| {
            Zip::from(block.remove_axis(Axis(1))).and(b.slice(s![rows])).for_each(|to, &b| *to = divided(b, unit));
        });

        let space = Vectors::new(rt, b.dim().0, self.placement());
        let multiply = |x: &Matrix<T>, y: &mut Matrix<T>| {
            self.multiply(rt, x, &*y);
            Ok(())
        };
        let jacobi = |r: &Matrix<T>, z: &mut Matrix<T>| {
            rt.for_each((r.part().input(), self.diagonal(), z.part().output()), |_, (r, d, z)| {
                Zip::from(z).and(r).and(d).for_each(|z, &r, d| *z = divided(r, d.re()));
                Ok(())
            });
            Ok(())
        };
        let (x, progress) = krylov::cg(&space, multiply, jacobi, &b, stop)?;
        let failure = |progress| SparseError::NotConverged { progress, is_hermitian: self.is_hermitian() };
        if !progress.has_converged() {
            return Err(failure(progress));
        }

        let mut r = space.zeros();
        self.multiply(rt, &x, &r);
        space.combine(T::one(), &b, -T::one(), &mut r);
        if b_largest > 0.0 {
            let size = self.infinity_norm() * largest(rt, &x)? + b_largest / unit.to_f64();
            solution.backward_error = solution.backward_error.max(largest(rt, &r)? / size);
            solution.residual = solution.residual.max(space.norm(&r)? / space.norm(&b)?);
        }
        solution.iterations = solution.iterations.max(progress.iterations);
        let x = x.into_array()?.mapv_into(|x| x.scale(unit));
        if !x.iter().all(|x| x.is_finite()) {
            return Err(failure(Progress { ending: Ending::Breakdown, ..progress }));
        }
        solution.x.column_mut(column).assign(&x.column(0));
        Ok(())
    }
}

fn divided<T: Scalar>(value: T, divisor: T::Real) -> T {
    T::from_parts(value.re() / divisor, value.im() / divisor)
}

/// The greatest absolute value.
fn largest<T: Scalar>(rt: &Runtime, x: &Matrix<T>) -> Result<f64> {
    let total = Object::new(rt, 0.0);
    rt.for_each((x.part().input(), total.part().reduce(Max)), |_, (x, largest)| {
        *largest = x.fold(0.0, |largest: f64, x| largest.max(x.abs().to_f64()));
        Ok(())
    });
    total.into_inner()
}
