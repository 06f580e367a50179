"""The CPU time of a training process and its loader workers."""

import multiprocessing
import socket
import time
import zlib
from contextlib import suppress

import psutil


def machine_id() -> int:
    """Tells which ranks share their cores. It is no name, as no table holds a host's name."""
    return zlib.crc32(socket.gethostname().encode())


class CpuClock:
    def __init__(self) -> None:
        self._used_ns: dict[int | None, int] = {}
        self._time_ns = time.time_ns()

    def lap(self) -> dict[str, int]:
        """CPU time since the previous call. A worker's last moments before it exits are missed."""
        used_ns: dict[int | None, int] = {None: time.process_time_ns()}
        # Walking the process tree would read all of /proc in each step.
        for worker in multiprocessing.active_children():
            with suppress(psutil.Error):
                times = psutil.Process(worker.pid).cpu_times()
                used_ns[worker.pid] = round((times.user + times.system) * 1e9)
        before_ns, self._used_ns = self._used_ns, used_ns
        start_ns, self._time_ns = self._time_ns, time.time_ns()
        cpu_time_ns = sum(max(0, now_ns - before_ns.get(process, 0)) for process, now_ns in used_ns.items())
        return {"time_ns": self._time_ns, "duration_ns": self._time_ns - start_ns, "cpu_time_ns": cpu_time_ns}
