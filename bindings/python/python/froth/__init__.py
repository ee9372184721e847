"""Dense, sparse and hierarchical solvers, contractions and dividable tasks, on cores, GPUs and MPI ranks.

Under mpirun every rank makes the same calls with the same arrays, and gets the same results and the same exceptions.

Only the names here are public. Objects of BlockArray, Part, Split, Report, Simulation and the classes of factors come
from froth's calls: their constructors are private.
"""

from . import _native
from ._blocks import BlockArray, DenseFactors, cholesky, distribute, from_function, zeros
from ._einsum import einsum
from ._errors import Error, InvalidArgument, NotConverged, NotPositiveDefinite, Singular
from ._factors import Factors, Report
from ._gp import GaussianProcess
from ._hmatrix import HFactors, HMatrix, HMatrixOptions, Points
from ._runtime import Runtime, Simulation, current_runtime, simulate
from ._solve import solve
from ._sparse import SparseMatrix
from ._tasks import Kind, Part, Split, submit

__version__: str = _native.VERSION

__all__ = [
    "BlockArray",
    "DenseFactors",
    "Error",
    "Factors",
    "GaussianProcess",
    "HFactors",
    "HMatrix",
    "HMatrixOptions",
    "InvalidArgument",
    "Kind",
    "NotConverged",
    "NotPositiveDefinite",
    "Part",
    "Points",
    "Report",
    "Runtime",
    "Simulation",
    "Singular",
    "SparseMatrix",
    "Split",
    "cholesky",
    "current_runtime",
    "distribute",
    "einsum",
    "from_function",
    "simulate",
    "solve",
    "submit",
    "zeros",
]

# Tracebacks and pickles name these, and must not depend on the private modules.
for _class in (Error, InvalidArgument, NotConverged, NotPositiveDefinite, Singular, Report, Simulation):
    _class.__module__ = __name__
