"""Kinds of task, and the parts of block arrays that tasks take."""

import ctypes
from _ctypes import CFuncPtr
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._arrays import Array, positive
from ._errors import InvalidArgument
from ._runtime import Runtime, current_runtime

Mode: TypeAlias = Literal["in", "inout", "out", "commute"]
Index: TypeAlias = slice | tuple[slice, slice]


class Part:
    """A box of a block array, such as `a[:100, 50:]`. `rows` and `columns` are the ranges that it covers there."""

    def __init__(self, described: "_native.PartTuple", owner: tuple[Runtime, _native.Object] | None = None) -> None:
        self._described, self._owner = described, owner
        _, (row, column), self.shape = described
        self.rows, self.columns = range(row, row + self.shape[0]), range(column, column + self.shape[1])

    def __getitem__(self, index: Index) -> "Part":
        slices = index if isinstance(index, tuple) else (index, slice(None))
        if len(slices) != 2 or not all(isinstance(each, slice) and each.step in (None, 1) for each in slices):
            raise InvalidArgument("a part is cut by one or two slices with no step, such as [2:5, :]")
        rows, columns = self.rows[slices[0]], self.columns[slices[1]]
        return Part((self._described[0], (rows.start, columns.start), (len(rows), len(columns))), self._owner)

    def to_numpy(self) -> Array:
        """Waits for the tasks that write this part alone, and gives every rank a copy."""
        if self._owner is None:
            raise InvalidArgument("a split body sees shapes, never entries")
        entries = np.empty(self.shape, self._owner[1].dtype, order="F")
        _native.to_array(self._owner[1], self._described[1], entries)
        return entries

    def __repr__(self) -> str:
        return f"Part[{self.rows.start}:{self.rows.stop}, {self.columns.start}:{self.columns.stop}]"


def _compiled(function: Any) -> tuple[int, Any] | None:
    """The address of a ctypes function or of a Numba cfunc, with the object that keeps it valid."""
    pointer = getattr(function, "ctypes", function)
    if not isinstance(pointer, CFuncPtr):
        return None
    if (address := ctypes.cast(pointer, ctypes.c_void_p).value) is None:
        raise InvalidArgument("a compiled kernel is a null pointer")
    return address, function


class Kind:
    """The code of a task. It has a mode for each part that a task takes; any further arguments are plain values.

    - `cpu(*arrays, *values)` runs a task whole, and changes in place the arrays that it may write. They are copies.
    - `split(split, *parts, *values)` replaces it with smaller tasks that compute the same. It must be deterministic.
    - `cost(*parts, *values)` estimates its work, in floating-point operations or the like.

    `cpu` may be a ctypes function or a Numba cfunc instead, which runs in place and without the GIL:

        int kernel(T **data, const int64_t *shapes, const double *values)

    Part k is column-major at `data[k]`, and `shapes[3k:3k+3]` are its rows, columns and leading dimension. It returns
    0, or else fails. `cuda` is the same on device memory, with the CUstream as a fourth argument. T is `dtype`, which
    is then float64 by default.
    """

    def __init__(
        self,
        name: str,
        modes: Sequence[Mode],
        *,
        cpu: Callable[..., object] | None = None,
        cuda: Callable[..., object] | None = None,
        split: Callable[..., object] | None = None,
        cost: Callable[..., float] | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.name, self.modes = name, (modes,) if isinstance(modes, str) else tuple(modes)
        compiled, on_gpu = _compiled(cpu), _compiled(cuda)
        if cuda is not None and on_gpu is None:
            raise TypeError("a CUDA kernel must be a ctypes function or a Numba cfunc")
        if dtype is None and (compiled or on_gpu):
            dtype = np.float64
        given = {
            "name": name,
            "modes": self.modes,
            "dtype": None if dtype is None else np.dtype(dtype).name,
            "python": None if compiled else cpu,
            "compiled": compiled,
            "cuda": on_gpu,
            "split": split and (lambda body, parts, values: split(Split(body), *map(Part, parts), *values)),
            "cost": cost and (lambda parts, values: cost(*map(Part, parts), *values)),
        }
        self._native = _native.Kind(given)

    def _divide(self, arguments: tuple[Any, ...]) -> tuple[list[Part], tuple[Any, ...]]:
        """The parts and the values of a submission."""
        parts = [getattr(argument, "part", argument) for argument in arguments[: len(self.modes)]]
        if len(parts) < len(self.modes) or not all(isinstance(part, Part) for part in parts):
            raise TypeError(f"the first {len(self.modes)} arguments of {self.name} must be block arrays or parts")
        return parts, arguments[len(self.modes) :]


def submit(kind: Kind, *arguments: Any, priority: int = 0) -> None:
    """Submits a task, and returns at once. Tasks run in any order that gives the result of running them one by one."""
    parts, values = kind._divide(arguments)
    runtime = next((part._owner[0] for part in parts if part._owner), None) or current_runtime()
    kind._native.submit(runtime._native, [part._described for part in parts], values, priority)


class Split:
    """What a split body submits to. It serves until the body returns."""

    def __init__(self, native: _native.Split) -> None:
        self._native = native

    def submit(self, kind: Kind, *arguments: Any, priority: int = 0) -> None:
        """Submits a child, on parts inside those of the task, or on temporaries."""
        parts, values = kind._divide(arguments)
        self._native.submit(kind._native, [part._described for part in parts], values, priority)

    def tiles(self, part: Part, side: int | None = None) -> NDArray[Any]:
        """Cuts a part along the borders of blocks, into a 2-D array of parts of at most this side.

        The default is about half of the task, the same for all its parts. A task of single entries then gets no tiles,
        and is left whole.
        """
        rows = self._native.tiles(part._described, positive("side", side))
        tiles = np.empty((len(rows), len(rows[0]) if rows else 0), object)
        for i, j in np.ndindex(tiles.shape):
            tiles[i, j] = Part(rows[i][j])
        return tiles

    def temporary(self, shape: tuple[int, int], *, near: int = 0) -> Part:
        """Zeros for the children, with the dtype and the rank of the task's part at the index `near`."""
        return Part(self._native.temporary(shape, near))

    def decline(self) -> None:
        """Leaves the task whole, and forgets what the body has submitted."""
        self._native.decline()
