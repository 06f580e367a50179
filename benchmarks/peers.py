#!/usr/bin/env python3
"""Time a release build of kernscope beside its peers, and print the table of docs/performance.md.

The inputs and the DuckDB baseline come from the tools folder of the trace corpus. DuckDB is
installed into the work folder on first use. Linux only.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "kernscope"


@dataclass
class Contender:
    label: str
    command: list[str | Path]
    wall_s: list[float] = field(default_factory=list)
    peak_mib: float = 0

    def run(self) -> None:
        started = time.perf_counter()
        child = subprocess.Popen(self.command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        self.wall_s.append(time.perf_counter() - started)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode != 0:
            sys.exit(f"{' '.join(map(str, self.command))} exited with {child.returncode}")
        self.peak_mib = max(self.peak_mib, usage.ru_maxrss / 1024)


def race(work: str, contenders: list[Contender], rounds: int) -> None:
    """Alternates the contenders, so that all meet the same noise. The first is the reference."""
    for _ in range(rounds + 1):
        for contender in contenders:
            contender.run()
    # The first round only warms the page cache.
    medians_s = [statistics.median(contender.wall_s[1:]) for contender in contenders]
    for contender, median_s in zip(contenders, medians_s, strict=True):
        cells = [
            work,
            contender.label,
            f"{median_s:.3f}",
            f"{median_s / medians_s[0]:.2f}",
            f"{contender.peak_mib:.0f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
        work = ""


def release_binary() -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
    metadata = subprocess.check_output(["cargo", "metadata", "--no-deps", "--format-version=1"], cwd=ROOT)
    return Path(json.loads(metadata)["target_directory"]) / "release/kernscope"


def made(path: Path, command: list[str | Path]) -> Path:
    """`path`, which `command` writes to the path appended to it if it is not there yet."""
    if not path.exists():
        partial = path.with_suffix(".partial")
        subprocess.run([*command, partial], check=True)
        partial.rename(path)
    return path


def python_with_duckdb(folder: Path) -> Path:
    python = folder / "bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "duckdb==2.0.1"], check=True)
    return python


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", type=Path, default=ROOT.parent / "shared/tools", help="the corpus's tools")
    parser.add_argument("--work", type=Path, default=CACHE / "benchmark", help="where inputs are kept (1 GB)")
    parser.add_argument("--binary", type=Path, help="a build to time, instead of building one")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    make_trace = options.tools / "make-big-trace"
    if not make_trace.exists():
        parser.error(f"{make_trace} is missing; give --tools")
    options.work.mkdir(parents=True, exist_ok=True)

    binary = options.binary or release_binary()
    python = python_with_duckdb(options.work / "venv")
    trace = made(options.work / "pytorch-51.json", [make_trace, "pytorch", "51"])
    zipped = made(options.work / "pytorch-51.json.gz", ["sh", "-c", 'gzip -c "$0" > "$1"', trace])

    print("| Work | Tool | Wall seconds | Times kernscope's | Peak MiB |\n|---|---|---:|---:|---:|")
    plain = [
        Contender("`kernscope summary`", [binary, "summary", trace]),
        Contender("the same, `--threads 1`", [binary, "summary", trace, "--threads", "1"]),
        Contender("`duckdb-baseline`", [python, options.tools / "duckdb-baseline", trace]),
        Contender("`wc -l`", ["wc", "-l", trace]),
    ]
    race("PyTorch trace, 506 MB", plain, options.rounds)
    gzipped = [
        Contender("`kernscope summary`", [binary, "summary", zipped]),
        Contender("`gzip -dc`", ["gzip", "-dc", zipped]),
    ]
    race("The same, gzipped", gzipped, options.rounds)
    if shutil.which("nvprof"):
        dump = made(options.work / "nvprof-112.prof", [make_trace, "nvprof", "112"])
        dumps = [
            Contender("`kernscope kernels`", [binary, "kernels", dump]),
            Contender("`nvprof --print-gpu-summary`", ["nvprof", "-i", dump, "--print-gpu-summary"]),
        ]
        race("nvprof dump, a million kernels", dumps, options.rounds)
    else:
        print("nvprof is not on the PATH: skipped that comparison", file=sys.stderr)


if __name__ == "__main__":
    main()
