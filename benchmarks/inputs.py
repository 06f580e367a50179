"""The benchmark's inputs. Each is made on first use, and kept."""

import gzip
import json
import shutil
import sqlite3
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Event = dict[str, Any]


KERNELS_OF_A_DEVICE = 10


@dataclass
class Inputs:
    shared: Path
    work: Path

    def made(self, name: str, write: Callable[[Path], object]) -> Path:
        path, draft = self.work / name, self.work / "draft"
        if not path.exists():
            remove(draft)
            write(draft)
            draft.rename(path)
        return path

    def repeated(self, kind: str, repeats: int) -> Path:
        command: list[str | Path] = [self.shared / "tools/make-big-trace", kind, str(repeats)]
        name = f"{kind}-{repeats}.{'json' if kind == 'pytorch' else 'prof'}"
        return self.made(name, lambda path: subprocess.run([*command, path], check=True))

    def gzipped(self, original: Path) -> Path:
        command: list[str | Path] = ["sh", "-c", 'gzip -c "$0" > "$1"', original]
        return self.made(f"{original.name}.gz", lambda path: subprocess.run([*command, path], check=True))

    def unzipped(self, name: str) -> bytes:
        return gzip.decompress((self.shared / "corpus" / name).read_bytes())

    def megabyte(self) -> Path:
        trace = "pytorch/bert-small-h100.pt.trace.json.gz"
        return self.made("megabyte.json", lambda path: path.write_bytes(self.unzipped(trace)))

    def nsight(self) -> Path:
        """A real export, repeated in time until it has a million kernels."""

        def write(path: Path) -> None:
            path.write_bytes(self.unzipped("nsys-sqlite/2024.5-cloverleaf-sched-a100.sqlite.gz"))
            with sqlite3.connect(path) as export:
                query = "SELECT max(end), max(correlationId), count(*) FROM CUPTI_ACTIVITY_KIND_KERNEL"
                end_ns, last_id, kernels = export.execute(query).fetchone()
                strides = {"start": 2 * end_ns, "end": 2 * end_ns, "correlationId": 2 * last_id}
                for table in (f"CUPTI_ACTIVITY_KIND_{kind}" for kind in ("KERNEL", "MEMCPY", "RUNTIME")):
                    columns = [row[1] for row in export.execute(f"PRAGMA table_info({table})")]
                    (last_row,) = export.execute(f"SELECT max(rowid) FROM {table}").fetchone()
                    for repeat in range(1, 1_000_000 // kernels + 1):
                        values = ",".join(f"{c} + {repeat * strides[c]}" if c in strides else c for c in columns)
                        export.execute(f"INSERT INTO {table} SELECT {values} FROM {table} WHERE rowid <= {last_row}")

        return self.made("nsight.sqlite", write)

    def rocpd(self) -> Path:
        """A real database, repeated in time until it has a million kernels."""

        def write(path: Path) -> None:
            path.write_bytes(gzip.decompress((self.shared / "field/real/rocpd/batched-gemm.db.gz").read_bytes()))
            with sqlite3.connect(path) as database:
                (guid,) = database.execute("SELECT guid FROM rocpd_info_process").fetchone()
                (kernels,) = database.execute("SELECT count(*) FROM rocpd_kernel_dispatch").fetchone()
                (length_ns,) = database.execute("SELECT max(end) - min(start) FROM rocpd_region").fetchone()
                (last_id,) = database.execute("SELECT max(id) FROM rocpd_event").fetchone()
                for kind in ("event", "region", "kernel_dispatch"):
                    table = f"rocpd_{kind}_{guid.replace('-', '_')}"
                    columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
                    (last_row,) = database.execute(f"SELECT max(id) FROM {table}").fetchone()
                    strides = dict(id=last_row, start=length_ns, end=length_ns, event_id=last_id, stack_id=last_id)
                    for repeat in range(1, 1_000_000 // kernels + 1):
                        values = ",".join(f"{c} + {repeat * strides[c]}" if c in strides else c for c in columns)
                        database.execute(f"INSERT INTO {table} SELECT {values} FROM {table} WHERE id <= {last_row}")

        return self.made("rocpd.db", write)

    def ranks(self, count: int) -> Path:
        """A real trace of 10 MB under each rank's number. Gzip members can be joined, so its events are packed once."""

        def write(folder: Path) -> None:
            head, key, events = self.repeated("pytorch", 1).read_bytes().partition(b'"traceEvents"')
            body = gzip.compress(key + events)
            folder.mkdir()
            for rank in range(count):
                own_head = head.replace(b'"rank": 0', b'"rank": %d' % rank, 1)
                (folder / f"rank{rank}.json.gz").write_bytes(gzip.compress(own_head) + body)

        return self.made(f"ranks-{count}", write)

    def shaped(self, shape: str, count: int) -> Path:
        """A trace that has `count` of one thing that could make an analysis quadratic, such as steps or names."""
        document = {"schemaVersion": 1}
        return self.made(
            f"{shape}-{count}.json",
            lambda path: path.write_text(json.dumps({**document, "traceEvents": list(_events(shape, count))})),
        )


def _events(shape: str, count: int) -> Iterator[Event]:
    def event(category: str, name: str, start_us: int, duration_us: int, **args: int) -> Event:
        return {
            "ph": "X",
            "cat": category,
            "name": name,
            "pid": 0,
            "tid": 1,
            "ts": start_us,
            "dur": duration_us,
            "args": args,
        }

    for index in range(count):
        start_us = 100 * (index + 1)
        if shape == "steps":
            yield event("user_annotation", f"ProfilerStep#{index}", start_us, 100)
        operator_us = 200 * (count - index) if shape == "nesting" else 20
        yield event("cpu_op", f"op{index}" if shape == "names" else "aten::mm", start_us + 1, operator_us)
        yield event("cuda_runtime", "cudaLaunchKernel", start_us + 5, 5, correlation=index + 1)
        kernel = f"void gemm<float, {index if shape == 'names' else index % 7}>(float*)"
        device = index // KERNELS_OF_A_DEVICE if shape == "devices" else 0
        yield event("kernel", kernel, start_us + 15, 50, correlation=index + 1, device=device)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
