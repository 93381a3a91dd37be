"""Timing, peak memory and tables for the benchmarks."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence

from Testing.support.shared_data import DATA, REAL_CT, REAL_MASK, ROOT

__all__ = [
    "DATA",
    "REAL_CT",
    "REAL_MASK",
    "ROOT",
    "measure_best_seconds",
    "measure_interleaved",
    "print_table",
    "run_process",
]


def measure_best_seconds(
    job: Callable[[], object], repeats: int = 5, *, warm: bool = True, cpu: bool = False
) -> float:
    """Return the shortest of several runs, by the wall clock or in CPU time, after one to warm up."""
    clock = time.process_time if cpu else time.perf_counter
    if warm:
        job()
    durations = []
    for _ in range(repeats):
        start = clock()
        job()
        durations.append(clock() - start)
    return min(durations)


def measure_interleaved(
    jobs: Sequence[Callable[[], object]], repeats: int, *, cpu: bool = False
) -> list[float]:
    """Return each job's shortest time. Runs are interleaved, so that machine noise affects all jobs alike."""
    rounds = [[measure_best_seconds(job, 1, warm=False, cpu=cpu) for job in jobs] for _ in range(repeats + 1)]
    return [min(durations) for durations in zip(*rounds[1:], strict=True)]


def run_process(argv: Sequence[object], **environment: str) -> tuple[float, float]:
    """Run a command that must succeed. Return wall seconds and the peak MB of its largest process."""
    # A child inherits its parent's peak, so a fresh, small process starts the command and measures it.
    measurement_script = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", measurement_script, *map(str, argv)]
    seconds, peak = subprocess.check_output(command, env=os.environ | environment, cwd=ROOT).split()
    return float(seconds), int(peak) / (2**20 if sys.platform == "darwin" else 2**10)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as it arrives, with numbers to three digits."""
    print("| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        cells = [f"{float(f'{cell:.3g}'):g}" if isinstance(cell, float) else str(cell) for cell in row]
        print("| " + " | ".join(cells) + " |", flush=True)
    print()
