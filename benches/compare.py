#!/usr/bin/env python3
"""Times froth beside its peers, in alternating rounds, and writes CSV and plots to target/bench.

The peers' packages are listed in benches/peers/Makefile. To use fewer cores, start this under taskset.
"""

from __future__ import annotations

import argparse
import glob
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence

from harness import MPIRUN, OUTPUT, ROOT, Program, Row, alternate, froth, median, peer, plot_bars, report

CORES = len(os.sched_getaffinity(0))
PATTERNS = ["chain", "independent", "stencil", "cholesky"]
OPENMP: dict[str, object] = {"OMP_NUM_THREADS": CORES, "OMP_PROC_BIND": "true"}
Options = argparse.Namespace


def bench(name: str, arguments: str, launcher: str = "") -> Program:
    return Program(name, f"{launcher} {froth()} bench {arguments} --gpus 0 --json")


def rates(case: str, programs: Sequence[Program], rounds: int) -> list[Row]:
    """Median GFLOP/s, and the first program's over each one's."""
    results = alternate(programs, rounds)
    ours = median(results[programs[0].name], "gflops")
    rows: list[Row] = []
    for name, runs in results.items():
        rate = median(runs, "gflops")
        rows.append({"case": case, "program": name, "gflops": rate, "froth_over_this": ours / rate})
        rows[-1] |= {key: runs[0][key] for key in ("library", "blas_kernel", "peak_memory_bytes") if key in runs[0]}
    return rows


def lapacks() -> dict[str, tuple[str, dict[str, object]]]:
    """The libraries of each BLAS and LAPACK, and its variables. $OPENBLAS is a library, and $AOCL a folder of them."""
    found: dict[str, tuple[str, dict[str, object]]] = {}
    found["OpenBLAS"] = os.environ.get("OPENBLAS", "libopenblas.so.0"), {"OPENBLAS_NUM_THREADS": CORES}
    if folder := os.environ.get("AOCL"):
        libraries = ":".join(glob.glob(f"{folder}/libblis-mt*.so*")[:1] + glob.glob(f"{folder}/libflame*.so*")[:1])
        found["AOCL"] = libraries, OPENMP | {"LD_LIBRARY_PATH": folder}
    return found


def against_lapack(operation: str, size: int, repeat: int, scalar: str = "f64") -> list[Program]:
    letter = {"f32": "s", "f64": "d", "c32": "c", "c64": "z"}[scalar]
    option = "" if scalar == "f64" else f"--scalar {scalar}"
    programs = [bench("froth", f"{operation} --size {size} --repeat {repeat} {option}")]
    for name, (libraries, variables) in lapacks().items():
        for variant in [operation, *{"cholesky": ["cholesky-upper"], "qr": ["qrt"]}.get(operation, [])]:
            label = name if variant == operation else f"{name}, {variant}"
            programs += [Program(label, f"{peer('any_lapack')} {libraries} {variant} {letter} {size} {repeat}", variables)]
    return programs


def cholesky(options: Options) -> None:
    rows: list[Row] = []
    for size in options.sizes or [4096, 8192]:
        starpu: dict[str, object] = {"STARPU_SCHED": "prio", "STARPU_NCPU": CORES, "STARPU_WORKERS_GETBIND": 1}
        programs = against_lapack("cholesky", size, 3)
        programs += [Program(f"StarPU {tile}", f"{peer('starpu_cholesky')} {size} {tile} 3", starpu) for tile in (512, 768)]
        rows += rates(f"n = {size}", programs, options.rounds)
    report("cholesky", rows)
    plot_bars("cholesky", rows, "gflops")


def dense(options: Options) -> None:
    rows: list[Row] = []
    for size in options.sizes or [8192]:
        for operation in ("gemm", "lu", "qr"):
            rows += rates(f"{operation} {size}", against_lapack(operation, size, 1), options.rounds)
    report("dense", rows)
    plot_bars("dense", rows, "gflops")


