#!/usr/bin/env python3
"""Times a release build of kernscope beside its peers, and prints the table of docs/performance.md.

The inputs and the DuckDB baseline come from the trace corpus. The Python peers are installed into the work folder.
It needs Linux and GNU time; a comparison whose peer (nvprof, nsys) is not on the PATH is skipped, and says so.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from inputs import Inputs, remove
from race import Command, race

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "kernscope"
PYTHON_PEERS = ["duckdb==2.0.1", "HolisticTraceAnalysis==0.5.0", "pandas==2.3.3"]
ANALYSES = ["summary", "kernels", "kernels --by op", "kernels --tree"]
ANALYSES += ["copies", "steps", "idle", "cpu", "memory", "ranks", "path", "whatif"]
# The work, kernscope's cost, what it is held against, that one's cost, and their ratio.
Row = tuple[str, object, str, object, str]


@dataclass
class Benchmark:
    binary: Path
    inputs: Inputs
    rounds: int

    @cached_property
    def python(self) -> Path:
        folder = self.inputs.work / "venv"
        if not folder.exists():
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", *PYTHON_PEERS], check=True)
        return folder / "bin/python"

    @property
    def trace(self) -> Path:
        return self.inputs.repeated("pytorch", 51)

    def against(self, work: str, words: Command, peers: dict[str, Command], rounds: int = 0) -> Iterator[Row]:
        ours: Command = [self.binary, *words]
        race([ours], 1)  # Warms the page cache.
        cost, *theirs = race([ours, *peers.values()], rounds or self.rounds)
        for index, (peer, peer_cost) in enumerate(zip(peers, theirs, strict=True)):
            ratio = f"{peer_cost.wall_s / cost.wall_s:.3g}x"
            yield ("", "", peer, peer_cost, ratio) if index else (work, cost, peer, peer_cost, ratio)

    def pytorch(self) -> Iterator[Row]:
        peers: dict[str, Command] = {
            "`duckdb-baseline`": [self.python, self.inputs.shared / "tools/duckdb-baseline", self.trace],
            "`wc -l`, the floor": ["wc", "-l", self.trace],
        }
        yield from self.against("`summary`, 506 MB PyTorch trace", ["summary", self.trace], peers)

    def threads(self) -> Iterator[Row]:
        one: dict[str, Command] = {"One thread": [self.binary, "summary", self.trace, "--threads=1"]}
        yield from self.against(
            "The same, on two threads", ["summary", self.trace, "--threads=2"], one, 3 * self.rounds
        )

    def layers(self) -> Iterator[Row]:
        summary: dict[str, Command] = {"`summary`": [self.binary, "summary", self.trace]}
        yield from self.against(
            "`kernels --by layer,phase`, that trace", ["kernels", self.trace, "--by=layer,phase"], summary
        )

    def replay(self) -> Iterator[Row]:
        summary: dict[str, Command] = {"`summary`": [self.binary, "summary", self.trace]}
        for command in ["path", "whatif"]:
            yield from self.against(f"`{command}`, that trace", [command, self.trace], summary)

    def hta_path(self) -> Iterator[Row]:
        """On a tenth of the trace, as the peer takes many minutes on the whole."""
        trace = self.inputs.repeated("pytorch", 5)
        steps = json.loads(subprocess.check_output([self.binary, "summary", trace, "--format=json"]))["steps"]["count"]
        peers: dict[str, Command] = {
            "`whatif`": [self.binary, "whatif", trace, "--steps=all"],
            "HolisticTraceAnalysis": [self.python, ROOT / "benchmarks/hta_critical_path.py", trace, str(steps)],
        }
        yield from self.against("`path`, 50 MB of that trace", ["path", trace, "--steps=all"], peers, rounds=3)

    def hta(self) -> Iterator[Row]:
        peer: Command = [self.python, ROOT / "benchmarks/hta_baseline.py", self.trace]
        yield from self.against("The same", ["summary", self.trace], {"HolisticTraceAnalysis": peer}, rounds=3)

    def gzip(self) -> Iterator[Row]:
        zipped = self.inputs.gzipped(self.trace)
        yield from self.against("The same, gzipped", ["summary", zipped], {"`gzip -dc`": ["gzip", "-dc", zipped]})

    def store(self) -> Iterator[Row]:
        store = self.inputs.work / "store"
        remove(store)
        subprocess.run([self.binary, "convert", self.trace, "-o", store], check=True, capture_output=True)
        share = sum(file.stat().st_size for file in store.glob("*/*")) / self.trace.stat().st_size
        source: dict[str, Command] = {"Its source": [self.binary, "summary", self.trace]}
        yield from self.against(
            f"The same, from a store of {share:.1%} of its size", ["summary", store], source, 3 * self.rounds
        )

    def nvprof(self) -> Iterator[Row]:
        dump = self.inputs.repeated("nvprof", 112)
        peer: dict[str, Command] = {"`nvprof --print-gpu-summary`": ["nvprof", "-i", dump, "--print-gpu-summary"]}
        yield from self.against("`kernels`, nvprof dump of a million kernels", ["kernels", dump], peer)

    def rocpd(self) -> Iterator[Row]:
        dump = self.inputs.repeated("nvprof", 112)
        peer: dict[str, Command] = {"The same on the nvprof dump": [self.binary, "kernels", dump]}
        yield from self.against("`kernels`, rocpd of a million kernels", ["kernels", self.inputs.rocpd()], peer)

    def nsys(self) -> Iterator[Row]:
        export = self.inputs.nsight()
        peer: dict[str, Command] = {"`nsys stats`": ["nsys", "stats", "-q", "-r", "cuda_gpu_kern_sum", export]}
        yield from self.against("`kernels`, Nsight export of a million kernels", ["kernels", export], peer)

    def small(self) -> Iterator[Row]:
        (cost,) = race([[self.binary, "summary", self.inputs.megabyte()]], 4 * self.rounds)
        yield "`summary`, 1 MB trace", cost, "", "", ""

    def huge(self) -> Iterator[Row]:
        trace, store = self.inputs.repeated("pytorch", 1010), self.inputs.work / "store"
        commands: dict[str, Command] = {
            "`convert`, 10 GB trace": [self.binary, "convert", trace, "-o", store],
            "`summary` of that store": [self.binary, "summary", store],
            "`summary` of that trace": [self.binary, "summary", trace],
        }
        costs = race(list(commands.values()), 3, before=partial(remove, store))
        yield from ((work, cost, "", "", "") for work, cost in zip(commands, costs, strict=True))

    def ranks(self) -> Iterator[Row]:
        for command in ("summary", "ranks", "path", "whatif"):
            many, few = race([[self.binary, command, self.inputs.ranks(count)] for count in (1024, 102)], 3)
            yield (
                f"`{command}`, 1,024 gzipped ranks of 10 MB",
                many,
                "102 ranks",
                few,
                f"{few.wall_s / many.wall_s:.2f}x",
            )

    def cache(self) -> Iterator[Row]:
        """The two halves of a cluster's work."""
        cache = self.inputs.work / "cache"
        summary: Command = [self.binary, "summary", self.inputs.ranks(1024), "--cache", cache]
        workers, merge = race([[*summary, "--cache-only", "--threads=1"], summary], 3, before=partial(remove, cache))
        size_mib = sum(entry.stat().st_size for entry in cache.iterdir()) / 2**20
        yield f"Those ranks into a cache of {size_mib:.0f} MiB, one thread", workers, "", "", ""
        yield "`summary` from that cache", merge, "", "", ""

    def growth(self) -> Iterator[Row]:
        """For each way in which an input can grow tenfold, the command whose time grows most."""
        pairs = {"events": [self.inputs.repeated("pytorch", repeats) for repeats in (50, 5)]}
        for shape in ("steps", "nesting", "names", "devices"):
            pairs[shape] = [self.inputs.shaped(shape, count) for count in (100_000, 10_000)]
        commands = [command.split() for command in ANALYSES]
        commands += [["report", "-o", str(self.inputs.work / "report.html")]]
        for shape, pair in pairs.items():
            costs = [(words, race([[self.binary, *words, path] for path in pair], self.rounds)) for words in commands]
            words, (large, small) = max(costs, key=lambda entry: entry[1][0].wall_s / entry[1][1].wall_s)
            command = " ".join(words).partition(" -o ")[0]
            work = f"Ten times the {shape}: `{command}`, which slows most"
            yield work, large, "A tenth", small, f"1/{large.wall_s / small.wall_s:.1f}"


