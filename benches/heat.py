#!/usr/bin/env python3
"""Compares `froth bench heat` with the hand-written peers/mpi_heat.c, in alternating runs, and checks that their bits agree."""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent


def run(command: list[str]) -> tuple[float, str]:
    """The cells per second and the checksum that a command prints."""
    result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return result["cells_per_second"], result["checksum"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--froth", default=str(HERE.parent / "target/release/froth"), help="the program to measure")
    parser.add_argument("--mpirun", default="mpirun --bind-to core", help="the launcher and its options")
    parser.add_argument("--ranks", type=int, default=2, help="each has one core")
    parser.add_argument("--size", type=int, default=4096, help="cells along a side")
    parser.add_argument("--steps", type=int, default=200, help="time steps")
    parser.add_argument("--rounds", type=int, default=5, help="runs of each program")
    options = parser.parse_args()

    launch = [*shlex.split(options.mpirun), "-n", str(options.ranks)]
    size, steps = str(options.size), str(options.steps)
    froth = [options.froth, "bench", "heat", "--size", size, "--steps", steps, "--repeat", "1"]
    froth += ["--workers", "1", "--gpus", "0", "--json"]
    with tempfile.TemporaryDirectory() as folder:
        peer = str(Path(folder) / "mpi_heat")
        subprocess.run(["mpicc", "-O3", "-march=native", str(HERE / "peers/mpi_heat.c"), "-o", peer], check=True)
        programs = {"MPI by hand": [peer, size, steps, "1"], "froth": froth, "froth, no replay": [*froth, "--no-replay"]}
        rounds = [{name: run(launch + command) for name, command in programs.items()} for _ in range(options.rounds)]

    print(f"{'':18}{'Mcells/s':>10}{'ratio':>8}  range of the ratio")
    for name in programs:
        rate = statistics.median(results[name][0] for results in rounds)
        ratios = [results[name][0] / results["MPI by hand"][0] for results in rounds]
        print(f"{name:18}{rate / 1e6:10.0f}{statistics.median(ratios):8.2f}  {min(ratios):.2f} to {max(ratios):.2f}")
    checksums = {checksum for results in rounds for _, checksum in results.values()}
    if len(checksums) > 1:
        sys.exit(f"the checksums differ: {sorted(checksums)}")
    print("checksum", *checksums)


if __name__ == "__main__":
    main()
