"""What one process records, from the first thing that is worth recording."""

from __future__ import annotations

import os
import sys
from threading import get_ident
from time import monotonic_ns
from typing import Any

import torch

from .census import Census
from .collector import Collector
from .detail import Detail
from .models import Models
from .steps import Steps
from .wrapping import Watch

# Python is several times faster while its code is in the caches, so the events of brief steps are handled together.
LONGEST_WAIT_NS = 100_000_000
# That is done as a step ends, unless none does for this much longer.
LONGEST_DELAY_NS = 400_000_000


class Session:
    def __init__(self, models: Models, watch: Watch) -> None:
        self.collector = Collector()
        self.steps = Steps(self.collector.range, models.outer_optimizers, monotonic_ns())
        self.detail = Detail(self.collector, models, watch)
        self.census = Census(models, self.collector.tensors)
        # Each is a method of `Steps`, and its arguments.
        self.events: list[tuple[Any, ...]] = []
        # When to `catch_up` with them at the end of a step, and when even within one.
        self.deadline_ns = self.overdue_ns = 0
        order, *numbers = os.environ["KERNSCOPE_FRAMEWORK"].split()
        self._exits = order == "exit"
        self._chosen = range(int(numbers[0]), int(numbers[1]) + 1) if numbers else None
        self._is_capturing = False
        self._watch, self._number = watch, -1
        self.reach_step(0)

    def catch_up(self) -> None:
        events, self.events = self.events, []
        for event in events:
            event[0](self.steps, *event[1:])
        self.collector.flush()
        # A capture range may close at any moment, and what waited would be lost.
        is_urgent = self.detail.is_wanted or self.detail.is_due or self.collector.has_capture_range
        self.deadline_ns = 0 if is_urgent else monotonic_ns() + LONGEST_WAIT_NS
        self.overdue_ns = self.deadline_ns and self.deadline_ns + LONGEST_DELAY_NS

    def reach_step(self, number: int, follows_skip: bool = False) -> None:
        if number == self._number:
            return
        self._number = number
        if self._chosen is not None and (number in self._chosen) != self._is_capturing:
            self._switch_capture()
        detail = self.detail
        if detail.is_wanted or detail.is_due:
            detail.reach_step(number, follows_skip)
            # The first step is counted too, as the program may not live to see the marked one.
            is_watched = detail.is_due or number == 0
            self.census.watch_step(is_watched)
            self._watch.plain_thread = None if is_watched else get_ident()

    def _switch_capture(self) -> None:
        """Follows `record --steps` and `--exit`."""
        self._is_capturing = not self._is_capturing
        self.collector.capture(self._is_capturing)
        self.steps.restart(monotonic_ns())
        if self._exits and not self._is_capturing:
            # The last step's kernels have yet to run.
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
            sys.exit(0)

    def finish(self) -> None:
        self.detail.end()
        self.catch_up()
        self.steps.finish()
        self.census.add_peaks()
        self.collector.flush()
