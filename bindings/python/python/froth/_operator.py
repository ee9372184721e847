"""What sparse matrices and H-matrices share: they are SciPy's linear operators, and can be iterated on."""

from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from . import _native
from ._arrays import Array, Op, map_columns, positive
from ._blocks import BlockArray
from ._factors import Factors, Report
from ._runtime import Runtime

IterativeMethod: TypeAlias = Literal["auto", "cg", "gmres"]

if TYPE_CHECKING:
    _Base = LinearOperator[Any]
else:
    _Base = LinearOperator


class Operator(_Base):
    """A matrix that a runtime holds. `@` with a block array gives a block array, at once."""

    def _adopt(self, runtime: Runtime, native: _native.Object) -> None:
        self.runtime, self._native = runtime, native
        self.stored_bytes = native.stored_bytes
        _Base.__init__(self, np.dtype(native.dtype), native.shape)  # type: ignore[call-arg]

    @classmethod
    def _of(cls, runtime: Runtime, native: _native.Object) -> Self:
        matrix = object.__new__(cls)
        matrix._adopt(runtime, native)
        return matrix

    def multiply(self, x: ArrayLike, op: Op = "plain") -> Array:
        """op(A) x, for a vector or the columns of a matrix. A sparse matrix takes only "plain"."""
        rows = self.shape[0 if op == "plain" else 1]
        return map_columns("x", x, self.dtype, rows, partial(_native.multiply, self._native, op))[0]

    def _matmat(self, x: Any) -> Any:
        return self.multiply(x)

    def _rmatmat(self, x: Any) -> Any:
        return self.multiply(x, "adjoint")

    def _rmatvec(self, x: Any) -> Any:
        return self.multiply(x, "adjoint")

    def __matmul__(self, other: Any) -> Any:
        return other._multiplied_by(self._native) if isinstance(other, BlockArray) else super().__matmul__(other)

    def iterate(
        self,
        b: ArrayLike,
        preconditioner: Factors | None = None,
        *,
        method: IterativeMethod = "auto",
        tolerance: float | None = None,
        max_iterations: int | None = None,
        restart: int | None = None,
    ) -> tuple[Array, Report]:
        """Solves A x = b by CG or GMRES, to a relative residual of 1e-8 by default, or 1e-4 in single precision.

        A sparse matrix is preconditioned by its diagonal. An H-matrix needs factors, such as coarse ones of its own.
        """
        options = (method, tolerance, positive("max_iterations", max_iterations), positive("restart", restart))
        factors = None if preconditioner is None else preconditioner._native
        x, report = map_columns(
            "b", b, self.dtype, self.shape[1], lambda b, x: _native.iterate(self._native, factors, b, x, options)
        )
        return x, Report(**report)
