"""Lists a folder's finished runs in the file that `kernscope study` reads."""

import json
from pathlib import Path
from typing import Any

from kernscope._files import write_whole
from kernscope.suite.settings import COUNTERS_FILE, RESULT_FILE, TRACE_FOLDER, Settings, read_json
from kernscope.suite.workloads import WORKLOADS

STUDY_FILE = "study.toml"
HEADER = "# Written anew by each `python -m kernscope.suite run`. Edit a copy.\nversion = 1\n"


def write_study(output: Path) -> None:
    entries = [HEADER]
    for path in sorted(output.glob(f"*/{RESULT_FILE}")):
        folder, result = path.parent, read_json(path)
        if result["status"] == "ok":
            inputs = [f"{folder.name}/{name}" for name in (TRACE_FOLDER, COUNTERS_FILE) if (folder / name).exists()]
            keys = {"inputs": inputs, **labels(Settings.read(folder), result)}
            lines = (f"{key} = {json.dumps(value)}\n" for key, value in keys.items() if value is not None)
            entries.append("[[run]]\n" + "".join(lines))
        else:
            entries.append(f"# {folder.name}: {result['status'].replace('_', ' ')}\n")
    write_whole(output / STUDY_FILE, "\n".join(entries))


def labels(settings: Settings, result: dict[str, Any]) -> dict[str, str | int | None]:
    on_gpu = settings.device == "cuda"
    remarks = ["tiny"] * (settings.size == "tiny") + ["CPU"] * (not on_gpu)
    return {
        "model": WORKLOADS[settings.workload].title + (f" ({', '.join(remarks)})" if remarks else ""),
        "framework": "PyTorch",
        "variant": settings.precision,
        "gpu": result["gpu"],
        "batch_size": settings.batch_size,
        "gpus" if on_gpu else "processes": settings.processes,
        "loader": None if settings.workers is None else "image files",
        "workers": settings.workers,
    }
