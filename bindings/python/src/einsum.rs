//! Contractions of NumPy's arrays. They serve as tensors in place where they can, and otherwise tasks copy them.
//!
//! Each tensor has its axes in the order of its array's memory, so no copy transposes.
#![allow(unsafe_code)]

use crate::arrays::{Lent, Numpy};
use crate::callbacks::raise;
use crate::names::Named;
use crate::runtime::{Object, Runtime};
use froth_bindings::froth::linalg::sparse::SparseMatrix;
use froth_bindings::froth::linalg::tensor::{ContractError, Contraction, Expression, Operand};
use froth_bindings::froth::ndarray::{ArrayViewD, ArrayViewMutD, Axis, IxDyn, Slice};
use froth_bindings::froth::{self, BorrowingScope, Placement, Tensor, TensorPart};
use froth_bindings::{Call, Error, Handle, Result, Scalar, typed};
use numpy::IntoPyArray;
use pyo3::prelude::*;

/// A shorter axis is not worth sharing among ranks.
const LEAST_BLOCK_SIDE: usize = 16;

trait Entry: froth::linalg::Scalar + numpy::Element {}
impl<T: froth::linalg::Scalar + numpy::Element> Entry for T {}

/// An operand.
enum Given<T> {
    Dense(Lent<T>),
    Sparse(Handle),
}

impl<T: Entry> Given<T> {
    fn all(operands: &[Bound<PyAny>]) -> PyResult<Vec<Self>> {
        let given = |operand: &Bound<PyAny>| match operand.cast::<Object>() {
            Ok(matrix) => Ok(Self::Sparse(matrix.get().handle)),
            Err(_) => Lent::of(operand).map(Self::Dense),
        };
        operands.iter().map(given).collect()
    }
}

/// The axes of an array, from the one with the least stride. Those of one entry come first, where tensors are not cut.
fn memory_order<T>(array: ArrayViewD<T>) -> Vec<usize> {
    let mut axes = Vec::from_iter(0..array.ndim());
    axes.sort_by_key(|&axis| (array.shape()[axis] > 1, array.strides()[axis]));
    axes
}

/// Each index is cut alike in all operands, and not at all on one rank.
fn placement(rt: &froth::Runtime, shape: &[usize]) -> Placement {
    let (pieces, cut) = (Placement::squarest_grid(rt.ranks()).1, &shape[shape.len().saturating_sub(3)..]);
    Placement::boxes([0, 1, 2].map(|axis| cut.get(axis).map_or(1, |side| side.div_ceil(pieces)).max(LEAST_BLOCK_SIDE)))
}

/// It is quick where both have their least stride first.
fn copy<T: Entry>(mut from: ArrayViewD<T>, mut to: ArrayViewMutD<T>) {
    for axis in (1..from.ndim()).map(Axis) {
        let mut merged = from.clone();
        if !merged.merge_axes(axis, Axis(0)) || !to.merge_axes(axis, Axis(0)) {
            break;
        }
        from = merged;
    }
    to.reversed_axes().assign(&from.reversed_axes());
}

/// The array itself, with its axes in this order, if it is then column-major and only this rank's cores will use it.
///
/// # Safety
/// Tasks write the tensor only if the array is writable and has no other user.
unsafe fn in_place<T: Entry>(rt: &froth::Runtime, lent: &Lent<T>, order: &[usize]) -> Option<Tensor<T, IxDyn>> {
    let array = lent.view().permuted_axes(order);
    // GPUs would pin its memory, which another operand may share.
    let is_possible = rt.can_adopt() && rt.gpus() == 0 && array.t().is_standard_layout() && !array.is_empty();
    // SAFETY: the layout is checked, the clone keeps the memory alive, and the rest is the caller's promise.
    is_possible
        .then(|| unsafe { Tensor::adopted(rt, array.as_ptr().cast_mut(), array.shape(), Box::new(lent.clone())) })
}

/// A tensor to read: the array in place, or a copy for which each rank reads only the blocks that it keeps.
fn tensor_of<'env, T: Entry>(s: &BorrowingScope<'env>, lent: &'env Lent<T>, order: &[usize]) -> Tensor<T, IxDyn> {
    // SAFETY: a contraction only reads its operands.
    if let Some(tensor) = unsafe { in_place(s, lent, order) } {
        return tensor;
    }
    let array = lent.view().permuted_axes(order);
    let tensor = Tensor::zeros(s, array.raw_dim(), placement(s, array.shape()));
    s.for_each(tensor.part().output(), move |cx, tile| {
        let ranges = cx.args().ranges();
        copy(array.slice_each_axis(|it| Slice::from(ranges[it.axis.index()].clone())), tile);
        Ok(())
    });
    tensor
}

fn refused(expression: &str, error: ContractError) -> Error {
    match error {
        ContractError::Runtime(error) => error.into(),
        // The error's own expression has its indices in the order of memory.
        ContractError::Expression { cause, .. } => Error::invalid(format!("cannot contract `{expression}`: {cause}")),
        error => Error::invalid(error),
    }
}