def scalars(options: Options) -> None:
    """The product and Cholesky in each of the four scalars."""
    rows: list[Row] = []
    for size in options.sizes or [4096]:
        for operation, side in (("gemm", size // 2), ("cholesky", size)):
            for scalar in ("f32", "f64", "c32", "c64"):
                rows += rates(f"{operation} {side} {scalar}", against_lapack(operation, side, 3, scalar), options.rounds)
    report("scalars", rows)
    plot_bars("scalars", rows, "gflops")


def ranks(options: Options) -> None:
    """Cholesky on one rank a core."""
    launcher, rows = f"{MPIRUN} --bind-to core -n {CORES}", []
    starpu = f"{launcher} --mca mpi_yield_when_idle 1 {peer('starpu_mpi_cholesky')}"
    settings: dict[str, object] = {"STARPU_NCPU": 1, "STARPU_WORKERS_GETBIND": 1, "STARPU_MPI_NDETACHED_SEND": 1000}
    for size in options.sizes or [8192]:
        programs = [bench("froth", f"cholesky --size {size} --workers 1", launcher)]
        programs += [bench("froth, one process", f"cholesky --size {size}")]
        programs += [Program(f"ScaLAPACK {b}", f"{launcher} {peer('scalapack_cholesky')} {size} {b}") for b in (128, 192)]
        programs += [Program(f"StarPU-MPI {tile}", f"{starpu} {size} {tile}", settings) for tile in (512, 768)]
        rows += rates(f"n = {size}", programs, options.rounds)
    report("ranks", rows)
    plot_bars("ranks", rows, "gflops")


def task_programs(pattern: str, count: int, grain: int) -> list[Program]:
    flat = f"tasks --pattern {pattern} --tasks {count} --grain-ns {grain}"
    openmp = Program("OpenMP", f"{peer('openmp_tasks')} {pattern} {count} {grain} 5 256", OPENMP)
    return [bench("froth", flat), bench("froth, nested", f"{flat} --nested"), openmp]


def tasks(options: Options) -> None:
    """The cost of a task that does nothing."""
    limits: dict[str, object] = {"STARPU_LIMIT_MAX_SUBMITTED_TASKS": 1000, "STARPU_LIMIT_MIN_SUBMITTED_TASKS": 500}
    limits |= {"STARPU_NCPU": CORES, "STARPU_WORKERS_GETBIND": 1}
    rows: list[Row] = []
    for pattern in PATTERNS:
        programs = task_programs(pattern, 200_000, 0)
        programs += [Program("Taskflow", f"{peer('flow_tasks')} taskflow-async {CORES} {pattern} 200000")]
        programs += [Program("StarPU", f"{peer('starpu_tasks')} {pattern} 200000 0 1", limits)]
        programs += [bench("froth, 10 times the tasks", f"tasks --pattern {pattern} --tasks 2000000 --repeat 1")]
        results = alternate(programs, options.rounds)
        for name, runs in results.items():
            cost = median(runs, "ns_per_task")
            rows.append({"case": pattern, "program": name, "ns_per_task": cost})
            rows[-1]["over_openmp"] = cost / median(results["OpenMP"], "ns_per_task")
            rows[-1]["over_taskflow"] = cost / median(results["Taskflow"], "ns_per_task")
            rows[-1]["peak_memory_bytes"] = runs[0].get("peak_memory_bytes", "")
    report("tasks", rows)
    plot_bars("tasks", rows, "ns_per_task")


def grain(options: Options) -> None:
    """The efficiency of the stencil, by the length of its tasks."""
    rows: list[Row] = []
    for length in (400, 600, 800, 1200, 1600, 2400, 4000):
        for name, runs in alternate(task_programs("stencil", 50_000, length), options.rounds).items():
            rows.append({"case": f"{length} ns", "program": name, "efficiency": median(runs, "efficiency")})
    report("grain", rows)
    plot_bars("grain", rows, "efficiency")


def narrow(options: Options) -> None:
    """The efficiency of a stencil that is only as wide as the workers, by the length of its tasks."""
    rows: list[Row] = []
    for length in (500, 1000, 2000, 4000, 8000):
        programs = [bench("froth", f"tasks --pattern stencil --width {CORES} --tasks 10000 --grain-ns {length}")]
        programs += [Program("OpenMP", f"{peer('openmp_narrow_stencil')} stencil 10000 {length} 5 256", OPENMP)]
        for name, runs in alternate(programs, options.rounds).items():
            rows.append({"case": f"{length} ns", "program": name, "efficiency": median(runs, "efficiency")})
    report("narrow", rows)
    plot_bars("narrow", rows, "efficiency")


def split(options: Options) -> None:
    """The cost of a split, beside that of an OpenMP task."""
    programs = [bench("froth", "fib --size 25"), bench("froth, all in the graph", "fib --size 23 --policy whole")]
    results = alternate([*programs, task_programs("independent", 200_000, 0)[-1]], options.rounds)
    costs = {name: median(runs, "ns_per_task" if name == "OpenMP" else "ns_per_split") for name, runs in results.items()}
    rows = [{"case": "fib", "program": name, "ns": cost, "over_openmp": cost / costs["OpenMP"]} for name, cost in costs.items()]
    report("split", rows)
    plot_bars("split", rows, "ns")


def policy(options: Options) -> None:
    """The default policy, with and without learnt models, beside fixed grains: the least time of each."""
    rows: list[Row] = []
    for size in options.sizes or [1024, 2048, 4096, 8192]:
        arguments = f"cholesky --size {size} --repeat 1"
        with tempfile.TemporaryDirectory() as cache:
            programs = [bench("auto", arguments), bench("auto, first run", arguments)]
            programs[0].variables, programs[1].variables = {"FROTH_MODEL_CACHE": f"{cache}/models"}, {"FROTH_MODEL_CACHE": "off"}
            programs += [bench(f"size:{side}", f"{arguments} --policy size:{side}") for side in (128, 256, 512, 1024)]
            results = alternate(programs, 3 * options.rounds)
        least = {name: min(run["seconds"] for run in runs) for name, runs in results.items()}
        best = min(seconds for name, seconds in least.items() if name.startswith("size"))
        rows += [{"case": f"n = {size}", "program": name, "seconds": s, "over_best_fixed": s / best} for name, s in least.items()]
    report("policy", rows)
    plot_bars("policy", rows, "over_best_fixed")


def hmat(options: Options) -> None:
    """Assembly and factorization of a covariance on a sphere, beside hmat-oss, which has one thread."""
    rows: list[Row] = []
    for size in options.sizes or [20_000, 50_000]:
        arguments = f"hmat --size {size} --length 0.1 --nugget 0.01 --tolerance 1e-4 --workers"
        programs = [bench("froth", f"{arguments} 1"), bench("froth, 2 workers", f"{arguments} 2")]
        programs += [bench("froth, 2 ranks", f"{arguments} 1", f"{MPIRUN} --bind-to core -n 2")]
        results = alternate([*programs, Program("hmat-oss", f"{peer('hmat_gp')} {size} 0.1 0.01 1e-4 1")], options.rounds)
        for name, runs in results.items():
            seconds, log_det = median(runs, "seconds"), runs[0].get("log_det") or runs[0]["logdet"]
            rows.append({"case": f"n = {size}", "program": name, "seconds": seconds})
            rows[-1] |= {"over_froth": seconds / median(results["froth"], "seconds"), "log_det": f"{log_det:.3f}"}
            rows[-1] |= {key: runs[0][key] for key in ("residual", "stored_bytes")}
    report("hmat", rows)
    plot_bars("hmat", rows, "seconds")


def helmholtz(options: Options) -> None:
    """A complex symmetric matrix and 360 waves, beside hmat-oss at 1e-4. Froth gets a tolerance that leaves no more residual."""
    rows: list[Row] = []
    for shape, own_size, wavenumber in [("sphere", 20_000, 12), ("plates", 16_000, 10)]:
        for size in options.sizes or [own_size]:
            other = Program("hmat-oss", f"{peer('hmat_helmholtz')} {shape} {size} {wavenumber} 1e-4 360")
            goal, tolerance = median(alternate([other], 1)["hmat-oss"], "residual"), 1e-4
            case = f"helmholtz --shape {shape} --size {size} --wavenumber {wavenumber}"
            # The residual follows the tolerance, so a step or two find it.
            for attempt in range(6):
                trial = bench("froth", f"{case} --tolerance {tolerance} --rhs 1")
                residual = median(alternate([trial], 1)["froth"], "residual")
                if residual <= goal and (attempt > 0 or residual > 0.9 * goal):
                    break
                tolerance = float(f"{0.97 * tolerance * goal / residual:.3g}")
            arguments = f"{case} --tolerance {tolerance} --rhs 360 --workers"
            programs = [bench("froth", f"{arguments} 1"), bench("froth, 2 workers", f"{arguments} 2")]
            programs += [bench("froth, 2 ranks", f"{arguments} 1", f"{MPIRUN} --bind-to core -n 2")]
            results = alternate([*programs, other], options.rounds)
            for name, runs in results.items():
                rows.append({"case": f"{shape}, n = {size}", "program": name, "tolerance": runs[0].get("tolerance", 1e-4)})
                for key in ("seconds", "solve_seconds"):
                    rows[-1] |= {key: median(runs, key), f"{key}_over_froth": median(runs, key) / median(results["froth"], key)}
                rows[-1] |= {key: runs[0][key] for key in ("residual", "stored_bytes", "echo")}
    report("helmholtz", rows)
    plot_bars("helmholtz", rows, "seconds")


def contract(options: Options) -> None:
    """Contractions beside `numpy.einsum`, and their rates beside that of a plain product."""
    rows: list[Row] = []
    for spec, size in [("ik,kj->ij", 3072), ("ijk,kl->ijl", 320), ("bik,bkj->bij", 320), ("ikb,kjb->ijb", 320), ("ikl,lkj->ij", 320), ("ijmn,mnkl->ijkl", 56),
                       ("imjn,lnkm->ijkl", 56), ("ij,jk,kl->il", 2048)]:
        programs = [bench("froth", f"contract --spec {spec} --size {size}"), bench("gemm", "gemm --size 3072")]
        programs += [Program("NumPy", f"{sys.executable} {ROOT}/benches/peers/numpy_einsum.py {spec} {size} 3", {"OPENBLAS_NUM_THREADS": CORES})]
        results = alternate(programs, options.rounds)
        rate, seconds = median(results["froth"], "gflops"), median(results["froth"], "seconds")
        rows.append({"case": f"{spec} {size}", "gflops": rate, "over_gemm": rate / median(results["gemm"], "gflops")})
        rows[-1]["numpy_seconds_over_froth"] = median(results["NumPy"], "seconds") / seconds
    report("contract", rows)


def heat(options: Options) -> None:
    """Time steps with halos on one rank a core, beside a hand-written MPI program, whose bits they must have."""
    launcher, rows = f"{MPIRUN} --bind-to core -n {CORES}", []
    for size, dimensions in [(size, 2) for size in options.sizes] if options.sizes else [(4096, 2), (256, 3)]:
        arguments = f"heat --size {size} --dimensions {dimensions} --steps 200 --repeat 1 --workers 1"
        programs = [bench("froth", arguments, launcher), bench("froth, no replay", f"{arguments} --no-replay", launcher)]
        results = alternate([*programs, Program("MPI", f"{launcher} {peer('mpi_heat')} {size} 200 1 {dimensions}")], options.rounds)
        if len(checksums := {run["checksum"] for runs in results.values() for run in runs}) > 1:
            raise SystemExit(f"the checksums differ: {sorted(checksums)}")
        for name, runs in results.items():
            rate = median(runs, "cells_per_second")
            rows.append({"case": f"{size}^{dimensions}", "program": name, "cells_per_second": rate})
            rows[-1]["over_mpi"] = rate / median(results["MPI"], "cells_per_second")
    report("heat", rows)
    plot_bars("heat", rows, "cells_per_second")


def poisson(options: Options) -> None:
    """Conjugate gradients with Jacobi's preconditioner on one rank a core, beside PETSc."""
    launcher, rows = f"{MPIRUN} --bind-to core -n {CORES}", []
    for side in options.sizes or [100]:
        petsc = f"{launcher} {peer('petsc_poisson')} {side} -ksp_type cg -pc_type jacobi"
        programs = [bench("froth", f"poisson --size {side} --method cg --repeat 1 --workers 1", launcher)]
        programs += [Program("PETSc", petsc), Program("PETSc, natural norm", f"{petsc} -ksp_norm_type natural")]
        results = alternate(programs, options.rounds)
        for name, runs in results.items():
            seconds = median(runs, "seconds")
            rows.append({"case": f"side {side}", "program": name, "seconds": seconds, "iterations": runs[0]["iterations"]})
            rows[-1]["over_froth"] = seconds / median(results["froth"], "seconds")
    report("poisson", rows)
    plot_bars("poisson", rows, "seconds")


def sparse(options: Options) -> None:
    """Ordering, a sparse Cholesky factorization and a solve, beside CHOLMOD, and beside MUMPS on one rank a core."""
    launcher, rows = f"{MPIRUN} --bind-to core -n {CORES}", []
    blas: dict[str, object] = {"LD_PRELOAD": os.environ.get("OPENBLAS", "")}
    for side in options.sizes or [40, 64]:
        arguments = f"poisson --size {side} --method sparse --repeat 1"
        mumps = f"{launcher} {peer('petsc_poisson')} {side} -ksp_type preonly -pc_type cholesky -pc_factor_mat_solver_type mumps"
        programs = [bench("froth", arguments), bench("froth, ranks", f"{arguments} --workers 1", launcher)]
        programs += [Program("CHOLMOD", f"{peer('cholmod_poisson')} {side}", blas | {"OPENBLAS_NUM_THREADS": CORES, "OMP_THREAD_LIMIT": 1})]
        programs += [Program(f"MUMPS, {name}", f"{mumps} -mat_mumps_icntl_7 {code}", blas) for name, code in (("Scotch", 3), ("PORD", 4))]
        results = alternate(programs, options.rounds)
        for name, runs in results.items():
            seconds = median(runs, "seconds")
            rows.append({"case": f"side {side}", "program": name, "seconds": seconds})
            rows[-1]["over_froth"] = seconds / median(results["froth"], "seconds")
            details = ("order_seconds", "factor_seconds", "factor_entries", "peak_memory_bytes")
            rows[-1] |= {key: median(runs, key) for key in details if key in runs[0]}
    report("sparse", rows)
    plot_bars("sparse", rows, "seconds")


def spsolve(options: Options) -> None:
    """All of `froth solve` on unsymmetric and indefinite systems on flat grids, beside SciPy's solver alone."""
    rows: list[Row] = []
    for size in options.sizes or [100_000]:
        for system in ("convection", "shifted", "kkt"):
            path = OUTPUT / f"{system}-{size}.mtx"
            programs = [Program("SciPy", f"{sys.executable} {ROOT}/benches/peers/scipy_spsolve.py {system} 2 {size} {path}")]
            programs += [Program("froth", f"{froth()} solve {path} --method sparse --gpus 0 --json")]
            results = alternate(programs, options.rounds)
            for name, runs in results.items():
                seconds = median(runs, "seconds")
                rows.append({"case": f"{system} {size}", "program": name, "seconds": seconds})
                rows[-1]["over_froth"] = seconds / median(results["froth"], "seconds")
                rows[-1] |= {key: runs[0][key] for key in ("solution_norm", "componentwise_error")}
    report("spsolve", rows)
    plot_bars("spsolve", rows, "seconds")


def latency(options: Options) -> None:
    """A step of a stencil with one cell on each of two ranks, beside plain MPI."""
    launcher, stencil = f"{MPIRUN} --bind-to core -n 2", "--pattern stencil --width 2 --workers 1"
    programs = [bench("froth", f"tasks {stencil}", launcher), bench("froth, replayed", f"loop {stencil} --rounds 1000", launcher)]
    rows: list[Row] = []
    for name, runs in alternate([*programs, Program("MPI", f"{launcher} {peer('mpi_stencil')} 500000")], options.rounds).items():
        key = "replayed_ns_per_step" if name == "froth, replayed" else "ns_per_step"
        rows.append({"case": "2 ranks", "program": name, "ns_per_step": median(runs, key)})
    report("latency", rows)
    plot_bars("latency", rows, "ns_per_step")


def loop(options: Options) -> None:
    """The cost of a task that does nothing, replayed in rounds of 2,048, beside a second run of oneTBB's graph."""
    rows: list[Row] = []
    for pattern in PATTERNS:
        programs = [bench("froth", f"loop --pattern {pattern} --tasks 2048 --rounds 1000 --repeat 1")]
        programs += [Program("oneTBB", f"{peer('flow_tasks')} tbb-rerun {CORES} {pattern} 2048 0 201")]
        for name, runs in alternate(programs, options.rounds).items():
            cost = median(runs, "replayed_ns_per_task" if name == "froth" else "ns_per_task")
            rows.append({"case": pattern, "program": name, "ns_per_task": cost})
    report("loop", rows)
    plot_bars("loop", rows, "ns_per_task")


def gpu(options: Options) -> None:
    """Cholesky from host memory back to host memory, beside cuSOLVER copying only the lower triangle."""
    if not shutil.which("nvcc") or not shutil.which("nvidia-smi"):
        print("gpu: not run, because it needs a GPU and nvcc")
        return
    ours = os.environ.get("FROTH_GPU_BENCH", f"cargo bench -q --manifest-path {ROOT}/Cargo.toml --bench gpu --")
    rows: list[Row] = []
    for size in options.sizes or [32768]:
        programs = [Program(case, f"{ours} real {size} {case}") for case in ("pinned", "array", "rows", "quarter")]
        results = alternate([*programs, Program("cuSOLVER", f"{peer('cusolver_cholesky')} {size}")], options.rounds)
        for case in programs:
            key = "pageable_lower_s" if case.name in ("array", "rows") else "pinned_lower_s"
            times = {"froth": median(results[case.name], "seconds"), "cuSOLVER": median(results["cuSOLVER"], key)}
            for name, seconds in times.items():
                rows.append({"case": f"{case.name} {size}", "program": name, "seconds": seconds})
                rows[-1]["over_froth"] = seconds / times["froth"]
    report("gpu", rows)
    plot_bars("gpu", rows, "seconds")


COMPARISONS: dict[str, Callable[[Options], None]] = {
    comparison.__name__: comparison
    for comparison in (cholesky, dense, scalars, ranks, tasks, grain, narrow, split, policy, hmat, helmholtz, contract, heat, poisson, sparse, spsolve, latency, loop, gpu)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(COMPARISONS)} [default: all]")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--sizes", type=int, nargs="+", help="in place of each comparison's own")
    options = parser.parse_args()
    if unknown := set(options.names) - set(COMPARISONS):
        parser.error(f"no comparison is called {', '.join(sorted(unknown))}")
    for name in options.names or COMPARISONS:
        COMPARISONS[name](options)


if __name__ == "__main__":
    main()
