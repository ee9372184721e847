"""Runtimes, real and simulated, and which one a call uses."""

import atexit
import operator
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, Self, TypeAlias, TypedDict, TypeVar, Unpack

from . import _native
from ._errors import InvalidArgument

Path: TypeAlias = str | os.PathLike[str]
_T = TypeVar("_T")


class Communicator(Protocol):
    """A communicator of mpi4py."""

    def py2f(self) -> int: ...
    def Is_inter(self) -> bool: ...


class Settings(TypedDict, total=False):
    """The settings of a runtime. The defaults, and further settings, come from the FROTH_* variables."""

    workers: int
    gpus: int
    memory: int
    disk: Path
    policy: str
    scheduler: str
    trace: Path


def completed(options: Any, keys: frozenset[str]) -> dict[str, Any]:
    """Keyword arguments with None for those that are left out. Unknown ones are refused, as Python would."""
    if unknown := options.keys() - keys:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    return {key: options.get(key) for key in keys}


def _checked(settings: Settings) -> dict[str, Any]:
    given = completed(settings, Settings.__optional_keys__)
    for name in ("workers", "gpus", "memory"):
        if given[name] is not None and operator.index(given[name]) < 0:
            raise InvalidArgument(f"{name} is {given[name]}, and must not be negative")
    return given


class _Entered(threading.local):
    def __init__(self) -> None:
        self.runtimes: list[Runtime] = []


_entered = _Entered()
_default: "Runtime | None" = None
_default_lock = threading.Lock()


class Runtime:
    """Workers, GPUs and ranks: those of `communicator`, or else those that a launcher such as mpirun started.

    Inside `with Runtime(...):` new objects belong to it, and it is closed at the end. Elsewhere they belong to a
    runtime that starts at its first use, unless a call is given `runtime=`.
    """

    def __init__(self, communicator: Communicator | None = None, **settings: Unpack[Settings]) -> None:
        if communicator is not None and (not communicator or communicator.Is_inter()):
            raise InvalidArgument("the communicator must be a live intra-communicator")
        handle = None if communicator is None else communicator.py2f()
        self._adopt(_native.Runtime(_checked(settings), handle))

    def _adopt(self, native: _native.Runtime) -> Self:
        self._native = native
        self.rank, self.ranks, self.workers = native.place
        self._is_closed = False
        return self

    def wait(self) -> None:
        """Waits for all tasks, and raises the earliest failure that no call has raised yet."""
        self._native.wait()

    def close(self) -> None:
        """Waits as `wait` does, and ends the runtime and its objects."""
        self._is_closed = True
        self._native.close()

    def __enter__(self) -> Self:
        _entered.runtimes.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _entered.runtimes.remove(self)
        self.close()


def current_runtime() -> Runtime:
    """The runtime of this thread's innermost `with`, or else the default one, which this starts if need be."""
    global _default
    if _entered.runtimes:
        return _entered.runtimes[-1]
    with _default_lock:
        if _default is None or _default._is_closed:
            _default = Runtime()
        return _default


atexit.register(_native.shut_down)


@dataclass(frozen=True, kw_only=True)
class Simulation(Generic[_T]):
    """The outcome of `simulate`: what the program returned on each rank, and times on the virtual clock."""

    results: list[_T]
    seconds: float
    bound_seconds: float
    critical_path_seconds: float
    sending_seconds: float


def simulate(
    program: Callable[[Runtime], _T],
    *,
    ranks: int,
    core_gflops: float = 50.0,
    gpu_gflops: float = 50_000.0,
    network_gbs: float = 12.5,
    latency_us: float = 2.0,
    seed: int | None = None,
    **settings: Unpack[Settings],
) -> Simulation[_T]:
    """Runs `program(runtime)` on simulated ranks, as if inside `with runtime`.

    By default it predicts the time: no kernel runs, and data reads as zeros. With a `seed` it is a test instead, of
    the real kernels on real data under a hostile schedule.
    """

    def run_rank(native: _native.Runtime) -> _T:
        runtime = Runtime.__new__(Runtime)._adopt(native)
        _entered.runtimes.append(runtime)
        try:
            return program(runtime)
        finally:
            _entered.runtimes.remove(runtime)

    machine = {
        "ranks": ranks,
        "seed": seed,
        "core_gflops": core_gflops,
        "gpu_gflops": gpu_gflops,
        "network_gbs": network_gbs,
        "latency_us": latency_us,
    }
    return Simulation(**_native.simulate(run_rank, machine, _checked(settings)))
