"""What the factors of any matrix can do."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from . import _native
from ._arrays import Array, Op, map_columns
from ._errors import InvalidArgument
from ._runtime import Path, Runtime

if TYPE_CHECKING:
    from ._blocks import BlockArray


@dataclass(frozen=True, kw_only=True)
class Report:
    """How a solve went, for its worst column. What its method does not measure is None."""

    method: str
    iterations: int
    rank: int | None
    is_singular: bool
    residual: float | None
    backward_error: float | None
    componentwise_error: float | None
    condition: float | None
    log_det: float | None


class Factors:
    """The factors of a matrix, spread over the ranks. `shape`, `dtype` and `method` describe them."""

    def __init__(self, runtime: Runtime, native: _native.Object) -> None:
        self.runtime, self._native = runtime, native
        self.shape, self.method, self.stored_bytes = native.shape, native.method, native.stored_bytes
        self.dtype: np.dtype[Any] = np.dtype(native.dtype)
        self._log_det = native.log_det

    @property
    def log_det(self) -> float:
        """ln |det A|. Its first use waits for dense factors, so all ranks make that."""
        if self._log_det is None:
            self._log_det = _native.log_det(self._native)
        return self._log_det

    @overload
    def solve(self, b: "BlockArray") -> "BlockArray": ...
    @overload
    def solve(self, b: ArrayLike, op: Op = "plain") -> Array: ...
    def solve(self, b: Any, op: Op = "plain") -> Any:
        """Solves op(A) x = b. A block array gives a block array: at once, unless the factors are sparse."""
        if not hasattr(b, "_solved_by"):
            return self.solve_with_report(b, op)[0]
        if op != "plain":
            raise InvalidArgument("only NumPy arrays are solved for with a transpose")
        return b._solved_by(self)

    def solve_with_report(self, b: ArrayLike, op: Op = "plain") -> tuple[Array, Report]:
        """Solves op(A) x = b, and tells how well. Dense LU and H-matrices take any op."""
        x, report = map_columns("b", b, self.dtype, self.shape[1], partial(_native.factors_solve, self._native, op))
        return x, Report(**report)

    @property
    def inverse(self) -> "LinearOperator[Any]":
        """A⁻¹ for SciPy, such as a preconditioner for its iterations."""

        def adjoint(b: Array) -> Array:
            return self.solve(b, "adjoint")

        return LinearOperator(self.shape[::-1], self.solve, adjoint, self.solve, self.dtype, adjoint)

    def save(self, folder: Path) -> None:
        """Saves them in a folder that all ranks see, whole or not at all. Any number of ranks can load them."""
        _native.save(self._native, folder)
