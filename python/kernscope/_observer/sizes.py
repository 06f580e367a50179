"""How many samples and tokens a batch holds, by its shapes alone: a look at its values would wait for the GPU."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

MAX_NESTING = 4
ID_TYPES = (torch.int64, torch.int32)
# Samples and tokens; 0 is unknown.
Size = tuple[int, int]
UNKNOWN = (0, 0)


def are_images(items: Iterable[object]) -> bool:
    """A detector takes its batch as a list of RGB images, since they differ in size."""
    return all(isinstance(item, Tensor) and item.dim() == 3 and item.size(0) == 3 for item in items)


def size_of(batch: Any, depth: int = 0) -> Size:
    """Goes by the first tensor. Its rows are the samples, and a matrix of ids holds tokens."""
    # Most loaders give a list.
    first = batch[0] if type(batch) is list and batch and not depth else batch
    if isinstance(first, Tensor):
        try:
            shape: tuple[int, ...] = first.shape
        except RuntimeError:
            # A nested tensor has none.
            shape = (first.size(0),)
        if shape:
            rows = shape[0]
            ids = first.numel() if len(shape) == 2 and first.dtype in ID_TYPES else 0
            # A tracer's sizes are symbols, and to read one would fix it in the traced program.
            return (rows, ids) if type(rows) is int and type(ids) is int else UNKNOWN
    if not isinstance(batch, (list, tuple)):
        if not isinstance(batch, Mapping):
            return UNKNOWN
        batch = [batch["input_ids"], *batch.values()] if "input_ids" in batch else list(batch.values())
    elif depth and batch and are_images(batch):
        return len(batch), 0
    if depth < MAX_NESTING:
        for item in batch:
            if (size := size_of(item, depth + 1))[0]:
                return size
    return UNKNOWN
