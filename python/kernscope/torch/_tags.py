"""Watches a model and its optimizers, and says what each tensor's memory is for.

Each observation leaves a numbered mark in the profiler's trace, which puts it in order with the allocator's events on
the trace's own clock.
"""

import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

MARK_PREFIX = "kernscope.mark#"


@dataclass(frozen=True)
class Tag:
    """A block was seen in use. `device` is None for host memory."""

    device: int | None
    address: int
    size_bytes: int
    category: str
    owner: str


@dataclass(frozen=True)
class Release:
    """A tagged block of host memory was let go. The host allocator is silent about blocks older than the profiler."""

    address: int


class StepStart:
    """The step to report begins."""


Mark = Tag | Release | StepStart


def plain_tensors(value: object) -> Iterator[Tensor]:
    """The dense tensors that hold the data of `value`, through containers, sparse layouts and wrappers."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from plain_tensors(item)
    elif isinstance(value, Tensor):
        if hasattr(value, "__tensor_flatten__"):
            yield from plain_tensors([getattr(value, name) for name in value.__tensor_flatten__()[0]])
        elif value.is_sparse:
            yield from (value._indices(), value._values())
        elif value.layout == torch.strided and not value.is_meta:
            yield value


class Tagger:
    def __init__(self, model: nn.Module, optimizers: Sequence[Optimizer]) -> None:
        self.marks: list[Mark] = []
        self._optimizers = optimizers
        self._layers = {layer: name or type(layer).__name__ for name, layer in model.named_modules()}
        self._owners = {weight: name for layer, name in self._layers.items() for weight in layer.parameters(False)}
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                for weight in group["params"]:
                    self._owners.setdefault(weight, "(outside the model)")
        self._running_layers: list[str] = []
        self._hooks = ExitStack()

    def start(self) -> None:
        undo = self._hooks.callback
        for layer in self._layers:
            # TorchScript takes no hooks, so what its layers save goes to the layer around them.
            if not isinstance(layer, torch.jit.ScriptModule):
                undo(layer.register_forward_pre_hook(self._enter_layer, with_kwargs=True).remove)
                undo(layer.register_forward_hook(self._leave_layer, always_call=True).remove)
        for weight in self._owners:
            if weight.requires_grad and weight.is_leaf:
                undo(weight.register_post_accumulate_grad_hook(self._tag_gradient).remove)
        for optimizer in self._optimizers:
            undo(optimizer.register_step_post_hook(lambda *_: self.tag_state()).remove)
        self._hooks.enter_context(torch.autograd.graph.saved_tensors_hooks(self._save, lambda saved: saved))
        self.tag_state()

    def stop(self) -> None:
        self._hooks.close()

    def mark(self, mark: Mark) -> None:
        self.marks.append(mark)
        with torch.profiler.record_function(f"{MARK_PREFIX}{len(self.marks) - 1}"):
            pass

    def tag_state(self) -> None:
        """Tags what outlives a step."""
        for weight, owner in self._owners.items():
            self._tag(weight, "weights", owner)
            self._tag_gradient(weight)
            self._tag([optimizer.state.get(weight) for optimizer in self._optimizers], "optimizer_state", owner)
        # Running statistics are saved for the backward pass, and would pass for activations.
        for layer, name in self._layers.items():
            self._tag(list(layer.buffers(False)), "other", name)

    def _tag_gradient(self, weight: Tensor) -> None:
        self._tag(weight.grad, "gradients", self._owners[weight])

    def _enter_layer(self, layer: nn.Module, arguments: object, keywords: object) -> None:
        if not self._running_layers:
            given = [tensor for tensor in plain_tensors([arguments, keywords]) if not tensor.requires_grad]
            self._tag(given, "inputs", self._layers[layer])
        self._running_layers.append(self._layers[layer])

    def _leave_layer(self, *_: object) -> None:
        del self._running_layers[-1:]

    def _save(self, tensor: Tensor) -> Tensor:
        self._tag(tensor, "activations", self._running_layers[-1] if self._running_layers else "(outside the model)")
        # The tensor itself would keep its own graph alive.
        return tensor.detach()

    def _tag(self, value: object, category: str, owner: str) -> None:
        for tensor in plain_tensors(value):
            storage = tensor.untyped_storage()
            if storage.nbytes() == 0:
                continue
            device = None if tensor.is_cpu else tensor.device.index
            self.mark(Tag(device, storage.data_ptr(), storage.nbytes(), category, owner))
            if device is None:
                self._hooks.callback(weakref.finalize(storage, partial(self.mark, Release(storage.data_ptr()))).detach)
