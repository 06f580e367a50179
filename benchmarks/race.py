"""Times commands side by side. Linux only."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]


@dataclass
class Cost:
    wall_s: float
    peak_mib: float

    def __str__(self) -> str:
        duration = f"{self.wall_s * 1000:.0f} ms" if self.wall_s < 1 else f"{self.wall_s:.3g} s"
        return f"{duration}, {self.peak_mib:,.0f} MiB"


def _run(command: Command) -> Cost:
    # A child's peak starts at its parent's size, so a small program stands between, and reports it.
    reader, writer = os.pipe()
    timed: Command = ["time", "--format=%M", f"--output=/dev/fd/{writer}", *command]
    started = time.perf_counter()
    finished = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, pass_fds=[writer], text=True)
    wall_s = time.perf_counter() - started
    os.close(writer)
    if finished.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} exited with {finished.returncode}: {finished.stderr}")
    with os.fdopen(reader) as report:
        return Cost(wall_s, int(report.read()) / 1024)


def race(commands: Sequence[Command], rounds: int, before: Callable[[], object] = lambda: None) -> list[Cost]:
    """Each command's median time and highest peak. They alternate, so that all meet the same noise."""
    runs = []
    for _ in range(rounds):
        before()
        runs.append([_run(command) for command in commands])
    return [
        Cost(statistics.median(cost.wall_s for cost in costs), max(cost.peak_mib for cost in costs))
        for costs in zip(*runs, strict=True)
    ]
