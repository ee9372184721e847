//! Solves any dense system: picks the method, and says how far to trust the answer.

use std::fmt;
use std::sync::Arc;

use froth_core::{Error, MAX_BLOCKS, MAX_EXTENT, Result, Runtime};
use froth_partition::{Matrix, Placement};
use ndarray::{Array2, ArrayView2, Axis, s};

use super::fill::{Filler, blocks_of, fill};
use super::reduce::{absolute_sums, euclidean, largest, size};
use super::source::{Source, filler, not_finite};
use super::{cholesky, default_block, gemm, lu, qr};
use crate::{NotPositiveDefinite, Op, Scalar, Singular};

/// A way to factor a matrix.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// Cholesky if the matrix is Hermitian, LU if it is otherwise square, and QR if it is not square.
    ///
    /// Cholesky gives way to LU at a pivot that is not positive. LU gives way to QR in the rare case that its entries
    /// grow enough to spoil the answer.
    #[default]
    Auto,
    /// For Hermitian positive definite matrices.
    Cholesky,
    /// With partial pivoting, for square matrices.
    Lu,
    /// Least squares for a tall matrix, and the solution of least norm for a wide one.
    Qr,
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Method::Auto => "auto",
            Method::Cholesky => "cholesky",
            Method::Lu => "lu",
            Method::Qr => "qr",
        })
    }
}

/// The choices of [`solve`].
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct SolveOptions {
    method: Method,
    block: Option<usize>,
}

impl SolveOptions {
    /// Leaves every choice to [`solve`].
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the method.
    pub fn method(self, method: Method) -> Self {
        Self { method, ..self }
    }

    /// Sets the side of a block. The default is [`default_block`].
    ///
    /// # Panics
    /// If it is 0.
    #[track_caller]
    pub fn block(self, side: usize) -> Self {
        assert!(side > 0, "a block cannot have a side of 0");
        Self { block: Some(side), ..self }
    }

    /// The side of a block for a matrix of this shape, and whether this rank owns a block, by its row and column of
    /// blocks. A [`Source`] needs to hold only those.
    pub fn ownership(
        &self,
        rt: &Runtime,
        dim: (usize, usize),
    ) -> (usize, impl Fn(usize, usize) -> bool + Send + Sync + use<>) {
        let (deal, rank) = (self.deal(rt, dim), rt.rank());
        (deal.block, move |i, j| deal.owner(i, j) == rank)
    }

    fn deal(&self, rt: &Runtime, (m, n): (usize, usize)) -> Deal {
        let block = self.block.unwrap_or_else(|| default_block(rt, m.max(n)));
        let (few, many) = if m.min(n) <= block { (1, rt.ranks()) } else { Placement::squarest_grid(rt.ranks()) };
        Deal { block, grid: if m > n { (many, few) } else { (few, many) } }
    }
}

/// Square blocks, dealt in turn to a grid of ranks.
#[derive(Clone, Copy)]
struct Deal {
    block: usize,
    grid: (usize, usize),
}

impl Deal {
    fn owner(self, i: usize, j: usize) -> usize {
        i % self.grid.0 * self.grid.1 + j % self.grid.1
    }

    /// For the matrix, or for its adjoint with each block where the matrix has it.
    fn placement(self, adjoint: bool) -> Placement {
        let blocks = Placement::block_cyclic(self.block);
        if adjoint { blocks.owners(move |i, j, _| self.owner(j, i)) } else { blocks.grid_rows(self.grid.0) }
    }
}

/// The answer of [`solve`], the same on every rank.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Solution<T> {
    /// A column for each right-hand side.
    pub x: Array2<T>,
    /// The method that gave it, which is never `Auto`.
    pub method: Method,
    /// The pivot at which Cholesky gave way, if it did.
    pub fell_back: Option<NotPositiveDefinite>,
    /// `ln |det A|`, from Cholesky and LU.
    pub log_abs_det: Option<f64>,
    /// An estimate of the condition number in the 1-norm: of `A`, or of `R` for QR.
    pub condition: f64,
    /// The largest `‖b - A x‖ / (‖A‖ ‖x‖ + ‖b‖)` of a column, in the infinity norm. In least squares it is small only
    /// if the equations can be met.
    pub backward_error: f64,
    /// The Frobenius norm of `B - A X`.
    pub residual_norm: f64,
}

