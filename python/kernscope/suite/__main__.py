"""The suite's command line."""

import argparse
import shutil
import signal
import sys
from collections.abc import Callable
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import TypeVar

from kernscope._binary import KernscopeError
from kernscope.suite.settings import Settings, SuiteError
from kernscope.suite.study import STUDY_FILE
from kernscope.suite.sweep import sweep
from kernscope.suite.workloads import WORKLOADS

T = TypeVar("T")
PRECISIONS = ("fp32", "tf32", "bf16", "fp16")
EXAMPLES = """examples:
  python -m kernscope.suite run resnet50 wgan --batch-sizes 8,16,32 -o runs
  python -m kernscope.suite run all --size tiny -o runs
  kernscope study runs/study.toml -o figures"""


def at_least(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.strip().isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} up")
        return int(text)

    return parse


def precision(text: str) -> str:
    if text.strip() not in PRECISIONS:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(PRECISIONS)}")
    return text.strip()


def list_of(parse: Callable[[str], T]) -> Callable[[str], list[T]]:
    return lambda text: [parse(item) for item in text.split(",")]


def parser() -> argparse.ArgumentParser:
    plain = argparse.RawDescriptionHelpFormatter
    top = argparse.ArgumentParser(
        "python -m kernscope.suite",
        description="Train and trace the TBD workloads.",
        epilog=EXAMPLES,
        formatter_class=plain,
    )
    commands = top.add_subparsers(dest="command", required=True)
    commands.add_parser("list", help="list the workloads")
    run = commands.add_parser("run", help="run a sweep, or resume one", epilog=EXAMPLES, formatter_class=plain)
    add = run.add_argument
    add("workloads", nargs="+", choices=[*WORKLOADS, "all"], metavar="WORKLOAD", help=f"{', '.join(WORKLOADS)}, or all")
    add("-o", "--output", type=Path, default=Path("runs"), metavar="DIR", help="where the runs go (default: runs)")
    add(
        "--size",
        choices=["full", "tiny"],
        default="full",
        help="published dimensions, or seconds on a CPU (default: full)",
    )
    add("--device", choices=["cpu", "cuda"], help="default: cuda if there is a GPU")
    add(
        "--capture", choices=["torch", "record"], default="torch", help="torch.profiler (default) or `kernscope record`"
    )
    add("--counters", action="store_true", help="measure FP32 utilization in an extra pass under Nsight Compute")
    add("--images", type=Path, metavar="DIR", help="train the image models on the files in this folder")
    add("--warmup", type=at_least(0), default=Settings.warmup, metavar="N", help="steps to skip (default: %(default)s)")
    add("--steps", type=at_least(1), default=Settings.steps, metavar="N", help="steps to time (default: %(default)s)")
    add(
        "--threads", type=at_least(1), metavar="N", help="CPU threads of each process (default: its share of the cores)"
    )
    add("--seed", type=at_least(0), default=Settings.seed, metavar="N", help="for weights and data (default: 0)")
    add = run.add_argument_group("what to sweep; every combination is run").add_argument
    add("--batch-sizes", type=list_of(at_least(1)), metavar="N,...", help="for each process (default: the workload's)")
    add("--precisions", type=list_of(precision), default=["fp32"], metavar="P,...", help=", ".join(PRECISIONS))
    add(
        "--processes", type=list_of(at_least(1)), default=[1], metavar="N,...", help="data-parallel ranks, one to a GPU"
    )
    add("--workers", type=list_of(at_least(0)), metavar="N,...", help="loader workers that decode image files")
    add("--repeats", type=at_least(1), default=1, metavar="N", help="runs of each combination (default: 1)")
    return top


def choose_device(arguments: argparse.Namespace) -> str:
    gpus = 0
    if arguments.device != "cpu":
        import torch

        gpus = torch.cuda.device_count()
    device: str = arguments.device or ("cuda" if gpus else "cpu")
    if device == "cuda" and max(arguments.processes) > gpus:
        raise SuiteError(f"each process needs a GPU, and PyTorch sees {gpus}. Lower --processes, or give --device cpu.")
    if device == "cpu" and ("tf32" in arguments.precisions or arguments.counters):
        raise SuiteError("tf32 and --counters need a GPU.")
    if arguments.counters and not shutil.which("ncu"):
        raise SuiteError("--counters needs Nsight Compute, and `ncu` is not on the PATH.")
    return device


def choose_images(arguments: argparse.Namespace, names: list[str]) -> str | None:
    from kernscope.suite.images import find_images, generate_jpegs

    if not arguments.images and not arguments.workers:
        return None
    others = [name for name in names if not WORKLOADS[name].reads_images]
    if others == names:
        raise SuiteError("--images and --workers are for the image models; `list` shows them.")
    if others:
        print(f"note: --images and --workers do not apply to {', '.join(others)}.", file=sys.stderr)
    folder: Path = arguments.images or arguments.output / "images"
    if not arguments.images:
        generate_jpegs(folder, arguments.seed)
    elif not find_images(folder):
        raise SuiteError(f"there are no image files in {folder}.")
    return str(folder.resolve())


def plan(arguments: argparse.Namespace) -> list[Settings]:
    if not all(find_spec(package) for package in ("torch", "torchvision")):
        raise SuiteError("the workloads need PyTorch and torchvision. Install kernscope with its `suite` extra.")
    names = list(WORKLOADS) if "all" in arguments.workloads else arguments.workloads
    device, images = choose_device(arguments), choose_images(arguments, names)
    common = {key: getattr(arguments, key) for key in ("size", "threads", "capture", "warmup", "steps", "seed")}
    runs = []
    # Repeats come last, so that a machine which slows down over time widens the error bars and favours no setting.
    for repeat, name in product(range(1, arguments.repeats + 1), names):
        entry = WORKLOADS[name]
        folder = images if entry.reads_images else None
        sizes = arguments.batch_sizes or [entry.batch_size if arguments.size == "full" else min(4, entry.batch_size)]
        workers = (arguments.workers or [0]) if folder else [None]
        for size, kind, processes, count in product(sizes, arguments.precisions, arguments.processes, workers):
            swept = {"batch_size": size, "precision": kind, "processes": processes, "workers": count}
            runs.append(Settings(name, device=device, images=folder, repeat=repeat, **swept, **common))
    return list(dict.fromkeys(runs))


def main() -> int:
    arguments = parser().parse_args()
    if arguments.command == "list":
        for name, entry in WORKLOADS.items():
            print(f"{name:13}{entry.title:15}{entry.task}{', takes --images' * entry.reads_images}")
        return 0
    # A batch system's time limit, or a closed terminal, must also end the run in progress.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) != signal.SIG_IGN:
            signal.signal(ending, signal.default_int_handler)
    try:
        succeeded = sweep(plan(arguments), arguments.output, arguments.counters)
    except (SuiteError, KernscopeError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nInterrupted. The same command resumes the sweep.", file=sys.stderr)
        return 130
    print(f"Draw the figures with: kernscope study {arguments.output / STUDY_FILE} -o figures")
    return 0 if succeeded else 1


if __name__ == "__main__":
    sys.exit(main())
