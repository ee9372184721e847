//! An expression with its operands, and the ways to run it.

use std::collections::BTreeSet;

use froth_core::internal::Axes;
use froth_core::mode::{Grants, Read, ReadWrite};
use froth_core::{In, InOut, Part, Runtime, Scope};
use froth_partition::{Matrix, Placement, Tensor, TensorPart};
use ndarray::{Dimension, IxDyn};

use super::expression::{Extents, Indices};
use super::schedule::with_borders;
use super::task::{Array, Indexed, Term};
use super::{ContractError, Expression, Role, Schedule, mapping, sparse};
use crate::Scalar;
use crate::sparse::SparseMatrix;

/// A tensor, a matrix, a part of either, or a sparse matrix. `into` makes one.
pub struct Operand<'a, T>(pub(super) Storage<'a, T>);

pub(super) enum Storage<'a, T> {
    Dense(In<Array<T>>),
    Sparse(&'a SparseMatrix<T>),
}

impl<T: Scalar, D, M: Grants<Read>> From<Part<Tensor<T, D>, M>> for Operand<'_, T> {
    fn from(part: Part<Tensor<T, D>, M>) -> Self {
        Self(Storage::Dense(part.input().cast()))
    }
}

impl<T: Scalar, M: Grants<Read>> From<Part<Matrix<T>, M>> for Operand<'_, T> {
    fn from(part: Part<Matrix<T>, M>) -> Self {
        Self(Storage::Dense(part.input().cast()))
    }
}

impl<T: Scalar, D: Dimension + 'static> From<&Tensor<T, D>> for Operand<'_, T> {
    fn from(tensor: &Tensor<T, D>) -> Self {
        tensor.part().into()
    }
}

impl<T: Scalar> From<&Matrix<T>> for Operand<'_, T> {
    fn from(matrix: &Matrix<T>) -> Self {
        matrix.part().into()
    }
}

impl<'a, T> From<&'a SparseMatrix<T>> for Operand<'a, T> {
    fn from(matrix: &'a SparseMatrix<T>) -> Self {
        Self(Storage::Sparse(matrix))
    }
}

/// Submits the contraction of `operands` by an [`Expression`], and returns its result at once.
pub fn contract<'a, T: Scalar>(
    rt: &Runtime,
    expression: &str,
    operands: impl IntoIterator<Item = Operand<'a, T>>,
) -> Result<Tensor<T, IxDyn>, ContractError> {
    Contraction::new(expression, operands)?.run(rt)
}

/// A contraction whose shapes have been checked, to be given options and then run.
#[must_use = "a contraction does nothing until it is run"]
pub struct Contraction<'a, T> {
    pub(super) expression: Expression,
    pub(super) operands: Vec<Operand<'a, T>>,
    extents: Extents,
    schedule: Option<Schedule>,
    placement: Option<Placement>,
}

impl<'a, T: Scalar> Contraction<'a, T> {
    /// Checks the operands against an [`Expression`].
    pub fn new(expression: &str, operands: impl IntoIterator<Item = Operand<'a, T>>) -> Result<Self, ContractError> {
        let (expression, operands) = (expression.parse::<Expression>()?, Vec::from_iter(operands));
        let shape = |operand: &Operand<T>| match operand.0 {
            Storage::Dense(part) => part.shape(),
            Storage::Sparse(matrix) => vec![matrix.dim().0, matrix.dim().1],
        };
        let extents = expression.extents(&Vec::from_iter(operands.iter().map(shape)))?;
        Ok(Self { expression, operands, extents, schedule: None, placement: None })
    }

    /// Sets how it is mapped to the ranks. Without one, the array stays put with which the busiest rank ends soonest.
    pub fn schedule(self, schedule: Schedule) -> Self {
        Self { schedule: Some(schedule), ..self }
    }

    /// Sets the placement of the result that [`run`](Self::run) makes. The default is the schedule's, or else has the
    /// operands' blocks, in a box for each rank.
    pub fn placement(self, placement: Placement) -> Self {
        Self { placement: Some(placement), ..self }
    }

    fn shape_of(&self, indices: &[char]) -> Vec<usize> {
        indices.iter().map(|index| self.extents[index]).collect()
    }

    /// Submits it, and returns its result at once.
    pub fn run(self, rt: &Runtime) -> Result<Tensor<T, IxDyn>, ContractError> {
        self.check_schedule(rt)?;
        let (indices, shape) = (&self.expression.result, self.shape_of(&self.expression.result));
        let scheduled = self.schedule.as_ref().filter(|schedule| schedule.stationary.is_none());
        let placement =
            self.placement.clone().or(scheduled.map(|it| it.placement(&String::from_iter(indices), &shape)));
        let result = self.zeros(rt, indices, placement.unwrap_or_else(|| self.blocks_of_operands(indices)))?;
        self.add_to(rt, result.part()).map(|()| result)
    }

