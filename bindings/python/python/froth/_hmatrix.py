"""Hierarchical matrices: dense matrices over points, stored, multiplied and factored in nearly linear time."""

import numbers
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._arrays import Array, Op, as_matrix, as_numbers, map_columns, positive, scalar_type
from ._errors import InvalidArgument
from ._factors import Factors
from ._operator import Operator
from ._runtime import Path, Runtime, completed, current_runtime

Entries: TypeAlias = Callable[[Array, Array], ArrayLike]

# A call of a few NumPy functions, with the wait for the GIL, takes about as long as they take for this many entries.
_CALL_COST = 2500


class Points:
    """A row of coordinates for each unknown, and perhaps its extent and its group.

    `extents` are the lowest and the highest corners of a box around each. Those with one label in `groups` stay in one
    cluster, where they can be each other's pivots.
    """

    def __init__(
        self,
        coordinates: ArrayLike,
        *,
        extents: tuple[ArrayLike, ArrayLike] | None = None,
        groups: ArrayLike | None = None,
    ) -> None:
        self._coordinates = as_matrix("the points", coordinates, np.float64)
        self._extents = None if extents is None else tuple(as_matrix("an extent", each, np.float64) for each in extents)
        self._groups = None if groups is None else np.unique(as_numbers(groups), return_inverse=True)[1].tolist()


class HMatrixOptions(TypedDict, total=False):
    """The keyword arguments of `HMatrix`. The manual's page on H-matrices explains them."""

    symmetric: bool
    hermitian: bool
    tolerance: float
    columns: Points | ArrayLike
    entries: Entries
    distance: Callable[[int, int], float]
    periods: Sequence[float]
    relative_to_blocks: bool
    check_solves: bool
    admissibility: float
    entry_size: float
    leaf_size: int
    tile_size: int
    sampled_rows: int
    call_cost: int
    dtype: DTypeLike
    runtime: Runtime


def _converted(dtype: np.dtype[Any], result: ArrayLike, shape: list[int]) -> Array:
    array = as_numbers(result)
    if list(array.shape) != shape:
        raise InvalidArgument(f"a function gave entries of the shape {array.shape}, and was asked for {tuple(shape)}")
    return as_matrix("a block", array, dtype)


def _probed(block: Entries, options: dict[str, Any]) -> tuple[np.dtype[Any], Entries]:
    """The dtype of a few entries. If asking fails, the function in its place fails again, where all ranks learn it."""
    if options["dtype"] is not None:
        return scalar_type(options["dtype"]), block
    counts = [len(points._coordinates) for points in (options["rows"], options["columns"] or options["rows"])]
    try:
        rows, columns = (np.arange(min(2, count)) for count in counts)
        return scalar_type(as_numbers(block(rows, columns)).dtype), block
    except Exception as error:
        failure = error

    def fail(*_: Array) -> Array:
        raise failure

    return np.dtype(np.float64), fail


def _described(points: Points | ArrayLike, block: Entries, options: HMatrixOptions) -> tuple[Runtime, dict[str, Any]]:
    given = completed(options, HMatrixOptions.__optional_keys__)
    given["rows"] = points
    for side in ("rows", "columns"):
        if given[side] is not None and not isinstance(given[side], Points):
            given[side] = Points(given[side])
    for flag in ("symmetric", "hermitian", "relative_to_blocks", "check_solves"):
        given[flag] = bool(options.get(flag, flag == "check_solves"))
    for count in ("leaf_size", "tile_size", "sampled_rows", "call_cost"):
        positive(count, given[count])
    given["call_cost"] = given["call_cost"] or _CALL_COST
    dtype, block = _probed(block, given)
    given |= {"dtype": dtype.name, "block": block, "convert": partial(_converted, dtype)}
    return given.pop("runtime") or current_runtime(), given


