//! The factors of a sparse matrix, and what they tell of it.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use froth_core::{Error, In, InOut, IntoArgs, Kind, Out, Result, Runtime};
use froth_partition::{Matrix, Tiles};
use ndarray::{Array2, ArrayView2, Axis, ShapeBuilder, s};

use super::assembly::Entries;
use super::factor::{Problem, least_pivot};
use super::lists::inverse;
use super::scaling::{Scaling, scaled};
use super::small::BadPivot;
use super::storage::{Parts, Storage, stored_len};
use super::whole::{Whole, size};
use super::{Analysis, AnalysisOptions, Method, refine, substitute};
use crate::dense::one_norm_times;
use crate::sparse::{Convergence, Solution, SparseError, SparseMatrix};
use crate::{NotPositiveDefinite, Op, Scalar, Singular};

/// The factors of a sparse matrix, spread over the ranks. Each rank also keeps the matrix, to refine solutions.
pub struct Factors<T: Scalar = f64> {
    pub(super) analysis: Analysis,
    pub(super) storage: Storage<T>,
    pub(super) matrix: Whole<T>,
    pub(super) scaling: Scaling,
    pivots: OnceCell<PivotSummary>,
}

#[derive(Clone, Copy, Default)]
struct PivotSummary {
    log_product: f64,
    perturbed: usize,
}

impl<T: Scalar> SparseMatrix<T> {
    /// Analyses and factors a square matrix: by Cholesky if it proves positive definite, and otherwise by LU.
    ///
    /// # Panics
    /// If the matrix is not square.
    #[track_caller]
    pub fn factor(&self, rt: &Runtime) -> Result<Factors<T>, SparseError> {
        let analysis = Analysis::new(rt, self, AnalysisOptions::new())?;
        if self.has_positive_diagonal() {
            match analysis.factor(rt, self, Method::Cholesky) {
                Err(SparseError::NotPositiveDefinite(_) | SparseError::Unsuited(_)) => {}
                outcome => return outcome,
            }
        }
        analysis.factor(rt, self, Method::Lu)
    }
}

impl<T: Scalar> Factors<T> {
    pub(super) fn blank(rt: &Runtime, analysis: &Analysis, method: Method, matrix: Whole<T>, scaling: Scaling) -> Self {
        let storage = Storage::new(rt, &analysis.tree, method, analysis.block);
        Self { analysis: analysis.clone(), storage, matrix, scaling, pivots: OnceCell::new() }
    }

    pub(super) fn compute(
        rt: &Runtime,
        analysis: &Analysis,
        method: Method,
        matrix: Whole<T>,
        scaling: Scaling,
    ) -> Result<Self, SparseError> {
        let entries = Entries::new(&analysis.tree, method, &matrix, &scaling)?;
        // An earlier failure of the program is not to be taken for a pivot of this matrix.
        rt.wait()?;
        let factors = Self::blank(rt, analysis, method, matrix, scaling);
        Problem { parts: factors.storage.parts.clone(), entries }.submit(rt);
        rt.wait().map_err(|error| factors.explain(rt, error))?;
        Ok(factors)
    }

    /// Tells of a bad pivot in the rows and the units of the matrix.
    fn explain(&self, rt: &Runtime, error: Error) -> SparseError {
        let parts = &self.storage.parts;
        let in_large_front = error.downcast::<NotPositiveDefinite>().map(|it| (it.row, it.pivot));
        let in_large_front = in_large_front.or(error.downcast::<Singular>().map(|it| (it.column, it.pivot)));
        // The error is the earliest, and so that of the first large front whose last pivot is poisoned.
        let locate = |(row, value)| {
            let is_spoilt = |&node: &usize| {
                let last = parts.diagonal(node).nrows() - 1;
                rt.fetch(parts.diagonal(node).submatrix(last.., last..))
                    .is_err_and(|it| it.to_string() == error.to_string())
            };
            let node = (0..parts.tree.nodes.len()).filter(|&node| parts.tree.nodes[node].is_large).find(is_spoilt)?;
            Some(BadPivot { position: parts.tree.positions(node).start + row, value })
        };
        let Some(BadPivot { position, value }) = error.downcast().or_else(|| in_large_front.and_then(locate)) else {
            return error.into();
        };
        let column = inverse(&parts.tree.column_positions)[position] as usize;
        match parts.method {
            Method::Cholesky => SparseError::NotPositiveDefinite(NotPositiveDefinite::new(
                column,
                value / self.scaling.columns[column].powi(2),
            )),
            Method::Lu => SparseError::Singular(Singular::new(column, value)),
        }
    }

    /// How the matrix was factored.
    pub fn method(&self) -> Method {
        self.storage.parts.method
    }

    /// The longest side that a block of a large front may have.
    #[doc(hidden)]
    pub fn block(&self) -> usize {
        self.storage.side
    }

