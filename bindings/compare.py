"""Times the bindings beside Rust and SciPy, in alternating rounds, and prints the medians.

It needs the package, and `make install` on PATH and PKG_CONFIG_PATH.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import froth
import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

HERE = Path(__file__).parent
Indices = NDArray[np.intp]


def output(*command: object, **variables: str) -> str:
    return subprocess.check_output([str(word) for word in command], env=os.environ | variables, text=True, cwd=HERE)


def timed(work: Callable[..., object], *arguments: Any, **options: Any) -> float:
    # OpenBLAS's threads spin for a while after their work.
    time.sleep(0.5)
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def compare(case: str, rounds: int, programs: dict[str, Callable[[], float]]) -> None:
    runs = [[program() for program in programs.values()] for _ in range(rounds)]
    medians = [statistics.median(seconds) for seconds in zip(*runs, strict=True)]
    for name, median in zip(programs, medians, strict=True):
        print(f"{case}, {name}: {median:.3f} s, {median / medians[0]:.2f} of the first", flush=True)


def solve(rounds: int, size: int = 8192) -> None:
    random = np.random.default_rng(0)
    a, b = random.standard_normal((size, size)), random.standard_normal(size)
    for case in ("general", "positive definite"):
        programs = {"SciPy": partial(timed, scipy.linalg.solve, a, b), "froth": partial(timed, froth.solve, a, b)}
        compare(f"solve, {case}", rounds, {**programs})
        a = a + a.T + size * np.eye(size)


def einsum(rounds: int) -> None:
    random = np.random.default_rng(0)
    cases = [("ik,kj->ij", 3072), ("ijk,kl->ijl", 320), ("bik,bkj->bij", 320), ("imjn,lnkm->ijkl", 56)]
    for expression, extent in cases:
        operands = [random.random((extent,) * len(term)) for term in expression.split("->")[0].split(",")]
        programs: dict[str, Callable[..., object]] = {"NumPy": np.einsum, "froth": froth.einsum}
        timers = {name: partial(timed, call, expression, *operands, optimize=True) for name, call in programs.items()}
        compare(expression, rounds, {**timers})


def hmatrix(rounds: int, size: int = 50_000) -> None:
    """The matrix of `froth bench hmat`, assembled and factored."""
    z, angle = 1 - (2 * np.arange(size) + 1) / size, np.arange(size) * np.pi * (3 - 5**0.5)
    points = np.stack([np.sqrt(1 - z * z) * np.cos(angle), np.sqrt(1 - z * z) * np.sin(angle), z], axis=1)

    def plain(rows: Indices, columns: Indices) -> Any:
        distances = np.linalg.norm(points[rows, None] - points[columns], axis=2)
        return np.exp(-10 * distances) + 0.01 * (rows[:, None] == columns)

    def with_cdist(rows: Indices, columns: Indices) -> Any:
        return np.exp(-10 * cdist(points.take(rows, 0), points.take(columns, 0))) + 0.01 * (rows[:, None] == columns)

    def entries(rows: Indices, columns: Indices) -> Any:
        return np.exp(-10 * np.linalg.norm(points[rows] - points[columns], axis=1)) + 0.01 * (rows == columns)

    def in_python(block: Callable[[Indices, Indices], Any], **options: Any) -> object:
        return froth.HMatrix(points, block, symmetric=True, tolerance=1e-4, **options).factor()

    def in_rust() -> float:
        return float(json.loads(output("froth", "bench", "hmat", "--size", size, "--json"))["seconds"])

    programs: dict[str, Callable[[], float]] = {
        "Rust": in_rust,
        "cdist": partial(timed, in_python, with_cdist),
        "cdist and entries": partial(timed, in_python, with_cdist, entries=entries),
        "broadcasting": partial(timed, in_python, plain),
    }
    compare("H-matrix", rounds, programs)


def cholesky(rounds: int, size: int = 8192) -> None:
    """The recursive Cholesky factorization on OpenBLAS."""
    built = output("cargo", "build", "--release", "-p", "froth", "--bench", "blas_cholesky", "--message-format=json")
    programs_built = (json.loads(line).get("executable") or "" for line in built.splitlines())
    in_rust = next(path for path in programs_built if "blas_cholesky" in path)
    with tempfile.TemporaryDirectory() as folder:
        flags = shlex.split(output("pkg-config", "--cflags", "--libs", "froth", "openblas", "lapacke"))
        output("cc", "-O2", "c/examples/cholesky.c", "-o", f"{folder}/cholesky", *flags)

        def run(program: str, policy: str) -> float:
            return float(output(program, size, OPENBLAS_NUM_THREADS="1", FROTH_POLICY=policy).split()[0])

        for policy in ("auto", "size:64"):
            programs = {"Rust": partial(run, in_rust, policy), "C": partial(run, f"{folder}/cholesky", policy)}
            compare(f"Cholesky, {policy}", rounds, {**programs})


if __name__ == "__main__":
    comparisons = {each.__name__: each for each in (solve, einsum, hmatrix, cholesky)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=comparisons)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    comparisons[arguments.name](arguments.rounds)
