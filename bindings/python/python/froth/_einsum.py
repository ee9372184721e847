"""Contractions in NumPy's index notation."""

import string
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from . import _native
from ._arrays import Array, as_numbers, as_readable, is_sparse, scalar_type
from ._errors import InvalidArgument
from ._runtime import Runtime, current_runtime
from ._sparse import SparseMatrix

_Shape: TypeAlias = tuple[int, ...]


def einsum(
    subscripts: str,
    /,
    *operands: Any,
    dtype: DTypeLike | None = None,
    optimize: object = True,
    runtime: Runtime | None = None,
) -> Any:
    """Contracts arrays as `numpy.einsum` does, such as by "ijk,kl->ijl". Each, and the result, has at most six axes.

    The result is a new array, or a scalar. `dtype` is by default the operands' common type, in which integers count as
    float64. `optimize` is ignored: operands are always taken in pairs, the cheapest first.

    One operand may be sparse. It multiplies a vector or a matrix, as in "ij,jk->ik". Or else it samples a product, as
    in "ij,ik,kj->ij", which is then computed only where it has entries, and is a SciPy `csr_array`.
    """
    if not isinstance(subscripts, str):
        raise TypeError('the first argument must be an expression, such as "ij,jk->ik"')
    given: list[Any] = [each if _is_sparse(each) else as_numbers(each) for each in operands]
    held = [each for each in given if isinstance(each, SparseMatrix)]
    runtime = runtime or (held[0].runtime if held else current_runtime())
    dtype = scalar_type(np.result_type(bool, *(each.dtype for each in given)) if dtype is None else dtype)
    terms, output = _parsed(subscripts, [each.shape for each in given])
    if len(terms) == len(given):
        terms, given = _without_broadcasting(terms, given)
    _native.check_contraction(runtime._native, _expression(terms, output), [each.shape for each in given], dtype.name)
    extents = _extents(terms, given)

    for at, operand in enumerate(given):
        # SciPy transposes more cheaply than the ranks can, so the rows are made the result's.
        if is_sparse(operand) and operand.ndim == 2 and (terms[at][0] not in output or terms[at] == output[::-1]):
            given[at], terms[at] = operand.T, terms[at][::-1]
    natives = [_as_native(each, dtype, runtime) for each in given]
    arguments = (runtime._native, _expression(terms, output), natives, dtype.name)
    if any(_is_sparse(operand) and term == output for term, operand in zip(terms, given, strict=True)):
        values, rows, columns = _native.sample(*arguments)
        return csr_array((values, (rows, columns)), shape=(extents[output[0]], extents[output[1]]))

    flags = [each.flags for each in natives if isinstance(each, np.ndarray)]
    is_by_columns = all(each.f_contiguous for each in flags) and not all(each.c_contiguous for each in flags)
    result = np.zeros([extents[index] for index in output], dtype, "F" if is_by_columns else "C")
    if 0 not in extents.values():
        _native.contract(*arguments, result)
    return result if output else result[()]


def _is_sparse(operand: Any) -> bool:
    return is_sparse(operand) or isinstance(operand, SparseMatrix)


def _as_native(operand: Any, dtype: np.dtype[Any], runtime: Runtime) -> Array | _native.Object:
    if isinstance(operand, np.ndarray):
        return as_readable(operand, dtype)
    matrix = SparseMatrix(operand, dtype=dtype, runtime=runtime) if is_sparse(operand) else operand
    if matrix.dtype != dtype:
        raise InvalidArgument(f"the SparseMatrix holds {matrix.dtype}, and must hold {dtype}, as the result does")
    return matrix._native


def _expression(terms: list[str], output: str) -> str:
    return f"{','.join(terms)}->{output}"


def _parsed(subscripts: str, shapes: list[_Shape]) -> tuple[list[str], str]:
    """The indices of each operand and of the result, with unused letters for `...`. The native module checks them."""
    inputs, arrow, output = "".join(subscripts.split()).partition("->")
    if not arrow:
        output = "..." + "".join(index for index in sorted(string.ascii_letters) if inputs.count(index) == 1)
    terms = inputs.split(",")
    unused, widest = "".join(letter for letter in string.ascii_letters[::-1] if letter not in subscripts), ""
    for at, term in enumerate(terms):
        if "..." in term:
            count = len(shapes[at]) - len(term) + len("...") if at < len(shapes) else 0
            # Reversed, so that the last of these axes has the same letter in every operand.
            letters = unused[: max(0, count)][::-1]
            terms[at], widest = term.replace("...", letters, 1), max(widest, letters, key=len)
    if widest and "..." not in output:
        raise InvalidArgument(f"cannot contract `{subscripts}`: the result lacks the `...` of the operands")
    return terms, output.replace("...", widest, 1)


def _extents(terms: list[str], operands: list[Any]) -> dict[str, int]:
    """The extent of each index, which is 1 only if it is so in every operand."""
    extents: dict[str, int] = {}
    for term, operand in zip(terms, operands, strict=True):
        for index, extent in zip(term, operand.shape, strict=False):
            if extents.get(index, 1) == 1:
                extents[index] = extent
    return extents


def _without_broadcasting(terms: list[str], operands: list[Any]) -> tuple[list[str], list[Any]]:
    """Takes out each axis of one entry whose index has another extent elsewhere: the operand is constant along it."""
    extents, terms, operands = _extents(terms, operands), terms.copy(), operands.copy()
    for at, (term, operand) in enumerate(zip(terms, operands, strict=True)):
        if isinstance(operand, np.ndarray) and len(term) == operand.ndim:
            own = _extents([term], [operand])
            kept = "".join(index for index in term if own[index] != 1 or extents[index] == 1)
            terms[at] = kept
            operands[at] = operand.squeeze(tuple(axis for axis, index in enumerate(term) if index not in kept))
    return terms, operands