/// Begins the call, gives `run` the contraction and the order of its result's axes, and waits for their tasks.
fn with_contraction<'env, T: Entry, R>(
    call: &'env Call,
    expression: &str,
    operands: &'env [Given<T>],
    result_order: Vec<usize>,
    run: impl FnOnce(&BorrowingScope<'env>, Contraction<T>, Vec<usize>) -> Result<R, ContractError>,
) -> Result<R> {
    let parsed: Expression = expression.parse().map_err(|error| refused(expression, error))?;
    let (mut orders, mut matrices) = (Vec::new(), Vec::new());
    for operand in operands {
        match operand {
            Given::Dense(array) => orders.push(memory_order(array.view())),
            Given::Sparse(handle) => {
                orders.push(vec![0, 1]);
                matrices.push(call.get::<SparseMatrix<T>>("a sparse operand", *handle)?);
            }
        }
    }
    let rt = call.begin()?;
    // The ranks' arrays may lie in different orders, and their tensors must not.
    let (orders, result_order) = rt.all_gather(&(orders, result_order))?.swap_remove(0);
    let reordered = |indices: &[char], order: &Vec<usize>| String::from_iter(order.iter().map(|&axis| indices[axis]));
    let terms = Vec::from_iter(parsed.operands().zip(&orders).map(|(indices, order)| reordered(indices, order)));
    let in_memory = format!("{}->{}", terms.join(","), reordered(parsed.result(), &result_order));
    let outcome = rt.scope(|s| {
        let tensors = Vec::from_iter(operands.iter().zip(orders).map(|(operand, order)| match operand {
            Given::Dense(array) => Some(tensor_of(s, array, &order)),
            Given::Sparse(_) => None,
        }));
        let mut matrices = matrices.iter().map(|matrix| Operand::from(&**matrix));
        let operands =
            tensors.iter().filter_map(|tensor| tensor.as_ref().map(Operand::from).or_else(|| matrices.next()));
        run(s, Contraction::new(&in_memory, operands)?, result_order)
    })?;
    outcome.map_err(|error| refused(expression, error))
}

/// Fails unless the expression suits the shapes, and all ranks have the same. The other calls rest on this.
#[pyfunction]
pub fn check_contraction(
    py: Python,
    runtime: &Runtime,
    expression: String,
    shapes: Vec<Vec<usize>>,
    dtype: String,
) -> PyResult<()> {
    runtime.0.call(py, "einsum", move |call| {
        call.note(format_args!("{expression}; {shapes:?} of {dtype}"));
        expression.parse::<Expression>().and_then(|parsed| parsed.flops(&shapes)).map_err(Error::invalid)?;
        call.begin().map(drop)
    })
}

fn contract_as<T: Entry>(
    runtime: &Runtime,
    expression: String,
    operands: &[Bound<PyAny>],
    result: &Numpy,
) -> PyResult<()> {
    let (py, operands, result) = (result.py(), Given::<T>::all(operands)?, Lent::<T>::of(result)?);
    runtime.0.call(py, "contract", move |call| {
        let result = &result;
        with_contraction(call, &expression, &operands, memory_order(result.view()), |s, contraction, order| {
            // SAFETY: the package has just made the array, of zeros.
            if let Some(tensor) = unsafe { in_place(s, result, &order) } {
                return contraction.add_to(s, tensor.part());
            }
            let tensor = contraction.run(s)?;
            if s.ranks() > 1 {
                let fetched = tensor.into_array()?;
                let all = Vec::from_iter(fetched.shape().iter().map(|&extent| 0..extent));
                // SAFETY: the package has just made the array, and no task has it.
                copy(fetched.view(), unsafe { result.box_mut(&order, &all) });
            } else {
                s.for_each(tensor.part().input(), move |cx, tile| {
                    // SAFETY: the package has just made the array, and the tiles of a loop do not overlap.
                    copy(tile, unsafe { result.box_mut(&order, &cx.args().ranges()) });
                    Ok(())
                });
            }
            Ok(())
        })
    })
}

/// Writes the contraction to `result`, which holds zeros.
#[pyfunction]
pub fn contract(
    runtime: &Runtime,
    expression: String,
    operands: Vec<Bound<PyAny>>,
    dtype: String,
    result: &Numpy,
) -> PyResult<()> {
    let scalar = Scalar::named(&dtype).map_err(|error| raise(result.py(), error))?;
    typed!(scalar, T => contract_as::<T>(runtime, expression, &operands, result))
}

/// The contraction at the entries of its sparse operand: their values, rows and columns.
#[pyfunction]
pub fn sample<'py>(
    py: Python<'py>,
    runtime: &Runtime,
    expression: String,
    operands: Vec<Bound<PyAny>>,
    dtype: String,
) -> PyResult<[Bound<'py, PyAny>; 3]> {
    let scalar = Scalar::named(&dtype).map_err(|error| raise(py, error))?;
    typed!(scalar, T => {
        let operands = Given::<T>::all(&operands)?;
        let triplets = runtime.0.call(py, "sample", move |call| {
            with_contraction(call, &expression, &operands, vec![0, 1], |s, it, _| Ok(it.sample(s)?.to_triplets(s)?))
        })?;
        let (rows, columns, values): (Vec<_>, Vec<_>, Vec<_>) =
            triplets.into_iter().map(|(row, column, value)| (row as i64, column as i64, value)).collect();
        Ok([values.into_pyarray(py).into_any(), rows.into_pyarray(py).into_any(), columns.into_pyarray(py).into_any()])
    })
}
