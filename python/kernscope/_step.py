"""Step marks for `kernscope record`, as NVTX ranges whose names carry the step's size."""

import math
import os
from typing import Any

# A recorder sets this before the program starts. Without one, NVTX is not even imported.
_RECORDING = bool(os.environ.get("NVTX_INJECTION64_PATH"))


def range_name(samples: float | None, unit: str | None) -> str:
    """What the binary reads a step's size from."""
    if samples is None:
        return "kernscope.step"
    size = float(samples)
    if not 0 <= size < math.inf:
        raise ValueError(f"a step's size is a finite number from 0 up, not {samples!r}")
    return f"kernscope.step {size:.12g} {unit or 'samples'}"


class _OpenStep:
    """The step that has begun, if any. A process has one at a time."""

    def __init__(self) -> None:
        self.nvtx_range: Any = None

    def begin(self, name: str) -> None:
        import nvtx

        self.__exit__()
        self.nvtx_range = nvtx.start_range(name)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        if self.nvtx_range is not None:
            import nvtx

            nvtx.end_range(self.nvtx_range)
            self.nvtx_range = None


_open_step = _OpenStep()


def step(samples: float | None = None, *, unit: str | None = None) -> _OpenStep:
    """Begins a training step, in which this process handles `samples` samples, or that many of `unit`.

    The step ends with the `with` block or, for a plain call, at the next call::

        for images, labels in loader:
            with kernscope.step(samples=len(images)):
                train(images, labels)

    It does nothing unless the program runs under `kernscope record`.
    """
    if _RECORDING:
        _open_step.begin(range_name(samples, unit))
    return _open_step
