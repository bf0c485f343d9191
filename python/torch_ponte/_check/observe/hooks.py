"""Following a program's modules, backward passes and optimizers, and stopping it in time."""

import contextlib
import functools
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn import Module
from torch.nn.modules import module as modules
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from ..._compiled_modules import followers
from ..._name import DEVICE_TYPE
from ..tensors import live_objects, tensors_in
from ..untraced import unobserved, untraced
from .observer import Observer
from .timeline import BACKWARD_PASS, MODEL_CALL, OPTIMIZER_STEP

# An optimizer may never be seen to step, as when a loss scaler skips it or it is compiled.
_MOST_BACKWARD_PASSES_FOR_A_STEP = 64
_LEAST_BORROWED_ELEMENTS = 2**18


def _live_optimizers() -> list[Optimizer]:
    return [x for x in live_objects() if issubclass(type(x), Optimizer)]


class Hooks:
    """They follow one thread at a time. In code that torch.compile traces, they do nothing."""

    def __init__(
        self, observer: Observer, most_steps: int, on_step: Callable[[bool], None]
    ) -> None:
        """`on_step` is told whether there have been enough."""
        self._observer, self._most_steps, self._on_step = observer, most_steps, on_step
        self._open: list[Module | None] = []  # None for a backward pass
        self._thread = 0
        self._is_model_open = False

    def _is_followed(self) -> bool:
        if not self._open:
            self._thread = threading.get_ident()
        return self._thread == threading.get_ident() and None not in self._open[-1:]

    @untraced
    def _enter(self, module: Module, args: Any) -> None:
        if torch.compiler.is_compiling() or not self._is_followed():
            return
        observer, is_model = self._observer, False
        if not self._open:
            is_model = self._is_model_open = next(module.parameters(), None) is not None
        if is_model and observer.borrowed:  # as they were before the program cast them
            observer.borrowed, observer.timeline.now.peak_bytes = None, 0
            observer.memory.moments.clear()
        self._open.append(module)
        observer.memory.enter(module, is_model)
        observer.taping.enter(module, is_model)

    @untraced
    def _leave(self, module: Module, args: Any, output: Any) -> None:
        if torch.compiler.is_compiling() or not self._open or self._open[-1] is not module:
            return
        self._open.pop()
        is_model = not self._open and self._is_model_open
        with unobserved():
            self._observer.taping.leave(output, is_model)
        if is_model:
            self._observer.timeline.mark(MODEL_CALL, id(module))
            self._on_step(False)

    @untraced
    def _step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> None:
        if not torch.compiler.is_compiling():
            self._observer.memory.begin_step(optimizer, self._observer.allocated_bytes())

    @untraced
    def _stepped(self, optimizer: Optimizer, args: Any, kwargs: Any) -> None:
        if not torch.compiler.is_compiling():
            self._observer.timeline.now.streamed_bytes += self._observer.memory.end_step(optimizer)
            count = self._observer.timeline.mark(OPTIMIZER_STEP, id(optimizer))
            self._on_step(count >= self._most_steps)

    def _around(self, backward: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(backward)
        @untraced
        def followed(tensors: Any, *args: Any, **kwargs: Any) -> None:
            if torch.compiler.is_compiling() or not self._is_followed():
                return backward(tensors, *args, **kwargs)
            taping = self._observer.taping
            with unobserved():
                leaves = taping.begin_backward(tensors_in(tensors))
            self._open.append(None)
            try:
                backward(tensors, *args, **kwargs)
            finally:
                self._open.pop()
                with unobserved():
                    taping.end_backward(leaves)
            self._observer.note_loss(tensors_in(tensors))
            count = self._observer.timeline.mark(BACKWARD_PASS)
            is_by_hand = count == self._most_steps and not _live_optimizers()
            self._on_step(
                is_by_hand or count >= self._most_steps * _MOST_BACKWARD_PASSES_FOR_A_STEP
            )

        return followed

    def _borrow(self, module: Module, name: str, parameter: torch.nn.Parameter | None) -> None:
        """On the CPU, a large parameter would be filled long before the program moved it."""
        if type(parameter) is not torch.nn.Parameter or not parameter.is_cpu:
            return
        if parameter.numel() > _LEAST_BORROWED_ELEMENTS and parameter.layout == torch.strided:
            with unobserved():
                parameter.data = torch.empty_like(parameter, device=DEVICE_TYPE)
            if self._observer.borrowed:
                self._observer.borrowed.put(parameter, True)

    @contextlib.contextmanager
    def installed(self, shapes_only: bool) -> Iterator[None]:
        backward = torch.autograd.backward
        with contextlib.ExitStack() as stack:
            stack.enter_context(modules.register_module_forward_pre_hook(self._enter))
            stack.enter_context(modules.register_module_forward_hook(self._leave, always_call=True))
            stack.enter_context(register_optimizer_step_pre_hook(self._step))
            stack.enter_context(register_optimizer_step_post_hook(self._stepped))
            if shapes_only:
                stack.enter_context(
                    modules.register_module_parameter_registration_hook(self._borrow)
                )
            followers.append(self._observer.taping.follow_graph)
            stack.callback(followers.pop)
            warnings.filterwarnings("ignore", "Using `torch.compile.module.` when there are global")
            torch.autograd.backward = self._around(backward)
            stack.callback(setattr, torch.autograd, "backward", backward)
            yield
