"""Follows a program's loader, model, backward passes and optimizers, and tells the recording.

What runs in every step is kept short: `benchmarks/observer.py` measures it.
"""

from __future__ import annotations

import atexit
import os
import sys
import traceback
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import get_ident
from time import monotonic_ns
from typing import Any

import torch
from torch import is_grad_enabled, nn
from torch.optim import Optimizer
from torch.utils.data import DataLoader, dataloader, get_worker_info

from .models import Models
from .session import Session
from .sizes import size_of
from .steps import Steps
from .wrapping import After, Before, Note, Watch, hide_from_compiler

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]
# Besides `torch.save`, which Lightning only uses to fill a buffer.
CHECKPOINT_WRITERS = (
    ("safetensors.torch", "save_file"),
    ("torch.distributed.checkpoint", "save"),
    ("lightning.fabric.utilities.cloud_io", "_atomic_save"),
    ("lightning_fabric.utilities.cloud_io", "_atomic_save"),
)


class Observer:
    """Each `before_` method runs as a call begins, and returns what to run as it ends, which calls the `note_` method.

    In a plain step only the `note_` methods run.
    """

    # It is there whenever a call is noted.
    _session: Session

    def __init__(self) -> None:
        self.watch = Watch(self._report, self._fail)
        self._models = Models()
        # The ids of the modules with weights that the program has called.
        self._met: set[int] = set()
        self._is_open = False
        self.begin_process()

    def begin_process(self) -> None:
        if self._is_open:
            self.watch.safely(self._session.detail.operators.abandon)
        self._thread, self.watch.plain_thread = get_ident(), None
        # The id of the optimizer whose update is under way.
        self._updating: int | None = None
        self._is_open = self._is_skipped = self._is_in_layers = self.watch.is_deaf = False

    def _open(self) -> bool:
        """A loader's worker records nothing."""
        if not self._is_open and get_worker_info() is None:
            self._session, self._is_open = Session(self._models, self.watch), True
        return self._is_open

    def _report(self, error: Exception) -> None:
        # The message could hold the user's paths or data, and recordings are shared.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        detail = f"{type(error).__name__} in {frame.name}, PyTorch {torch.__version__}"
        try:
            self._open()
            self._session.collector.failed(detail)
        except Exception:
            print("kernscope: warning: PyTorch is not observed:", detail, file=sys.stderr)
        with suppress(Exception):
            self._session.detail.operators.abandon()
            self._session.catch_up()

    def finish(self) -> None:
        # It may have come from outside the model, as from a loss or a copy.
        self.watch.safely(self._fail, getattr(sys, "last_value", None))
        if self._is_open:
            self.watch.safely(self._session.finish)

    def _fail(self, error: BaseException | None) -> None:
        if isinstance(error, torch.cuda.OutOfMemoryError) and self._open():
            self._session.census.count_if_out_of_memory(error)
            self._session.catch_up()

    def _is_in_loop(self) -> bool:
        """Whether this call is a part of the training loop's own sequence."""
        return not self._is_in_layers and get_ident() == self._thread and self._open()

    def _enter(self, note: Note, arguments: Arguments, keywords: Keywords, first: After | None = None) -> After:
        """Passes over all that this call calls, but for the layers of a marked step."""
        self.watch.is_deaf, start_ns = not self._is_in_layers, monotonic_ns()

        def leave(result: object, error: BaseException | None) -> None:
            self.watch.is_deaf = self._is_in_layers = False
            if first:
                first(result, error)
            if error is None:
                note(arguments, keywords, start_ns, result)
            self._fail(error)

        return leave

    def before_batch(self, arguments: Arguments, keywords: Keywords) -> After | None:
        return self._enter(self.note_batch, arguments, keywords) if self._is_in_loop() else None

    def note_batch(self, arguments: Arguments, _: Keywords, start_ns: int, batch: object) -> None:
        session, end_ns = self._session, monotonic_ns()
        session.events.append((Steps.loaded, id(arguments[0]._dataset), size_of(batch)[0], start_ns, end_ns))
        if end_ns >= session.overdue_ns:
            session.catch_up()

    def before_loader_starts(self, arguments: Arguments, keywords: Keywords) -> After | None:
        return self._enter(self._note_loader_start, arguments, keywords) if self._is_in_loop() else None

    def _note_loader_start(self, _: Arguments, __: Keywords, start_ns: int, ___: object) -> None:
        self._session.events.append((Steps.loaded, None, 0, start_ns, monotonic_ns()))

    def _is_model(self, module: nn.Module) -> bool:
        """A loss or a transform has no weights."""
        if id(module) not in self._met and id(module) not in self.watch.passed_over:
            known = self.watch.passed_over if next(module.parameters(), None) is None else self._met
            known.add(id(module))
            weakref.finalize(module, known.discard, id(module)).atexit = False
            if known is self._met:
                self._models.add_part(module)
        return id(module) in self._met

    def before_forward(self, arguments: Arguments, keywords: Keywords) -> After | None:
        module = arguments[0]
        if self._is_in_layers:
            return self._session.detail.before_layer(module)
        if not self._is_model(module):
            return None
        # A server runs its model on a thread of its own.
        self._thread = self._thread if self._is_open else get_ident()
        if not self._is_in_loop():
            return None
        detail, steps = self._session.detail, self._session.steps
        if steps.has_updates and steps.is_evaluation(id(module), is_grad_enabled(), not module.training):
            detail.end()
        elif detail.is_due:
            self._is_in_layers = detail.begin()
        layer = detail.before_layer(module) if self._is_in_layers else None
        return self._enter(self.note_forward, arguments, keywords, layer)

    def note_forward(self, arguments: Arguments, keywords: Keywords, _: int, result: object) -> None:
        module, session, steps = arguments[0], self._session, self._session.steps
        if id(module) not in self._met and not self._is_model(module):
            return
        size = size_of(arguments[1] if len(arguments) == 2 else arguments[1:])
        is_step = not steps.has_updates and not self._models.optimizers
        if is_step and (session.detail.is_due or not steps.pass_count):
            session.detail.end()
            session.census.count(result)
        size = size if size[0] else size_of(keywords)
        end_ns = monotonic_ns()
        session.events.append((Steps.forward, id(module), size, is_grad_enabled(), not module.training, end_ns))
        if end_ns >= (session.deadline_ns if is_step else session.overdue_ns):
            session.catch_up()
            if is_step:
                session.reach_step(steps.pass_count)

    def before_backward(self, arguments: Arguments, keywords: Keywords) -> After | None:
        if not self._is_in_loop():
            return None
        detail, count = self._session.detail, self._session.census.before_backward(arguments, keywords)
        # A checkpoint calls layers again.
        self._is_in_layers = detail.is_due and detail.begin()
        first = detail.before_backward(arguments[0]) if self._is_in_layers else None
        leave = self._enter(self.note_backward, arguments, keywords, first)

        def leave_and_count(result: object, error: BaseException | None) -> None:
            leave(result, error)
            if count:
                count(result, error)

        return leave_and_count

    def note_backward(self, _: Arguments, __: Keywords, start_ns: int, ___: object) -> None:
        session = self._session
        session.events.append((Steps.backward, start_ns, monotonic_ns()))
        if start_ns >= session.overdue_ns:
            session.catch_up()

    def before_optimizer_is_made(self, arguments: Arguments, _: Keywords) -> None:
        self._models.optimizers[id(arguments[0])] = self._models.outer_optimizers[id(arguments[0])] = arguments[0]

    def before_update(self, arguments: Arguments, keywords: Keywords) -> After | None:
        """It stays alert, as a closure runs the forward and backward passes inside the update."""
        self._is_skipped = False
        if self._updating not in (None, id(arguments[0])):
            self._models.outer_optimizers.pop(id(arguments[0]), None)
        if self._updating or self._is_in_layers or not self._open():
            return None
        self._updating, self._thread = id(arguments[0]), get_ident()
        if self._session.detail.is_due:
            self._session.detail.begin(is_update=True)
        start_ns = monotonic_ns()

        def leave(result: object, error: BaseException | None) -> None:
            self._updating = None
            if error is None:
                self.note_update(arguments, keywords, start_ns, result)
            self._fail(error)

        return leave

    def before_scaled_update(self, arguments: Arguments, keywords: Keywords) -> After | None:
        """A step counts even if the loss scaler skips its update."""
        after = self.before_update(arguments[1:] or (keywords["optimizer"],), keywords)
        self._is_skipped = True
        return after

    def note_update(self, arguments: Arguments, _: Keywords, start_ns: int, __: object) -> None:
        is_skipped, self._is_skipped = self._is_skipped, False
        # A loss scaler or another optimizer called it, and the update is theirs.
        if self._updating:
            return
        optimizer, session, end_ns = arguments[0], self._session, monotonic_ns()
        if end_ns < session.deadline_ns and session.steps.has_updates:
            session.events.append((Steps.update, id(optimizer), type(optimizer), start_ns, end_ns, end_ns))
        else:
            self._end_update(optimizer, start_ns, end_ns, is_skipped)

    def _end_update(self, optimizer: Optimizer, start_ns: int, done_ns: int, is_skipped: bool) -> None:
        session, steps, end_ns = self._session, self._session.steps, done_ns
        if session.detail.is_due:
            session.detail.end(is_update=True)
            end_ns = monotonic_ns()
        if not steps.has_updates:
            # Earlier passes were no steps after all.
            session.detail.is_wanted = True
        session.events.append((Steps.update, id(optimizer), type(optimizer), start_ns, done_ns, end_ns))
        session.catch_up()
        session.reach_step(steps.count, is_skipped)

    def before_save(self, arguments: Arguments, keywords: Keywords) -> After | None:
        return self._enter(self._note_save, arguments, keywords) if self._is_open and self._is_in_loop() else None

    def _note_save(self, *_: object) -> None:
        self._session.events.append((Steps.aside, "checkpoint", monotonic_ns()))
        self._session.catch_up()