impl<T: Scalar> Solution<T> {
    /// Whether the condition number is so large that not even the first digit of `x` is sure.
    pub fn is_numerically_singular(&self) -> bool {
        self.condition * T::EPSILON >= 0.1
    }
}

/// Solves `A X = B`, where `b` is the same on every rank. It waits for all earlier tasks.
///
/// # Errors
/// [`Singular`] for a zero pivot, and [`NotPositiveDefinite`] if Cholesky was asked for; [`Error::downcast`] gives them
/// back. Also if the shapes or the method do not suit, if an entry is not finite, or if the solution overflows.
pub fn solve<T: Scalar>(
    rt: &Runtime,
    a: Arc<dyn Source<T>>,
    b: ArrayView2<T>,
    options: SolveOptions,
) -> Result<Solution<T>> {
    rt.wait()?;
    let (m, n) = a.dim();
    let deal = options.deal(rt, (m, n));
    let first = first_method(&*a, options.method)?;
    check_sizes((m, n), b, deal.block)?;
    let system = System { rt, shape: (m.max(n), m.min(n)), is_wide: m < n, filler: filler(a, m < n), b, deal };

    let (mut result, mut fell_back) = (system.solve(first), None);
    if options.method == Method::Auto {
        fell_back = result.as_ref().err().and_then(Error::downcast::<NotPositiveDefinite>);
        if fell_back.is_some() {
            result = system.solve(Method::Lu);
        }
        let has_grown = match &result {
            Ok(solution) => {
                solution.method == Method::Lu
                    && !(0.0..=10.0 * n as f64 * T::EPSILON).contains(&solution.backward_error)
            }
            Err(error) => m == n && error.downcast::<Singular>().is_some_and(|singular| singular.pivot != 0.0),
        };
        if has_grown {
            result = system.solve(Method::Qr);
        }
    }
    let solution = Solution { fell_back, ..result? };
    if !solution.x.iter().all(|entry| entry.is_finite()) {
        return Err(Error::new(
            "the solution overflows: the matrix is numerically singular, or too small beside the right-hand side",
        ));
    }
    Ok(solution)
}

fn first_method<T>(a: &dyn Source<T>, wanted: Method) -> Result<Method> {
    let (m, n) = a.dim();
    match wanted {
        Method::Auto if m != n => Ok(Method::Qr),
        Method::Auto => Ok(if a.is_hermitian() { Method::Cholesky } else { Method::Lu }),
        Method::Cholesky | Method::Lu if m != n => {
            Err(Error::new(format!("{wanted} needs a square matrix, and this one is {m} x {n}")))
        }
        Method::Cholesky if !a.is_hermitian() => {
            Err(Error::new("cholesky needs a symmetric or Hermitian matrix, and this one is not"))
        }
        _ => Ok(wanted),
    }
}

fn check_sizes<T: Scalar>((m, n): (usize, usize), b: ArrayView2<T>, block: usize) -> Result<()> {
    if b.nrows() != m {
        return Err(Error::new(format!("the right-hand side has {} rows, and the matrix has {m}", b.nrows())));
    }
    let (long, short) = (m.max(n), m.min(n).max(b.ncols()));
    if long.max(short) > MAX_EXTENT {
        return Err(Error::new(format!("a matrix has at most {MAX_EXTENT} rows and columns")));
    }
    if long.div_ceil(block) * short.div_ceil(block) > MAX_BLOCKS {
        return Err(Error::new(format!(
            "blocks of side {block} are more than the limit of {MAX_BLOCKS}: choose larger ones"
        )));
    }
    not_finite("right-hand side", (0, 0), b).map_or(Ok(()), |failure| Err(failure.into()))
}

/// A system whose stored matrix is `A`, or its adjoint if `A` is wide.
struct System<'a, 'b, T> {
    rt: &'a Runtime,
    shape: (usize, usize),
    is_wide: bool,
    filler: Filler<T>,
    b: ArrayView2<'b, T>,
    deal: Deal,
}

impl<T: Scalar> System<'_, '_, T> {
    /// Leaves no error behind in the runtime.
    fn solve(&self, method: Method) -> Result<Solution<T>> {
        let solution = self.attempt(method);
        self.rt.wait().and(solution)
    }

