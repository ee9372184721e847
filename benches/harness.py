"""What the benchmark scripts share: building, running programs in alternating rounds, and writing CSV and plots."""

from __future__ import annotations

import csv
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
OUTPUT = Path(os.environ.get("BENCH_OUTPUT", ROOT / "target" / "bench"))

# The launcher, up to its -n. The default suits one machine with Open MPI.
MPIRUN = os.environ.get(
    "MPIRUN",
    "mpirun --allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo",
)

Result = dict[str, Any]
Row = dict[str, Any]


def froth() -> str:
    """The binary that $FROTH names, or else a release build of this checkout."""
    if "FROTH" not in os.environ:
        subprocess.run(["cargo", "build", "--release", "--features", "mpi,hwloc"], cwd=ROOT, check=True)
        os.environ["FROTH"] = str(ROOT / "target" / "release" / "froth")
    return os.environ["FROTH"]


def peer(name: str) -> str:
    """A peer program in the folder that $PEERS names, or else built from benches/peers."""
    if "PEERS" in os.environ:
        return str(Path(os.environ["PEERS"]) / name)
    folder = ROOT / "target" / "peers"
    subprocess.run(["make", "-s", "-C", str(ROOT / "benches" / "peers"), f"BUILD={folder}", name], check=True)
    return str(folder / name)


@dataclass
class Program:
    """A command that prints one JSON object."""

    name: str
    command: str
    variables: dict[str, object] = field(default_factory=dict)

    def run(self) -> Result:
        # These two would keep OpenBLAS from choosing its best kernels.
        environment = {k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
        environment |= {"OPENBLAS_NUM_THREADS": "1", "STARPU_SILENT": "1", "STARPU_HOME": str(OUTPUT)}
        environment |= {key: str(value) for key, value in self.variables.items()}
        OUTPUT.mkdir(parents=True, exist_ok=True)
        ended = subprocess.run(self.command.split(), env=environment, capture_output=True, text=True, check=False)
        if ended.returncode != 0:
            sys.exit(f"{self.command} failed with status {ended.returncode}:\n{ended.stderr}")
        return json.loads(ended.stdout.splitlines()[-1])


def alternate(programs: Sequence[Program], rounds: int) -> dict[str, list[Result]]:
    """Runs each program once a round, so that a machine's slow spells fall on all alike."""
    results: dict[str, list[Result]] = {program.name: [] for program in programs}
    for _ in range(rounds):
        for program in programs:
            results[program.name].append(program.run())
    return results


def median(results: Sequence[Result], key: str) -> float:
    return float(statistics.median(result[key] for result in results))


def report(name: str, rows: Sequence[Row]) -> None:
    """Prints a table, and saves it as CSV."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    cells = [[f"{v:.4g}" if isinstance(v := row.get(column, ""), float) else str(v) for column in columns] for row in rows]
    widths = [max(len(line[at]) for line in [columns, *cells]) for at in range(len(columns))]
    print(f"\n{name}")
    for line in [columns, *cells]:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths)).rstrip(), flush=True)
    OUTPUT.mkdir(parents=True, exist_ok=True)
    with open(OUTPUT / f"{name}.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows(rows)


def plot(name: str, draw: Callable[[Sequence[Any]], None], panels: int = 1) -> None:
    """Saves what `draw` puts on that many axes, if matplotlib is installed."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        print(f"matplotlib is not installed, so {name}.png is not drawn")
        return
    figure = Figure(figsize=(max(7, 5 * panels), 3.8), layout="constrained")
    draw(figure.subplots(1, panels, squeeze=False)[0])
    figure.savefig(OUTPUT / f"{name}.png", dpi=90)


def plot_bars(name: str, rows: Sequence[Row], value: str) -> None:
    """One group of bars per `case`, and one bar per `program`."""
    cases, programs = ([*dict.fromkeys(row[key] for row in rows)] for key in ("case", "program"))

    def draw(panels: Sequence[Any]) -> None:
        width = 0.8 / len(programs)
        for at, program in enumerate(programs):
            own = [row for row in rows if row["program"] == program]
            places = [cases.index(row["case"]) - 0.4 + (at + 0.5) * width for row in own]
            panels[0].bar(places, [row[value] for row in own], width, label=program)
        panels[0].set_xticks(range(len(cases)), cases, fontsize=8)
        panels[0].set(ylabel=value.replace("_", " "), title=name)
        panels[0].legend(fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))

    plot(name, draw)
