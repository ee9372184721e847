#!/usr/bin/env python3
"""Strong and weak scaling of Cholesky, as CSV and plots in target/bench.

`measured` starts real jobs with $MPIRUN, such as MPIRUN="srun --cpus-per-task=32". `simulated` needs no cluster.
Weak scaling keeps the memory per rank the same, so the size grows with the root of the ranks.
"""

from __future__ import annotations

import argparse
import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from harness import MPIRUN, Program, Row, alternate, froth, median, plot, report

Options = argparse.Namespace


def sizes(options: Options, ranks: int) -> dict[str, int]:
    """Weak scaling reaches the given size on the most ranks."""
    blocks = round(options.size / options.block * math.sqrt(ranks / max(options.ranks)))
    return {"strong": options.size, "weak": max(blocks, 1) * options.block}


def row(scaling: str, program: str, ranks: int, size: int, seconds: float) -> Row:
    rate = size**3 / 3 / seconds / ranks * 1e-9
    return {"scaling": scaling, "program": program, "ranks": ranks, "size": size, "seconds": seconds, "gflops_per_rank": rate}


def measured(options: Options) -> list[Row]:
    rows: list[Row] = []
    for ranks in options.ranks:
        for scaling, size in sizes(options, ranks).items():
            command = f"{MPIRUN} -n {ranks} {froth()} bench cholesky --size {size} --block {options.block} --repeat 1"
            runs = alternate([Program("froth", f"{command} --json {options.extra}")], options.rounds)["froth"]
            rows.append(row(scaling, "froth", ranks, size, median(runs, "seconds")))
            rows[-1] |= {key: runs[0][key] for key in ("bytes_sent", "peak_memory_bytes")}
    return rows


def simulated(options: Options) -> list[Row]:
    """A flat loop cannot split its tasks, so it gets blocks of half the side."""
    variants = {
        "flat loop": f"--flat --margin 0 --policy whole --block {options.block // 2}",
        "margin 0": f"--margin 0 --block {options.block}",
        "default": f"--block {options.block}",
    }
    cases = [
        (scaling, name, ranks, size)
        for ranks in options.ranks
        for scaling, size in sizes(options, ranks).items()
        for name in variants
    ]
    commands = [
        f"{froth()} simulate cholesky --size {size} --ranks {ranks} {variants[name]} --json {options.extra}"
        for _, name, ranks, size in cases
    ]
    # The virtual clock does not mind a busy machine. The longest simulations go first.
    distinct = list(dict.fromkeys(reversed(commands)))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = dict(zip(distinct, pool.map(lambda command: Program("froth", command).run(), distinct)))
    rows: list[Row] = []
    for (scaling, name, ranks, size), command in zip(cases, commands):
        rows.append(row(scaling, name, ranks, size, results[command]["seconds"]))
        rows[-1] |= {key: results[command][key] for key in ("visited_per_rank", "bytes_sent", "sending_seconds")}
        if name == "default":
            rows.append(row(scaling, "lower bound", ranks, size, results[command]["bound_seconds"]))
    return rows


def draw(rows: Sequence[Row], kind: str, panels: Sequence[Any]) -> None:
    for axes, scaling, value in zip(panels, ("strong", "weak"), ("seconds", "gflops_per_rank")):
        for program in dict.fromkeys(row["program"] for row in rows):
            own = [row for row in rows if (row["scaling"], row["program"]) == (scaling, program)]
            style = "k--" if program == "lower bound" else "o-"
            axes.plot([row["ranks"] for row in own], [row[value] for row in own], style, label=program)
        ticks = sorted({row["ranks"] for row in rows})
        axes.set_xscale("log", base=2)
        axes.set_xticks(ticks, [str(tick) for tick in ticks])
        axes.set(xlabel="ranks", ylabel=value.replace("_", " "), title=f"{scaling} scaling, {kind}")
    panels[0].set_yscale("log")
    panels[0].legend()
    panels[1].set_ylim(bottom=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["measured", "simulated"])
    parser.add_argument("--ranks", type=int, nargs="+", required=True)
    parser.add_argument("--size", type=int, required=True, help="for strong scaling, and for weak on the most ranks")
    parser.add_argument("--block", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--extra", default="", help='more options for froth, as in --extra="--workers 1"')
    options = parser.parse_args()
    rows = measured(options) if options.kind == "measured" else simulated(options)
    report(f"scaling-{options.kind}", rows)
    plot(f"scaling-{options.kind}", lambda panels: draw(rows, options.kind, panels), panels=2)


if __name__ == "__main__":
    main()