    /// The analysis, which serves other matrices of the same pattern.
    pub fn analysis(&self) -> &Analysis {
        &self.analysis
    }

    /// Solves `A x = b` for each column of `b`, which is the same on every rank, and so is the result.
    ///
    /// It refines until the componentwise backward error is down to rounding, and counts those steps as `iterations`. If the
    /// error stays above `ε^⅔`, it fails with [`SparseError::Inaccurate`].
    ///
    /// # Panics
    /// If `b` has not as many rows as `A`.
    #[track_caller]
    pub fn solve(&self, rt: &Runtime, b: ArrayView2<T>) -> Result<Solution<T>, SparseError> {
        let mut x = Array2::zeros(b.dim().f());
        let figures = self.solve_columns(
            rt,
            b.dim(),
            |columns| Ok(b.slice(s![.., columns]).to_owned()),
            |columns, solved| {
                x.slice_mut(s![.., columns]).assign(&solved);
                Ok(())
            },
        )?;
        Ok(Solution::new(x, figures))
    }

    /// As [`solve`](Self::solve), for right-hand sides in any placement. Each column of `b` becomes its solution.
    #[track_caller]
    pub fn solve_in_place(&self, rt: &Runtime, b: impl IntoArgs<InOut<Matrix<T>>>) -> Result<Convergence, SparseError> {
        let b = b.into_args();
        self.solve_columns(
            rt,
            b.dim(),
            |columns| rt.fetch(b.submatrix(.., columns)),
            |columns, solved| {
                let part = b.submatrix(.., columns).output();
                let (top, left) = (part.rows().start, part.cols().start);
                rt.visit_local(part, |mut piece| {
                    let (rows, cols) = (piece.rows, piece.cols);
                    piece.view.assign(
                        &solved.slice(s![rows.start - top..rows.end - top, cols.start - left..cols.end - left]),
                    );
                })
            },
        )
    }

    /// Takes a few columns at a time, which bounds the memory that each rank needs for whole ones.
    #[track_caller]
    fn solve_columns(
        &self,
        rt: &Runtime,
        (rows, columns): (usize, usize),
        take: impl Fn(Range<usize>) -> Result<Array2<T>>,
        mut give: impl FnMut(Range<usize>, Array2<T>) -> Result<()>,
    ) -> Result<Convergence, SparseError> {
        const MOST_AT_ONCE: usize = 64;
        assert!(rows == self.matrix.order(), "the right-hand side has {rows} rows, not {}", self.matrix.order());
        let mut worst = Convergence::default();
        for columns in (0..columns).step_by(MOST_AT_ONCE).map(|first| first..columns.min(first + MOST_AT_ONCE)) {
            let b = take(columns.clone())?;
            if let Some(((i, j), _)) = b.indexed_iter().find(|(_, value)| !value.is_finite()) {
                let (i, j) = (i + 1, columns.start + j + 1);
                let place = format!("row {i} and column {j} (counted from 1)");
                return Err(SparseError::Entries(format!("the right-hand side is not finite in {place}")));
            }
            let refined = refine::solve(rt, self, Op::None, b.view())?;
            if !refined.is_accurate {
                let (error, perturbed) = (refined.figures.componentwise_error, self.perturbed_pivots(rt)?);
                return Err(SparseError::Inaccurate { error, perturbed });
            }
            worst = worst.worse(refined.figures);
            give(columns, refined.x)?;
        }
        Ok(worst)
    }

    /// `op(A)⁻¹ b` by the factors alone, where `op` is `None` or `Adjoint`.
    pub(super) fn substitute(&self, rt: &Runtime, op: Op, b: ArrayView2<T>) -> Result<Array2<T>> {
        let (parts, Scaling { rows, columns }) = (&self.storage.parts, &self.scaling);
        let [of_rows, of_columns] = [(&parts.tree.row_positions, rows), (&parts.tree.column_positions, columns)];
        let [given, sought] = if op == Op::None { [of_rows, of_columns] } else { [of_columns, of_rows] };
        let indices = inverse(given.0);
        let x = Matrix::from_blocks(rt, b.dim(), parts.by_position.clone(), |positions, _, mut block| {
            for (mut to, from) in block.columns_mut().into_iter().zip(b.columns()) {
                let indices = indices[positions.clone()].iter().map(|&index| index as usize);
                to.iter_mut().zip(indices).for_each(|(to, index)| *to = scaled(from[index], given.1[index]));
            }
        });
        substitute::solve(rt, parts, op, x.part());
        let x = x.into_array()?;
        Ok(Array2::from_shape_fn(b.dim().f(), |(i, j)| scaled(x[[sought.0[i] as usize, j]], sought.1[i])))
    }

