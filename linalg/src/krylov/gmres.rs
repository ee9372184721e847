//! Restarted GMRES, preconditioned on the right so that its residual is that of the system itself.

use froth_kernels::{Real, Scalar};

use super::{Ending, Progress, Space, Stop};

/// Solves `A x = b` from `x = 0`, for any regular `A` and preconditioner `M`.
///
/// `operator(x, y)` overwrites `y` with `A x`, and `preconditioner(r, z)` overwrites `z` with `M⁻¹ r`. Only their errors
/// and those of the space are an `Err`: the [`Progress`] says whether `x` is a solution.
pub fn gmres<S: Space>(
    space: &S,
    mut operator: impl FnMut(&S::Vector, &mut S::Vector) -> Result<(), S::Error>,
    mut preconditioner: impl FnMut(&S::Vector, &mut S::Vector) -> Result<(), S::Error>,
    b: &S::Vector,
    stop: Stop,
) -> Result<(S::Vector, Progress), S::Error> {
    let number = S::Scalar::from_f64;
    let [mut x, mut w, mut z] = [(); 3].map(|()| space.zeros());
    let b_norm = space.norm(b)?;
    let mut iterations = 0;
    loop {
        // Here w is A x.
        space.combine(number(1.0), b, number(-1.0), &mut w);
        let mut w_norm = space.norm(&w)?;
        let mut residual = if w_norm == 0.0 { 0.0 } else { w_norm / b_norm };
        let (mut basis, mut projected) = (Vec::new(), LeastSquares::new(w_norm));
        let mut ending = stop.ending(iterations, residual);
        while ending.is_none() && basis.len() < stop.restart {
            let mut next = space.zeros();
            space.combine(number(w_norm.recip()), &w, number(0.0), &mut next);
            preconditioner(&next, &mut z)?;
            operator(&z, &mut w)?;
            basis.push(next);
            let mut column = Vec::with_capacity(basis.len());
            for vector in &basis {
                let weight = space.dot(vector, &w)?;
                space.combine(-weight, vector, number(1.0), &mut w);
                column.push(weight);
            }
            w_norm = space.norm(&w)?;
            let Some(remainder) = projected.push(column, w_norm) else {
                ending = Some(Progress { iterations, residual, ending: Ending::Breakdown });
                break;
            };
            (iterations, residual) = (iterations + 1, remainder / b_norm);
            ending = stop.ending(iterations, residual);
        }
        let weights = projected.solve();
        if !weights.is_empty() {
            w = space.zeros();
            basis.iter().zip(weights).for_each(|(vector, weight)| space.combine(weight, vector, number(1.0), &mut w));
            preconditioner(&w, &mut z)?;
            space.combine(number(1.0), &z, number(1.0), &mut x);
        }
        if let Some(progress) = ending {
            return Ok((x, progress));
        }
        operator(&x, &mut w)?;
    }
}

/// The least-squares problem `H y ≈ β e₁` for a Hessenberg `H`, kept triangular by Givens rotations.
struct LeastSquares<T> {
    columns: Vec<Vec<T>>,
    rotations: Vec<(T, T)>,
    right_side: Vec<T>,
}

impl<T: Scalar> LeastSquares<T> {
    fn new(beta: f64) -> Self {
        LeastSquares { columns: Vec::new(), rotations: Vec::new(), right_side: vec![T::from_f64(beta)] }
    }

    /// Adds a column, given with its entry below the diagonal. Returns the residual, unless the column adds nothing.
    fn push(&mut self, mut column: Vec<T>, below: f64) -> Option<f64> {
        let rotate = |(c, s): (T, T), x: T, y: T| (c.conj() * x + s * y, c * y - s * x);
        let length = column.iter().fold(below, |length, entry| length.hypot(entry.abs().to_f64()));
        for (row, &rotation) in self.rotations.iter().enumerate() {
            (column[row], column[row + 1]) = rotate(rotation, column[row], column[row + 1]);
        }
        let last = self.columns.len();
        let diagonal = column[last].abs().to_f64().hypot(below);
        if !diagonal.is_finite() || diagonal <= 4.0 * T::EPSILON * length {
            return None;
        }
        let rotation = (column[last] * T::from_f64(diagonal.recip()), T::from_f64(below / diagonal));
        let (kept, remainder) = rotate(rotation, self.right_side[last], T::zero());
        (column[last], self.right_side[last]) = (T::from_f64(diagonal), kept);
        self.right_side.push(remainder);
        self.rotations.push(rotation);
        self.columns.push(column);
        Some(remainder.abs().to_f64())
    }

    fn solve(self) -> Vec<T> {
        let mut y = self.right_side;
        y.pop();
        for (j, column) in self.columns.iter().enumerate().rev() {
            y[j] = y[j].divide(column[j]);
            (0..j).for_each(|i| y[i] = y[i] - column[i] * y[j]);
        }
        y
    }
}
