"""What the workloads have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

Batch = tuple[Tensor, ...]
Wrap = Callable[[nn.Module], nn.Module]


class Precision:
    """Runs forward passes and updates in `fp32`, `tf32`, `bf16` or `fp16`."""

    def __init__(self, name: str, device: torch.device) -> None:
        self._device_type = device.type
        self._half = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(name)
        self._scaler = torch.amp.GradScaler(device.type, enabled=name == "fp16")
        if device.type == "cuda":
            # PyTorch's default is TF32 for convolutions, which would make `fp32` a false label.
            torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = name != "fp32"

    def forward(self) -> AbstractContextManager[object]:
        return torch.autocast(self._device_type, self._half, enabled=self._half is not None)

    def update(self, loss: Tensor, optimizer: Optimizer, max_norm: float | None = None) -> None:
        optimizer.zero_grad()
        self._scaler.scale(loss).backward()
        if max_norm is not None:
            self._scaler.unscale_(optimizer)
            weights = [weight for group in optimizer.param_groups for weight in group["params"]]
            nn.utils.clip_grad_norm_(weights, max_norm)
        self._scaler.step(optimizer)
        self._scaler.update()


class Workload(ABC):
    """A model, its data and its training step. Unless `train_step` is replaced, the model returns its own loss."""

    model: nn.Module
    optimizers: list[Optimizer]
    # What `size` counts, if not samples.
    unit: str | None = None
    batches_per_step = 1
    max_gradient_norm: float | None = None

    @abstractmethod
    def synthetic_batch(self, count: int) -> Batch:
        """Random data of the real shapes, from PyTorch's global generator."""

    @abstractmethod
    def optimizer(self, model: nn.Module) -> Optimizer: ...

    def prepare(self, device: torch.device, wrap: Wrap) -> None:
        """Moves the model to its device. `wrap` makes a module data-parallel."""
        self._parallel = wrap(self.model.to(device))
        self.optimizers = [self.optimizer(self.model)]

    def size(self, batch: Batch) -> float:
        return len(batch[0])

    def train_step(self, batch: Batch, precision: Precision) -> Tensor:
        """Trains on one batch and returns the loss, without waiting for the device."""
        with precision.forward():
            loss: Tensor = self._parallel(*batch)
        precision.update(loss, self.optimizers[0], self.max_gradient_norm)
        return loss.detach()


class ImageWorkload(Workload):
    """Its batches are images with values from 0 to 1, and their classes."""

    image_shape: tuple[int, int]
    classes = 1

    def synthetic_batch(self, count: int) -> Batch:
        return torch.rand(count, 3, *self.image_shape), torch.randint(self.classes, (count,))
