"""Writes a profiler's Chrome trace with one more member, `kernscope`, which other viewers ignore."""

import gzip
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import torch

from kernscope._files import drafted

VERSION = 1
TAIL_BYTES = 4096


def export(profiler: torch.profiler.profile, facts: dict[str, Any], path: Path, unfinished_step: int | None) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder, drafted(path) as draft:
        plain = Path(folder, "trace.json")
        profiler.export_chrome_trace(str(plain))
        _append_member(plain, "kernscope", {"version": VERSION, **facts})
        # What ran after the loop's last `step` must not pass for a step.
        stub = f'"ProfilerStep#{unfinished_step}"'.encode()
        with plain.open("rb") as lines, gzip.open(draft, "wb", 1) if path.suffix == ".gz" else draft.open("wb") as out:
            while chunk := b"".join(lines.readlines(1 << 20)):
                out.write(chunk.replace(stub, b'"after the last step"'))


def _append_member(path: Path, key: str, value: object) -> None:
    with path.open("r+b") as file:
        tail_start = max(0, file.seek(0, os.SEEK_END) - TAIL_BYTES)
        file.seek(tail_start)
        file.seek(tail_start + file.read().rindex(b"}"))
        file.write(f',\n"{key}": {json.dumps(value, separators=(",", ":"))}}}\n'.encode())
        file.truncate()