    /// Submits the adding of its result to a part.
    ///
    /// # Panics
    /// If that overlaps an operand.
    #[track_caller]
    pub fn add_to<D>(self, rt: &Runtime, result: InOut<Tensor<T, D>>) -> Result<(), ContractError> {
        self.check_schedule(rt)?;
        let result = self.indexed_result(result)?;
        let Some(mut operands) = self.dense_operands() else { return sparse::add_product(rt, &self, result) };
        let mut products = Vec::new();
        while operands.len() > 2 {
            let indices = Vec::from_iter(operands.iter().map(|operand| operand.window.indices.to_vec()));
            let ([first, second], indices) = self.expression.next_pair(&indices, &self.extents)?;
            products.push(self.zeros(rt, &indices, self.blocks_of_operands(&indices))?);
            let product = Indexed::new(products[products.len() - 1].part(), indices);
            let (right, left) = (Some(operands.remove(second)), operands.remove(first));
            operands.push(product.input());
            mapping::submit_unscheduled(rt, Term { left, right, result: product });
        }
        let term = Term { left: operands.remove(0), right: operands.pop(), result };
        match &self.schedule {
            Some(schedule) => mapping::submit(rt, term, schedule)?,
            None => mapping::submit_unscheduled(rt, term),
        }
        Ok(())
    }

    /// As [`add_to`](Self::add_to), as one bubble in any scope, such as a split body or a recorded loop. It takes one or two
    /// dense operands and no schedule, and runs where the result lies.
    #[track_caller]
    pub fn submit<D>(self, s: &Scope, result: InOut<Tensor<T, D>>) -> Result<(), ContractError> {
        let operands = self.dense_operands().filter(|operands| operands.len() <= 2 && self.schedule.is_none());
        let mut operands = operands
            .ok_or_else(|| self.expression.error("a bubble takes one or two dense operands, and no schedule".into()))?;
        Term { left: operands.remove(0), right: operands.pop(), result: self.indexed_result(result)? }.submit(s);
        Ok(())
    }

    /// For a sampled product such as `ij,ik,jk->ij`, whose first operand is sparse: computes the result only where that has
    /// entries, and waits for it.
    pub fn sample(self, rt: &Runtime) -> Result<SparseMatrix<T>, ContractError> {
        self.check_schedule(rt)?;
        sparse::sample(rt, &self)
    }

    fn check_schedule(&self, rt: &Runtime) -> Result<(), ContractError> {
        let Some(schedule) = &self.schedule else { return Ok(()) };
        let count = self.dense_operands().map_or(0, |operands| operands.len());
        if !(1..=2).contains(&count) || count == 1 && schedule.stationary == Some(Role::Right) {
            return Err(ContractError::Schedule(
                "it is for one or two dense operands, and can keep only one that is there".into(),
            ));
        }
        schedule.check(&Vec::from_iter(self.extents.keys().copied()), rt.ranks())
    }

    #[track_caller]
    fn indexed_result<D>(&self, part: InOut<Tensor<T, D>>) -> Result<Indexed<T, ReadWrite>, ContractError> {
        // A schedule's tasks would each pass the runtime's own check, and read what others have written.
        let overlaps = |operand: &Operand<T>| matches!(operand.0, Storage::Dense(own) if own.overlaps(&part));
        if let Some(at) = self.operands.iter().position(overlaps) {
            panic!("the result of `{}` overlaps operand {}", self.expression, at + 1);
        }
        let (indices, shape) = (&self.expression.result, part.shape());
        let cause = match indices.iter().zip(&shape).find(|&(index, extent)| self.extents[index] != *extent) {
            _ if shape.len() != indices.len() => {
                format!("the result has the shape {shape:?}, and {} indices", indices.len())
            }
            Some((index, extent)) => {
                format!("the index `{index}` has the extent {}, and {extent} in the result", self.extents[index])
            }
            None => return Ok(Indexed::new(part.cast(), indices.clone())),
        };
        Err(self.expression.error(cause))
    }

    pub(super) fn indexed(&self, operand: usize) -> Option<Indexed<T, Read>> {
        let Storage::Dense(part) = self.operands[operand].0 else { return None };
        Some(Indexed::new(part, self.expression.operands[operand].clone()))
    }

    /// `None` if one is sparse.
    fn dense_operands(&self) -> Option<Vec<Indexed<T, Read>>> {
        (0..self.operands.len()).map(|operand| self.indexed(operand)).collect()
    }

    pub(super) fn zeros(
        &self,
        rt: &Runtime,
        indices: &Indices,
        placement: Placement,
    ) -> Result<Array<T>, ContractError> {
        let shape = self.shape_of(indices);
        let unsuited =
            |cause| self.expression.error(format!("`{}` cannot be made: {cause}", String::from_iter(indices)));
        placement.check(&shape).map_err(unsuited)?;
        Ok(Array::zeros(rt, shape, placement))
    }

    /// Each axis is cut as in the operand that has most blocks along its index.
    fn blocks_of_operands(&self, indices: &Indices) -> Placement {
        let borders = |&index: &char| {
            let of_operand = |at: usize| match self.operands[at].0 {
                Storage::Sparse(matrix) if self.expression.operands[at][0] == index => matrix.row_borders().to_vec(),
                _ => self.indexed(at).map_or(Vec::new(), |operand| operand.borders(index)),
            };
            let most = (0..self.operands.len()).map(of_operand).max_by_key(Vec::len).unwrap_or_default();
            Vec::from_iter(BTreeSet::from_iter(most.into_iter().chain([0, self.extents[&index]])))
        };
        let cut = indices[Axes::cut(indices.len())].iter();
        with_borders(Placement::boxes([usize::MAX; 3]), &Vec::from_iter(cut.map(borders)))
    }
}
