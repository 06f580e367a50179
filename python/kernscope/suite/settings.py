"""One run of a sweep: its settings, and the files in its folder."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from kernscope._files import write_whole

VERSION = 1
SETTINGS_FILE, RESULT_FILE, LOG_FILE = "settings.json", "result.json", "log.txt"
TRACE_FOLDER, COUNTERS_FILE = "trace", "counters.csv"
# The NVTX range around the timed steps, outside which `record` captures nothing.
TIMED_RANGE = "timed window"
OUT_OF_MEMORY_STATUS = 75


class SuiteError(Exception):
    """A mistake that the user can mend."""


@dataclass(frozen=True)
class Settings:
    workload: str
    size: str = "tiny"
    device: str = "cpu"
    batch_size: int = 2
    precision: str = "fp32"
    processes: int = 1
    # None for synthetic batches from memory.
    workers: int | None = None
    images: str | None = None
    threads: int | None = None
    repeat: int = 1
    capture: str = "torch"
    warmup: int = 5
    steps: int = 20
    seed: int = 0

    def name(self) -> str:
        workers = "" if self.workers is None else f"-w{self.workers}"
        return f"{self.workload}-b{self.batch_size}-{self.precision}-p{self.processes}{workers}-r{self.repeat}"

    def write(self, folder: Path) -> None:
        write_json(folder / SETTINGS_FILE, asdict(self))

    @classmethod
    def read(cls, folder: Path) -> "Settings":
        try:
            return cls(**read_json(folder / SETTINGS_FILE))
        except TypeError as error:
            raise SuiteError(f"{folder / SETTINGS_FILE} is damaged ({error}). Remove its folder.") from error


def write_json(path: Path, fields: dict[str, Any]) -> None:
    write_whole(path, json.dumps({"version": VERSION, **fields}, indent=2) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        fields = dict(json.loads(path.read_text(encoding="utf-8")))
    except (OSError, TypeError, ValueError) as error:
        raise SuiteError(f"{path} cannot be read ({error}). Remove its folder to run it anew.") from error
    if fields.pop("version", None) != VERSION:
        raise SuiteError(f"{path} is not of version {VERSION}. Upgrade kernscope, or give -o another folder.")
    return fields