    fn attempt(&self, method: Method) -> Result<Solution<T>> {
        let (rt, lower) = (self.rt, method == Method::Cholesky);
        let a = Matrix::zeros(rt, self.shape, self.deal.placement(self.is_wide));
        fill(rt, &blocks_of(&a, lower), &self.filler);
        let (one_norm, infinity_norm) = self.norms(&a, lower)?;
        let x = self.right_hand_side(self.shape.0);
        let (log_abs_det, condition, a) = match method {
            Method::Cholesky => {
                let factors = cholesky(rt, a);
                factors.solve(rt, &x);
                (Some(factors.log_det(rt)?), factors.condition(rt, one_norm)?, factors.into_factor())
            }
            Method::Lu => {
                let factors = lu(rt, a);
                factors.solve(rt, &x);
                (Some(factors.log_abs_det(rt)?), factors.condition(rt, one_norm)?, factors.into_factors())
            }
            Method::Qr | Method::Auto => {
                let factors = qr(rt, a);
                if self.is_wide {
                    factors.solve_adjoint(rt, &x)
                } else {
                    factors.solve(rt, &x)
                }
                (None, factors.condition(rt)?, factors.into_factors())
            }
        };

        fill(rt, &blocks_of(&a, lower), &self.filler);
        let residual = self.residual(&a, lower, &x)?;
        let x = rt.fetch(x.part().slice(..if self.is_wide { self.shape.0 } else { self.shape.1 }))?;
        let tallest =
            |matrix: ArrayView2<T>| matrix.map_axis(Axis(0), |column| largest(column.iter().map(|&entry| size(entry))));
        let scales = tallest(x.view()) * infinity_norm + tallest(self.b);
        let errors = tallest(residual.view())
            .into_iter()
            .zip(scales)
            .map(|(error, scale)| if error == 0.0 { error } else { error / scale });
        let (backward_error, residual_norm) = (largest(errors), euclidean(residual.iter().map(|&entry| size(entry))));
        Ok(Solution { x, method, fell_back: None, log_abs_det, condition, backward_error, residual_norm })
    }

    /// `B`, with zeros below it up to this many rows.
    fn right_hand_side(&self, rows: usize) -> Matrix<T> {
        let placement = Placement::block_cyclic(self.deal.block);
        Matrix::from_blocks(self.rt, (rows, self.b.ncols()), placement, |rows, cols, mut block| {
            let given = self.b.slice(s![rows.start.min(self.b.nrows())..rows.end.min(self.b.nrows()), cols]);
            froth_kernels::copy(given, block.slice_mut(s![..given.nrows(), ..]));
        })
    }

    /// The 1-norm and the infinity norm of `A`.
    fn norms(&self, a: &Matrix<T>, lower: bool) -> Result<(f64, f64)> {
        let blocks = blocks_of(a, lower).into_iter().map(|block| block.input());
        if !lower {
            let sums = absolute_sums(self.rt, blocks, |_, _| true)?;
            let (columns, rows) = (largest(sums.columns), largest(sums.rows));
            return Ok(if self.is_wide { (rows, columns) } else { (columns, rows) });
        }
        // The blocks on the diagonal are whole, and each one below it also stands for its mirror image.
        let (diagonal, below): (Vec<_>, Vec<_>) = blocks.partition(|block| block.rows() == block.cols());
        let below = absolute_sums(self.rt, below, |_, _| true)?;
        let mut totals = absolute_sums(self.rt, diagonal, |_, _| true)?.rows;
        for sums in [below.rows, below.columns] {
            totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
        }
        let norm = largest(totals);
        Ok((norm, norm))
    }

    /// `B - A X`
    fn residual(&self, a: &Matrix<T>, lower: bool, x: &Matrix<T>) -> Result<Array2<T>> {
        let residual = self.right_hand_side(self.b.nrows());
        let subtract = |op: Op, a: froth_core::InOut<Matrix<T>>| {
            let (rows, cols) = if op == Op::None { (a.rows(), a.cols()) } else { (a.cols(), a.rows()) };
            gemm(self.rt, -T::one(), (op, a), (Op::None, x.part().slice(cols)), T::one(), residual.part().slice(rows));
        };
        if lower {
            for left in (0..self.shape.0).step_by(self.deal.block) {
                let right = self.shape.0.min(left.saturating_add(self.deal.block));
                subtract(Op::None, a.part().submatrix(left.., left..right));
                subtract(Op::Adjoint, a.part().submatrix(right.., left..right));
            }
        } else {
            subtract(if self.is_wide { Op::Adjoint } else { Op::None }, a.part());
        }
        residual.into_array()
    }
}