PARTS = ["pytorch", "hta", "threads", "gzip", "store", "layers", "replay", "hta_path", "nvprof", "nsys", "rocpd"]
PARTS += ["small", "huge", "ranks", "cache", "growth"]


def release_binary() -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
    metadata = subprocess.check_output(["cargo", "metadata", "--no-deps", "--format-version=1"], cwd=ROOT)
    return Path(json.loads(metadata)["target_directory"]) / "release/kernscope"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared", help="holds corpus/ and tools/")
    parser.add_argument("--work", type=Path, default=CACHE / "benchmark", help="where inputs are kept (14 GB)")
    parser.add_argument("--binary", type=Path, help="a build to time, instead of building one")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    if not (options.shared / "tools/make-big-trace").exists() or not shutil.which("time"):
        parser.error("it needs the corpus (give --shared) and GNU time")
    options.work.mkdir(parents=True, exist_ok=True)
    inputs = Inputs(options.shared, options.work.resolve())
    benchmark = Benchmark(options.binary or release_binary(), inputs, options.rounds)

    print("| Work | kernscope | Beside | Its cost | Its time over ours |\n|---|--:|---|--:|--:|")
    for part in options.parts or PARTS:
        if part in ("nvprof", "nsys") and not shutil.which(part):
            print(f"{part} is not on the PATH: skipped that comparison", file=sys.stderr)
            continue
        for row in getattr(benchmark, part)():
            print(f"| {' | '.join(map(str, row))} |", flush=True)


if __name__ == "__main__":
    main()