def install(after_import: dict[str, Callable[[], None]]) -> Callable[[], None]:
    """Begins to observe, and adds what to do when further modules come. Returns what to do at the end."""
    observer = Observer()
    watch = observer.watch

    def wrap(owner: object, name: str, before: Before, note: Note | None = None) -> None:
        function = getattr(owner, name)
        setattr(owner, name, watch.wrap_often_called(function, before, note) if note else watch.wrap(function, before))

    def wrap_writer(module: str, name: str) -> None:
        if hasattr(sys.modules[module], name):
            wrap(sys.modules[module], name, observer.before_save)

    after_import["torch._dynamo"] = partial(watch.safely, hide_from_compiler)
    after_import.update(
        {module: partial(watch.safely, wrap_writer, module, name) for module, name in CHECKPOINT_WRITERS}
    )
    call = watch.wrap_module_call(observer.before_forward, observer.note_forward)
    nn.Module.__call__ = nn.Module._wrapped_call_impl = call  # type: ignore[method-assign]
    wrap(torch.autograd, "_engine_run_backward", observer.before_backward, observer.note_backward)
    wrap(DataLoader, "__iter__", observer.before_loader_starts)
    wrap(dataloader._BaseDataLoaderIter, "__next__", observer.before_batch, observer.note_batch)
    wrap(Optimizer, "__init__", observer.before_optimizer_is_made)
    wrap(torch.amp.GradScaler, "step", observer.before_scaled_update)
    wrap(torch.serialization, "save", observer.before_save)
    torch.save = torch.serialization.save
    # Each class of optimizer passes its own `step` through this. A second argument is a closure.
    with_hooks = Optimizer.profile_hook_step
    Optimizer.profile_hook_step = staticmethod(  # type: ignore[method-assign,assignment]
        lambda step: with_hooks(
            watch.wrap_often_called(step, observer.before_update, observer.note_update, most_arguments=1)
        )
    )
    os.register_at_fork(after_in_child=observer.begin_process)
    atexit.register(observer.finish)
    return observer.finish
