"""One function for a system of any kind."""

import warnings
from typing import Any, Literal, TypeAlias, TypedDict, Unpack, overload

from scipy.linalg import LinAlgWarning
from scipy.sparse.linalg import LinearOperator

from . import _native
from ._arrays import Array, as_matrix, as_numbers, is_sparse, map_columns, positive, scalar_type
from ._blocks import BlockArray
from ._errors import InvalidArgument
from ._factors import Report
from ._hmatrix import HMatrix
from ._runtime import Runtime, completed, current_runtime
from ._sparse import SparseMatrix

Method: TypeAlias = Literal["auto", "cholesky", "ldlt", "lu", "qr", "cg", "gmres"]


class SolveOptions(TypedDict, total=False):
    method: Method
    block: int
    tolerance: float
    max_iterations: int
    runtime: Runtime


@overload
def solve(a: BlockArray, b: Any, **options: Unpack[SolveOptions]) -> BlockArray: ...
@overload
def solve(a: Any, b: Any, *, report: Literal[False] = False, **options: Unpack[SolveOptions]) -> Array: ...
@overload
def solve(a: Any, b: Any, *, report: Literal[True], **options: Unpack[SolveOptions]) -> tuple[Array, Report]: ...
def solve(a: Any, b: Any, *, report: bool = False, **options: Unpack[SolveOptions]) -> Any:
    """Solves A x = b, for a vector or the columns of a matrix. With `report`, it gives x and a `Report`.

    - A NumPy array is read where it lies, and solved with scaling and refinement: by Cholesky if it is Hermitian and
      definite, by LU if it is otherwise square, and else by QR, for the least-squares solution of least norm. It warns
      if the system does not determine x. `block` is the side of a block.
    - A sparse matrix or an `HMatrix` is factored. The methods "cg" and "gmres" iterate on a sparse one instead, with
      `tolerance` and `max_iterations`.
    - A `BlockArray` gives a block array, at once.
    """
    given = completed(options, SolveOptions.__optional_keys__)
    method: Any = given["method"] or "auto"
    is_operator = is_sparse(a) or isinstance(a, LinearOperator)
    is_array = not is_operator and not isinstance(a, BlockArray)
    is_iterative = is_operator and method in ("cg", "gmres")
    for key, is_used in (("block", is_array), ("tolerance", is_iterative), ("max_iterations", is_iterative)):
        if given[key] is not None and not is_used:
            raise InvalidArgument(f"{key} does not apply to this matrix and method")

    if isinstance(a, BlockArray):
        if report:
            raise InvalidArgument("a block array is solved without waiting, and so with no report")
        return a.solve(b, method=method)
    b = as_numbers(b)
    if is_array:
        x, outcome = _solve_dense(as_numbers(a), b, method, given["block"], given["runtime"] or current_runtime())
        return (x, outcome) if report else x
    if is_sparse(a):
        a = SparseMatrix(a, dtype=scalar_type(a.dtype, b.real.dtype), runtime=given["runtime"])
    if not isinstance(a, SparseMatrix | HMatrix):
        raise TypeError(
            "a LinearOperator has no entries to factor: use SciPy's iterations, with `factors.inverse` as M"
        )
    if is_iterative:
        x, outcome = a.iterate(b, method=method, tolerance=given["tolerance"], max_iterations=given["max_iterations"])
    else:
        x, outcome = a.factor(method).solve_with_report(b)
    return (x, outcome) if report else x


def _solve_dense(a: Array, b: Array, method: str, block: int | None, runtime: Runtime) -> tuple[Array, Report]:
    if a.ndim != 2:
        raise InvalidArgument(f"a has the shape {a.shape}, and must be a matrix")
    dtype, block = scalar_type(a.dtype, b.real.dtype), positive("block", block)
    matrix = as_matrix("a", a, dtype)
    x, fields = map_columns(
        "b", b, dtype, a.shape[1], lambda b, x: _native.solve(runtime._native, matrix, b, x, method, block)
    )
    report = Report(**fields)
    if report.is_singular:
        warnings.warn("the matrix is numerically singular, so the system does not determine x", LinAlgWarning, 3)
    return x, report
