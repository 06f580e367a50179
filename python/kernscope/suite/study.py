"""Lists a folder's finished runs in the file that `kernscope study` reads."""

import json
from pathlib import Path

from kernscope._files import write_whole
from kernscope.suite.settings import COUNTERS_FILE, RESULT_FILE, TRACE_FOLDER, Settings, read_json
from kernscope.suite.workloads import WORKLOADS

STUDY_FILE = "study.toml"
HEADER = "# Written anew by each `python -m kernscope.suite run`. Edit a copy.\nversion = 1\n"


def write_study(output: Path) -> None:
    results = {path.parent: read_json(path) for path in sorted(output.glob(f"*/{RESULT_FILE}"))}
    # A run that ran out of memory made no report, but belongs in the same series as those that did.
    usual_gpu = next((result["gpu"] for result in results.values() if "gpu" in result), None)
    entries = [HEADER]
    for folder, result in results.items():
        keys = labels(Settings.read(folder), result.get("gpu", usual_gpu))
        if result["status"] == "ok":
            names = [name for name in (TRACE_FOLDER, COUNTERS_FILE) if (folder / name).exists()]
            entries.append(entry({"inputs": [f"{folder.name}/{name}" for name in names], **keys}))
        elif result["status"] == "out_of_memory":
            entries.append(entry({"out_of_memory": True, **keys}))
        else:
            entries.append(f"# {folder.name}: {result['status']}\n")
    write_whole(output / STUDY_FILE, "\n".join(entries))


def entry(keys: dict[str, object]) -> str:
    return "[[run]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items() if value is not None)


def labels(settings: Settings, gpu: str | None) -> dict[str, str | int | None]:
    on_gpu = settings.device == "cuda"
    remarks = ["tiny"] * (settings.size == "tiny") + ["CPU"] * (not on_gpu)
    return {
        "model": WORKLOADS[settings.workload].title + (f" ({', '.join(remarks)})" if remarks else ""),
        "framework": "PyTorch",
        "variant": settings.precision,
        "gpu": gpu,
        "device": None if on_gpu else "cpu",
        "batch_size": settings.batch_size,
        "gpus" if on_gpu else "processes": settings.processes,
        "loader": "synthetic" if settings.workers is None else "image files",
        "workers": settings.workers,
    }
