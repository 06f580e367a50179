"""Endless batches for a workload: synthetic ones from memory, or decoded image files."""

from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, RandomSampler

from kernscope.suite.images import find_images
from kernscope.suite.workloads.base import Batch, ImageWorkload, Workload

SYNTHETIC_BATCHES = 4
# More images than any run draws, so that no epoch ends and restarts the workers.
ENDLESS = 1 << 40


def synthetic_batches(workload: Workload, count: int, pinned: bool) -> Iterator[Batch]:
    """Made beforehand, so that drawing random numbers is not measured as training."""
    batches = [workload.synthetic_batch(count) for _ in range(SYNTHETIC_BATCHES)]
    return cycle([tuple(tensor.pin_memory() if pinned else tensor for tensor in batch) for batch in batches])


class ImageFiles(Dataset[tuple[Tensor, int]]):
    """An image's class is its folder."""

    def __init__(self, folder: Path, workload: ImageWorkload) -> None:
        from torchvision import transforms

        self._paths = find_images(folder)
        folders = sorted({path.parent for path in self._paths})
        self._classes = {folder: index % workload.classes for index, folder in enumerate(folders)}
        self._augment = transforms.Compose(
            [
                transforms.RandomResizedCrop(workload.image_shape),
                transforms.RandomHorizontalFlip(),
                transforms.ToTensor(),
            ]
        )

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        with Image.open(self._paths[index]) as image:
            return self._augment(image.convert("RGB")), self._classes[self._paths[index].parent]


def image_batches(workload: ImageWorkload, count: int, pinned: bool, folder: Path, workers: int) -> Iterator[Batch]:
    files = ImageFiles(folder, workload)
    order = RandomSampler(files, num_samples=ENDLESS, generator=torch.Generator().manual_seed(torch.initial_seed()))
    return iter(DataLoader(files, count, sampler=order, num_workers=workers, pin_memory=pinned))
