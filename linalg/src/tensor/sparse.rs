//! Contractions with a sparse operand: its product with a dense one, and products that are sampled at its entries.

use froth_core::Runtime;
use froth_core::mode::{Read, ReadWrite};
use froth_partition::Placement;

use super::contraction::Storage;
use super::expression::Indices;
use super::task::{Array, Indexed, Term};
use super::{ContractError, Contraction};
use crate::Scalar;
use crate::sparse::SparseMatrix;

/// The one sparse operand with its two indices, and the dense ones.
type Operands<'a, T> = (&'a SparseMatrix<T>, [char; 2], Vec<Indexed<T, Read>>);

fn operands<'a, T: Scalar>(contraction: &Contraction<'a, T>) -> Option<Operands<'a, T>> {
    let sparse =
        contraction.operands.iter().zip(&contraction.expression.operands).find_map(
            |(operand, indices)| match operand.0 {
                Storage::Sparse(matrix) => Some((matrix, [indices[0], indices[1]])),
                Storage::Dense(_) => None,
            },
        );
    let dense = Vec::from_iter((0..contraction.operands.len()).filter_map(|at| contraction.indexed(at)));
    let (matrix, indices) =
        sparse.filter(|(_, [row, column])| row != column && dense.len() + 1 == contraction.operands.len())?;
    Some((matrix, indices, dense))
}

/// A vector or a matrix along `first`: the indices that it would have with that one as its rows.
fn rows_first(indices: &[char], first: char) -> Option<Indices> {
    match *indices {
        [only] if only == first => Some(vec![first]),
        [a, b] if (a == first) != (b == first) => Some(vec![first, if a == first { b } else { a }]),
        _ => None,
    }
}

/// An operand, and the copy that holds it if it had to be reordered.
type Ordered<T> = (Indexed<T, Read>, Option<Array<T>>);

/// An operand with its axes in this order.
fn in_order<T: Scalar>(
    rt: &Runtime,
    contraction: &Contraction<T>,
    operand: &Indexed<T, Read>,
    indices: Indices,
) -> Result<Ordered<T>, ContractError> {
    if *operand.window.indices == indices {
        return Ok((operand.clone(), None));
    }
    let rows = operand.borders(indices[0]).first().copied().unwrap_or(usize::MAX);
    let copy = contraction.zeros(rt, &indices, Placement::blocks(rows, usize::MAX))?;
    let result = Indexed::new(copy.part(), indices);
    Term { left: operand.clone(), right: None, result: result.clone() }.submit(rt);
    Ok((result.input(), Some(copy)))
}

pub(super) fn add_product<T: Scalar>(
    rt: &Runtime,
    contraction: &Contraction<T>,
    result: Indexed<T, ReadWrite>,
) -> Result<(), ContractError> {
    let product = operands(contraction).and_then(|(matrix, [row, column], dense)| {
        let ([x], sums_rows) = (<[_; 1]>::try_from(dense).ok()?, !result.has(row));
        let (kept, summed) = if sums_rows { (column, row) } else { (row, column) };
        let (from, to) = (rows_first(&x.window.indices, summed)?, rows_first(&result.window.indices, kept)?);
        (from[1..] == to[1..] && !x.has(kept)).then_some((matrix, sums_rows, x, from, to))
    });
    let Some((matrix, sums_rows, x, from, to)) = product else {
        let cause =
            "a sparse operand can be summed over one index with one vector or matrix, as in `ij,jk->ik`, or be sampled";
        return Err(contraction.expression.error(cause.into()));
    };
    let transpose = sums_rows.then(|| matrix.transposed(rt)).transpose()?;
    let matrix = transpose.as_ref().unwrap_or(matrix);
    let ((x, _copy), y) = (in_order(rt, contraction, &x, from)?, contraction.zeros(rt, &to, matrix.placement())?);
    matrix.multiply(rt, x.part.cast(), y.part().cast());
    Term { left: Indexed::new(y.part().input(), to), right: None, result }.submit(rt);
    Ok(())
}

pub(super) fn sample<T: Scalar>(rt: &Runtime, contraction: &Contraction<T>) -> Result<SparseMatrix<T>, ContractError> {
    let product = operands(contraction).and_then(|(matrix, [row, column], dense)| {
        let mut dense = <[_; 2]>::try_from(dense).ok()?;
        dense.sort_by_key(|operand| !operand.has(row));
        let (down, across) =
            (rows_first(&dense[0].window.indices, row)?, rows_first(&dense[1].window.indices, column)?);
        (down[1..] == across[1..] && contraction.expression.result == [row, column])
            .then_some((matrix, dense, down, across))
    });
    let Some((matrix, [a, b], down, across)) = product else {
        let cause =
            "a sampled product has a sparse operand `ij`, two dense ones and the result `ij`, as in `ij,ik,jk->ij`";
        return Err(contraction.expression.error(cause.into()));
    };
    let [(a, _copy_of_a), (b, _copy_of_b)] =
        [in_order(rt, contraction, &a, down)?, in_order(rt, contraction, &b, across)?];
    Ok(matrix.sampled(rt, a.part.cast(), b.part.cast())?)
}
