"""Dense arrays in blocks, spread over the ranks, whose operations return at once."""

import operator
from collections.abc import Callable
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._arrays import Array, Op, as_matrix, as_numbers, positive, scalar_type
from ._errors import InvalidArgument
from ._factors import Factors
from ._runtime import Path, Runtime, current_runtime
from ._tasks import Index, Kind, Part, Split, submit

DenseMethod: TypeAlias = Literal["auto", "cholesky", "ldlt", "lu", "qr"]


class BlockArray:
    """A matrix or a vector that a runtime holds: from `distribute`, `zeros` or `from_function`.

    `@`, `factor`, `cholesky`, `solve` and `copy` submit their work and return. Only `to_numpy` waits, for the tasks
    that it needs, and raises their failure. Operands must have one dtype.
    """

    # NumPy then leaves `array @ self` to this class.
    __array_priority__ = 100

    def __init__(
        self, runtime: Runtime, native: _native.Object, ndim: int, block: int | None, op: Op = "plain"
    ) -> None:
        self.runtime, self._native, self.ndim, self._block, self._op = runtime, native, ndim, block, op
        self.dtype: np.dtype[Any] = np.dtype(native.dtype)
        self.shape: tuple[int, ...] = (native.shape if op == "plain" else native.shape[::-1])[:ndim]

    def _like(self, native: _native.Object) -> "BlockArray":
        return BlockArray(self.runtime, native, self.ndim, self._block)

    def _stored(self) -> _native.Object:
        if self._op != "plain":
            raise InvalidArgument("a transposed block array can only be multiplied by another, or fetched")
        return self._native

    def _turned(self, op: Op) -> "BlockArray":
        if self._op not in ("plain", op):
            raise InvalidArgument("a block array cannot be conjugated without being transposed")
        return BlockArray(self.runtime, self._native, 2, self._block, op if self._op == "plain" else "plain")

    @property
    def T(self) -> "BlockArray":
        """The transpose, with no copy."""
        return self._turned("transpose") if self.ndim == 2 else self

    @property
    def H(self) -> "BlockArray":
        """The conjugate transpose, with no copy. That of a vector is a row."""
        return self._turned("adjoint" if self.dtype.kind == "c" else "transpose")

    @property
    def part(self) -> Part:
        """All of it, as a task takes it. A vector is one column."""
        return Part((self._stored().handle, (0, 0), self._native.shape), (self.runtime, self._native))

    def __getitem__(self, index: Index) -> Part:
        return self.part[index]

    def to_numpy(self) -> Array:
        """Waits for it, and gives every rank a copy."""
        entries = self._like(self._native).part.to_numpy()
        entries = entries if self._op == "plain" else entries.T
        entries = entries.conj() if self._op == "adjoint" else entries
        return entries if self.ndim == 2 else entries[:, 0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a block array cannot be fetched without a copy")
        return np.asarray(self.to_numpy(), dtype)

    def copy(self, *, block: int | None = None) -> "BlockArray":
        """A copy, perhaps in blocks of another side."""
        native = _native.copy(self._native, None, positive("block", block))
        return BlockArray(self.runtime, native, self.ndim, block or self._block, self._op)

    def _operand(self, other: "BlockArray | ArrayLike") -> "BlockArray":
        if isinstance(other, BlockArray):
            return other
        return distribute(other, block=self._block, dtype=self.dtype, runtime=self.runtime)

    def __matmul__(self, other: "BlockArray | ArrayLike") -> "BlockArray":
        other = self._operand(other)
        if self.shape[-1] != other.shape[0]:
            raise InvalidArgument(f"cannot multiply the shapes {self.shape} and {other.shape}")
        if self.ndim == 1 and other.ndim == 2:
            return other.T @ self
        # The product of two vectors is a vector of one entry.
        op, rows = (self._op, self.shape[0]) if self.ndim == 2 else ("transpose", 1)
        product = zeros((rows, *other.shape[1:]), self.dtype, block=self._block, runtime=self.runtime)
        _native.gemm(op, self._native, other._op, other._native, product._native)
        return product

    def __rmatmul__(self, other: ArrayLike) -> "BlockArray":
        return self._operand(other) @ self

    def _multiplied_by(self, matrix: _native.Object) -> "BlockArray":
        product = zeros((matrix.shape[0], *self.shape[1:]), self.dtype, block=self._block, runtime=self.runtime)
        _native.multiply_into(matrix, self._stored(), product._native)
        return product

    def _solved_by(self, factors: Factors) -> "BlockArray":
        x = _native.copy(self._stored(), None, None)
        _native.solve_in_place(factors._native, x)
        rows, columns = factors.shape
        return self._like(x if rows == columns else _native.copy(x, columns, None))

    def factor(self, method: DenseMethod = "auto") -> "DenseFactors":
        """Factors a copy: by default by LU, or by QR if it is tall. Cholesky and LDLᵀ read the lower triangle."""
        return DenseFactors(self.runtime, _native.factor(self._stored(), method, False, None, None))

    def cholesky(self) -> "DenseFactors":
        """Factors a Hermitian positive definite matrix as L Lᴴ."""
        return self.factor("cholesky")

    def solve(self, b: "BlockArray | ArrayLike", *, method: DenseMethod = "auto") -> "BlockArray":
        """Solves A x = b, in the sense of least squares if A is tall."""
        return self._operand(b)._solved_by(self.factor(method))

    def __repr__(self) -> str:
        return f"BlockArray(shape={self.shape}, dtype={self.dtype})"


class DenseFactors(Factors):
    """The factors of a block array, which may still be under way."""

    @classmethod
    def load(
        cls, folder: Path, method: DenseMethod, dtype: DTypeLike = np.float64, *, runtime: Runtime | None = None
    ) -> Self:
        """Loads saved factors, which must have this method and dtype."""
        runtime = runtime or current_runtime()
        return cls(runtime, _native.load_dense_factors(runtime._native, np.dtype(dtype).name, method, folder))

    def packed(self) -> BlockArray:
        """A copy of the factors in the triangles that LAPACK puts them in: L, L and U, or R. The rest is not zero."""
        return BlockArray(self.runtime, _native.factors_to_dense(self._native), 2, None)

    def permutation(self) -> Array:
        """For each row of L U, the row of A that it equals. It waits."""
        return np.array(_native.permutation(self._native), np.intp)


def distribute(
    array: ArrayLike, *, block: int | None = None, dtype: DTypeLike | None = None, runtime: Runtime | None = None
) -> BlockArray:
    """A copy of an array, in square blocks of this side. Each rank reads only the blocks that it keeps."""
    runtime, entries = runtime or current_runtime(), as_numbers(array)
    matrix = as_matrix("the array", entries, scalar_type(entries.dtype if dtype is None else dtype))
    return BlockArray(
        runtime, _native.from_array(runtime._native, matrix, positive("block", block)), entries.ndim, block
    )


def zeros(
    shape: int | tuple[int, ...],
    dtype: DTypeLike = np.float64,
    *,
    block: int | None = None,
    runtime: Runtime | None = None,
) -> BlockArray:
    """Zeros. A block takes memory only once it is used."""
    runtime = runtime or current_runtime()
    sides = [operator.index(side) for side in (shape if isinstance(shape, tuple | list) else (shape,))]
    if len(sides) not in (1, 2) or min(sides) < 0:
        raise InvalidArgument(f"the shape is {shape}, and must be that of a vector or a matrix")
    stored_shape = (sides[0], sides[1] if len(sides) == 2 else 1)
    native = _native.zeros(runtime._native, scalar_type(dtype).name, stored_shape, positive("block", block))
    return BlockArray(runtime, native, len(sides), block)


def _fill(entries: Array, function: Callable[..., ArrayLike], ndim: int, row: int, column: int) -> None:
    indices = np.ogrid[row : row + entries.shape[0], column : column + entries.shape[1]]
    np.copyto(entries, function(*indices[:ndim]))


def _fill_tiles(split: Split, part: Part, function: Callable[..., ArrayLike], ndim: int, *_: int) -> None:
    for tile in split.tiles(part).flat:
        split.submit(_FILL, tile, function, ndim, tile.rows.start, tile.columns.start)


_FILL = Kind("from_function", ["out"], cpu=_fill, split=_fill_tiles)


def from_function(
    function: Callable[..., ArrayLike],
    shape: int | tuple[int, ...],
    dtype: DTypeLike = np.float64,
    *,
    block: int | None = None,
    runtime: Runtime | None = None,
) -> BlockArray:
    """The entries `function(i, j)`, computed by tasks on the blocks' owners from a column of i and a row of j."""
    array = zeros(shape, dtype, block=block, runtime=runtime)
    submit(_FILL, array, function, array.ndim, 0, 0)
    return array


def cholesky(a: BlockArray | ArrayLike) -> DenseFactors:
    """Submits the factorization of a Hermitian positive definite matrix, of which the lower triangle is read."""
    return (a if isinstance(a, BlockArray) else distribute(a)).cholesky()
