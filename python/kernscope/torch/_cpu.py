"""The CPU time of a training process and its loader workers."""

import multiprocessing
import time
from contextlib import suppress

import psutil


class CpuClock:
    def __init__(self) -> None:
        self._used_ns: dict[int | None, int] = {}

    def lap_ns(self) -> int:
        """CPU time since the previous call. A worker's last moments before it exits are missed."""
        used_ns: dict[int | None, int] = {None: time.process_time_ns()}
        # Walking the process tree would read all of /proc in each step.
        for worker in multiprocessing.active_children():
            with suppress(psutil.Error):
                times = psutil.Process(worker.pid).cpu_times()
                used_ns[worker.pid] = round((times.user + times.system) * 1e9)
        before_ns, self._used_ns = self._used_ns, used_ns
        return sum(max(0, now_ns - before_ns.get(process, 0)) for process, now_ns in used_ns.items())
