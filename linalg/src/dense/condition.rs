//! Estimates a condition number from a few solves, by the method of Hager and Higham.

use froth_core::{InOut, Result, Runtime};
use froth_partition::Matrix;
use ndarray::Array2;

use super::layout::along_diagonal;
use super::reduce::size;
use crate::{Op, Real, Scalar};

const MOST_ROUNDS: usize = 5;

/// A lower bound on `norm` times the 1-norm of `A⁻¹`, nearly always within a factor of 3, or infinity on overflow.
///
/// `solve(op, x)` submits `x = op(A)⁻¹ x`, where `A` has as many columns as `factors`.
pub(super) fn estimate<T: Scalar>(
    rt: &Runtime,
    factors: &Matrix<T>,
    norm: f64,
    solve: impl Fn(Op, InOut<Matrix<T>>),
) -> Result<f64> {
    let (n, placement) = (factors.dim().1, along_diagonal(factors));
    if n == 0 {
        return Ok(1.0);
    }
    // Probes of the size of the norm's root keep both them and their images in range, however large or small A is.
    let scale = norm.sqrt();
    let image = |op, probe: Array2<T>| {
        let x = Matrix::placed(rt, probe * T::from_f64(scale), placement.clone());
        solve(op, x.part());
        x.into_array()
    };
    let gain = |y: &Array2<T>| {
        let sum = scale * y.iter().map(|&entry| size(entry)).sum::<f64>();
        if sum.is_nan() { f64::INFINITY } else { sum }
    };
    let vector = |entry: &dyn Fn(usize) -> f64| Array2::from_shape_fn((n, 1), |(i, _)| T::from_f64(entry(i)));

    // The climb from vertex to vertex of the unit ball.
    let mut y = image(Op::None, vector(&|_| 1.0))?;
    let (mut best, mut last) = (gain(&y) / n as f64, None);
    for _ in 1..MOST_ROUNDS {
        let sign =
            |entry: T| if entry.abs().to_f64() > 0.0 { entry.divide(T::from_real(entry.abs())) } else { T::one() };
        let slopes = image(Op::Adjoint, y.mapv(sign))?;
        let steepest = (0..n).fold(0, |most, i| if size(slopes[[i, 0]]) > size(slopes[[most, 0]]) { i } else { most });
        if last.replace(steepest) == Some(steepest) {
            break;
        }
        y = image(Op::None, vector(&|i| f64::from(i == steepest)))?;
        if gain(&y) <= best {
            break;
        }
        best = gain(&y);
    }
    // This probe catches the matrices that are known to mislead the climb.
    let alternating = vector(&|i| (1.0 + i as f64 / n as f64) * if i % 2 == 0 { 1.0 } else { -1.0 });
    Ok(best.max(gain(&image(Op::None, alternating)?) / (1.5 * n as f64)))
}
