"""Bringing arrays into the form that the native module takes, with no copy where they already have it."""

import operator
from collections.abc import Callable
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from scipy.sparse import issparse

from ._errors import InvalidArgument

Array: TypeAlias = NDArray[Any]
Op: TypeAlias = Literal["plain", "transpose", "adjoint"]
_T = TypeVar("_T")


def scalar_type(*dtypes: DTypeLike) -> np.dtype[Any]:
    """The one of froth's four scalars that holds all of these. Integers count as float64."""
    common = np.result_type(*dtypes)
    if common.kind in "biu":
        return np.dtype(np.float64)
    if common.kind not in "fc" or not np.can_cast(common, np.complex128):
        raise TypeError(f"froth computes in float32, float64, complex64 or complex128, and cannot take {common}")
    return np.result_type(common, np.float32)


def is_sparse(matrix: Any) -> bool:
    return issparse(matrix)


def as_numbers(values: Any) -> Array:
    """An array of anything that NumPy or SciPy takes for one."""
    if np.ma.is_masked(values):
        raise InvalidArgument("an array has masked entries: fill them")
    return np.asarray(values.toarray() if is_sparse(values) else values)


def as_matrix(name: str, values: ArrayLike, dtype: DTypeLike) -> Array:
    """A matrix of this dtype, with one column for a vector."""
    array = as_numbers(values)
    if array.ndim not in (1, 2):
        raise InvalidArgument(f"{name} has the shape {array.shape}, and must be a vector or a matrix")
    return as_readable(array[:, None] if array.ndim == 1 else array, dtype)


def as_readable(array: Array, dtype: DTypeLike) -> Array:
    """The array in this dtype, aligned, and with forward strides of whole entries."""
    array = array.astype(dtype, casting="same_kind", copy=False)
    is_usable = array.flags.aligned and all(stride >= 0 and stride % array.itemsize == 0 for stride in array.strides)
    return array if is_usable else array.copy()


def map_columns(
    name: str, values: ArrayLike, dtype: np.dtype[Any], rows: int, apply: Callable[[Array, Array], _T]
) -> tuple[Array, _T]:
    """Calls `apply(input, output)` for a linear map of this dtype, on a vector or on the columns of a matrix."""
    array = as_numbers(values)
    # A real map takes the real and the imaginary parts as columns of their own.
    is_split = array.dtype.kind == "c" and dtype.kind == "f"
    parts = [as_matrix(name, part, dtype) for part in ((array.real, array.imag) if is_split else (array,))]
    given = np.hstack(parts) if is_split else parts[0]
    result: Array = np.empty((rows, given.shape[1]), dtype, order="F")
    returned = apply(given, result)
    if is_split:
        real, imaginary = np.hsplit(result, 2)
        result = real + 1j * imaginary
    return (result[:, 0] if array.ndim == 1 else result), returned


def positive(name: str, count: int | None) -> int | None:
    """Checks an optional count."""
    if count is not None and operator.index(count) < 1:
        raise InvalidArgument(f"{name} is {count}, and must be at least 1")
    return count