class HMatrix(Operator):
    """The matrix whose entries `block(rows, columns)` gives, as a 2-D array, for two arrays of indices.

    Row and column i belong to `points[i]`. `entries(rows, columns)`, if given, returns the vector of the entries at
    `rows[k], columns[k]`. Workers call the functions, also during factorizations and solves, which check themselves.

    `+`, `-`, `*` by a number and `@` of H-matrices give H-matrices.
    """

    def __init__(self, points: Points | ArrayLike, block: Entries, **options: Unpack[HMatrixOptions]) -> None:
        runtime, given = _described(points, block, options)
        self._adopt(runtime, _native.assemble(runtime._native, given))

    @staticmethod
    def load_factors(
        folder: Path, points: Points | ArrayLike, block: Entries, **options: Unpack[HMatrixOptions]
    ) -> "HFactors":
        """Loads saved factors of such a matrix, in place of assembling and factoring it. Others are refused."""
        runtime, given = _described(points, block, options)
        return HFactors(runtime, _native.load_hmatrix_factors(runtime._native, given, folder))

    @staticmethod
    def multiply_once(
        points: Points | ArrayLike, block: Entries, x: ArrayLike, **options: Unpack[HMatrixOptions]
    ) -> Array:
        """A x for a matrix with `columns` of its own that is never stored, which is faster for a single product."""
        runtime, given = _described(points, block, options)
        rows, multiply = len(given["rows"]._coordinates), partial(_native.multiply_once, runtime._native, given)
        return map_columns("x", x, np.dtype(given["dtype"]), rows, multiply)[0]

    def _made(self, native: _native.Object) -> "HMatrix":
        return HMatrix._of(self.runtime, native)

    @property
    def tolerance(self) -> float:
        """The error of its compression."""
        return self._native.tolerance

    def factor(
        self,
        method: Literal["auto", "cholesky", "ldlt", "lu"] = "auto",
        *,
        tolerance: float | None = None,
        consume: bool = False,
    ) -> "HFactors":
        """Factors a copy, perhaps at a looser tolerance. With `consume`, the matrix itself is used up.

        The default is LU, or LDLᵀ if it has a symmetry. Unless it is consumed, a Hermitian one tries Cholesky first.
        """
        return HFactors(self.runtime, _native.factor(self._native, method, consume, tolerance, None))

    def diagonal(self) -> Array:
        """The entries on the diagonal."""
        return _column(self.shape[0], self.dtype, partial(_native.diagonal, self._native))

    def shifted(self, sigma: complex) -> "HMatrix":
        """A + sigma I"""
        return self._made(_native.shifted(self._native, sigma))

    def coarsened(self, tolerance: float) -> "HMatrix":
        """A copy at a looser tolerance."""
        return self._made(_native.coarsened(self._native, tolerance))

    def product(self, other: "HMatrix", op: Op = "plain", other_op: Op = "plain") -> "HMatrix":
        """op(A) other_op(B). They must have the same points and leaf size on the side where they meet."""
        return self._made(_native.hmatrix_product(op, self._native, other_op, other._native))

    def svg(self) -> str:
        """A picture of its blocks and their ranks."""
        return _native.svg(self._native)

    def _is_coefficient(self, value: Any) -> bool:
        return isinstance(value, numbers.Complex if self.dtype.kind == "c" else numbers.Real)

    def __matmul__(self, other: Any) -> Any:
        return self.product(other) if isinstance(other, HMatrix) else super().__matmul__(other)

    def __mul__(self, other: Any) -> Any:
        return self._made(_native.scaled(self._native, other)) if self._is_coefficient(other) else self.dot(other)

    def __rmul__(self, other: Any) -> Any:
        return self * other if self._is_coefficient(other) else super().__rmul__(other)

    def __truediv__(self, other: Any) -> Any:
        return self * (1 / other) if isinstance(other, numbers.Complex) else NotImplemented

    def __neg__(self) -> Any:
        return self * -1

    def __add__(self, other: Any) -> Any:
        if isinstance(other, HMatrix):
            return self._made(_native.hmatrix_sum(1, self._native, 1, other._native))
        return super().__add__(other)

    def __sub__(self, other: Any) -> Any:
        if isinstance(other, HMatrix):
            return self._made(_native.hmatrix_sum(1, self._native, -1, other._native))
        return super().__sub__(other)


def _column(length: int, dtype: DTypeLike, write: Callable[[Array], None]) -> Array:
    column = np.empty((length, 1), dtype)
    write(column)
    return column[:, 0]


class HFactors(Factors):
    """The factors of an H-matrix: A = L Lᴴ, L D Lᴴ, L Lᵀ or L U."""

    @property
    def tolerance(self) -> float:
        """That at which the factorization succeeded: the matrix's own, or a tighter one."""
        return self._native.tolerance

    def multiply_lower(self, x: ArrayLike, op: Op = "plain") -> Array:
        """op(L) x. For Cholesky and standard normal x, L x is a sample with the covariance A."""
        return map_columns("x", x, self.dtype, self.shape[0], partial(_native.apply_lower, self._native, op, False))[0]

    def solve_lower(self, b: ArrayLike, op: Op = "plain") -> Array:
        """op(L)⁻¹ b"""
        return map_columns("b", b, self.dtype, self.shape[0], partial(_native.apply_lower, self._native, op, True))[0]

    def lower_diagonal(self) -> Array:
        """The diagonal of L."""
        return _column(self.shape[0], self.dtype, partial(_native.factor_diagonal, self._native, False))

    def signs(self) -> Array:
        """The diagonal of D: as many times -1 as a Hermitian A has negative eigenvalues, and otherwise 1."""
        return _column(self.shape[0], self.dtype, partial(_native.factor_diagonal, self._native, True)).real

    def quadratic_forms(self, b: ArrayLike) -> Array:
        """bᴴ A⁻¹ b for each column of b, after Cholesky, at half the cost of a solve."""
        columns = as_matrix("b", b, self.dtype)
        return _column(columns.shape[1], np.float64, partial(_native.quadratic_forms, self._native, columns))

    def quadratic_forms_of_rows(self, b: HMatrix) -> Array:
        """The same for each row of an H-matrix whose columns have the points of A."""
        return _column(b.shape[0], np.float64, partial(_native.quadratic_forms_of_rows, self._native, b._native))

    def residual(self, x: ArrayLike, b: ArrayLike) -> float:
        """‖b - A x‖ / ‖b‖ for any x, from the exact entries of sampled rows."""
        return _native.residual(self._native, as_matrix("x", x, self.dtype), as_matrix("b", b, self.dtype))

    def svg(self) -> str:
        """A picture of their blocks and ranks."""
        return _native.svg(self._native)