    /// The logarithm of the absolute value of the determinant. Perturbed pivots make it that of a matrix nearby.
    pub fn log_abs_det(&self, rt: &Runtime) -> Result<f64> {
        let triangles = if self.method() == Method::Cholesky { 2.0 } else { 1.0 };
        Ok(triangles * self.pivot_summary(rt)?.log_product - self.scaling.log_det())
    }

    /// How many pivots of LU were too small, and were raised to `√ε` of the scaled matrix.
    pub fn perturbed_pivots(&self, rt: &Runtime) -> Result<usize> {
        Ok(if self.method() == Method::Lu { self.pivot_summary(rt)?.perturbed } else { 0 })
    }

    fn pivot_summary(&self, rt: &Runtime) -> Result<PivotSummary> {
        if let Some(summary) = self.pivots.get() {
            return Ok(*summary);
        }
        let (sizes, mut summary) = (pivot_sizes(rt, &self.storage.parts)?, PivotSummary::default());
        for front in &self.analysis.tree.fronts {
            summary.log_product += sizes[front.positions()].iter().map(|size| size.ln()).sum::<f64>();
            summary.perturbed += sizes[front.positions()].iter().filter(|&&it| it == least_pivot::<T>(front)).count();
        }
        Ok(*self.pivots.get_or_init(|| summary))
    }

    /// Estimates the condition number of `A` in the 1-norm from below. It is infinite if `A` is too near singular to tell.
    pub fn condition(&self, rt: &Runtime) -> Result<f64> {
        let ones = vec![1.0; self.matrix.order()];
        self.condition_with(rt, &ones, &ones)
    }

    /// The same for the scaled matrix that was factored. Units do not inflate it, so it tells whether to doubt a solution.
    pub fn scaled_condition(&self, rt: &Runtime) -> Result<f64> {
        self.condition_with(rt, &self.scaling.rows, &self.scaling.columns)
    }

    fn condition_with(&self, rt: &Runtime, rows: &[f64], columns: &[f64]) -> Result<f64> {
        let mut sums = vec![0.0; columns.len()];
        self.matrix.entries().for_each(|(i, j, value)| sums[j] += rows[i] * size(value) * columns[j]);
        let divided = |mut x: Array2<T>, factors: &[f64]| {
            for mut column in x.columns_mut() {
                column.iter_mut().zip(factors).for_each(|(x, factor)| *x = scaled(*x, factor.recip()));
            }
            x
        };
        // Perturbed factors are those of a matrix that may be far better conditioned.
        let is_perturbed = self.perturbed_pivots(rt)? > 0;
        one_norm_times(columns.len(), sums.into_iter().fold(0.0, f64::max), |op, probe| {
            let [before, after] = if op == Op::None { [rows, columns] } else { [columns, rows] };
            let b = divided(probe, before);
            if !is_perturbed {
                return Ok(divided(self.substitute(rt, op, b.view())?, after));
            }
            let refined = refine::solve(rt, self, op, b.view())?;
            Ok(if refined.is_accurate { divided(refined.x, after) } else { b.mapv(|_| T::from_f64(f64::INFINITY)) })
        })
    }
}

/// The absolute values of the pivots, by position.
fn pivot_sizes<T: Scalar>(rt: &Runtime, parts: &Arc<Parts<T>>) -> Result<Vec<f64>> {
    let sizes = Matrix::<f64>::zeros(rt, (parts.tree.order(), 1), parts.by_position.clone());
    for (at, node) in parts.tree.nodes.iter().enumerate() {
        let own = sizes.part().slice(parts.tree.positions(at)).output();
        if node.is_large {
            for &square in parts.diagonal(at).blocks().diag() {
                rt.task(diagonal_kind(), (square, own.slice(square.rows()))).on(square).submit();
            }
            continue;
        }
        rt.spawn((own, parts.group(at).input(), parts.clone(), at), |_, (sizes, group, parts, node)| {
            let (mut sizes, mut stored) = (sizes.remove_axis(Axis(1)).into_iter(), &group[0].0[..]);
            for front in parts.tree.fronts_of(node) {
                let factors = stored.split_off(..stored_len(front, parts.method)).expect("the group is factored");
                let pivots = factors.iter().step_by(front.pivots + 1).take(front.pivots);
                pivots.zip(&mut sizes).for_each(|(&pivot, to)| *to = size(pivot));
            }
            Ok(())
        });
    }
    Ok(sizes.into_array()?.into_iter().collect())
}

type DiagonalSizes<T> = Kind<(In<Matrix<T>>, Out<Matrix<f64>>)>;
fn diagonal_kind<T: Scalar>() -> &'static DiagonalSizes<T> {
    &const {
        DiagonalSizes::<T>::new("pivot sizes").cost(|(_, sizes)| sizes.len() as f64).cpu(|_, (square, sizes)| {
            sizes.into_iter().zip(square.diag()).for_each(|(to, &pivot)| *to = size(pivot));
            Ok(())
        })
    }
}
