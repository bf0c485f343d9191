"""Which stretch of a run goes on the tape: from a model's call to the end of the first backward
pass; or, if none ever comes, up to where a model is called again."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.nn import Module

from ..._caller import user_line
from ..._compiled_modules import Modules
from ..findings import Site
from ..tensors import is_ours, tensors_in
from ..untraced import untraced
from .tape import BACKWARD, OUTSIDE, Call, Entry, Exit, Item, Result, Tape, View

_MOST_ITEMS = 50_000


def _largest_float(value: Any) -> torch.Tensor | None:
    floats = (x for x in tensors_in(value) if x.is_floating_point())
    return max(floats, key=torch.Tensor.numel, default=None)


def _last_float(tape: Tape) -> View | None:
    for item in reversed(tape.items):
        if isinstance(item, Call):
            return next((x for x in item.results if x.dtype.is_floating_point), None)
        if not isinstance(item, Exit):
            break
    return None


def _is_output(item: Item) -> bool:
    return isinstance(item, Result) and item.name == "output"


class Taping:
    def __init__(self) -> None:
        self.running: Tape | None = Tape()  # from the start, for a program that has no modules
        self.best: Tape | None = None
        self._has_tried_training = False
        self._models: list[Module] = []  # that were called from outside any other, on this tape
        self._is_first_call = False
        self._names: dict[int, str] = {}
        self._owners: list[str] = []
        self._compiled: Modules = ()  # that are open, at the end of the owners

    @property
    def bytes(self) -> int:
        return sum(tape.bytes for tape in (self.running, self.best) if tape)

    @property
    def owner(self) -> str:
        return self._owners[-1] if self._owners else OUTSIDE

    @property
    def is_in_backward(self) -> bool:
        return BACKWARD in self._owners

    def stop(self) -> None:
        """Keep the forward passes so far, unless an earlier tape has some."""
        tape, self.running = self.running, None
        self._models, self._names = [], {}
        if tape and not self.best and any(map(_is_output, tape.items)):
            while not _is_output(tape.items[-1]):
                tape.items.pop()
            self.best = tape

    def disable(self) -> None:
        self.running, self._has_tried_training = None, True

    def trim(self) -> None:
        if self.running and len(self.running.items) > _MOST_ITEMS:
            self.stop()

    def _call_model(self, model: Module) -> None:
        is_again = any(model is x for x in self._models)
        if torch.is_grad_enabled() and not self._has_tried_training:
            self.stop()
            self.running, self._has_tried_training, is_again = Tape(), True, False
        elif is_again and not self._has_tried_training:
            self.stop()
        elif self.running and not self._models:
            self.running = Tape()
        self._is_first_call = self.running is not None and not is_again
        if self._is_first_call:
            kind = type(model).__name__
            label = f"{kind} {len(self._models) + 1}" if kind in self._names.values() else kind
            for name, module in model.named_modules(prefix=label if self._models else ""):
                self._names.setdefault(id(module), name or label)
            self._models.append(model)

    def enter(self, module: Module, is_model: bool) -> None:
        if is_model:
            self._call_model(module)
        kind = type(module).__name__
        self._owners.append(self._names.get(id(module), kind))
        if self.running:
            self.running.items.append(Entry(self.owner, kind, user_line()))

    def _full_name(self, path: str) -> str:
        """A graph's paths start at whichever module was compiled."""
        outer = self._owners[: len(self._owners) - len(self._compiled)]
        names = (x for x in self._names.values() if f".{x}".endswith(f".{path}"))
        return min(names, key=lambda x: (not x.startswith(tuple(outer[-1:])), len(x)), default=path)

    @untraced
    def follow_graph(self, modules: Modules, site: Site | None) -> None:
        """A module's output is taken to be its last operator's."""
        tape = self.running
        while self._compiled != modules[: len(self._compiled)]:
            self._compiled = self._compiled[:-1]
            self._owners.pop()
            if tape:
                tape.items.append(Exit(_last_float(tape)))
        for path, kind in modules[len(self._compiled) :] if self.owner != BACKWARD else ():
            self._owners.append(self._full_name(path) if tape else path)
            self._compiled += ((path, kind),)
            if tape:
                tape.items.append(Entry(self.owner, kind, site or user_line()))

    def leave(self, output: Any, is_model: bool) -> None:
        self.follow_graph((), None)  # if one raised
        self._owners.pop()
        if self.running:
            tensor = _largest_float(output)
            self.running.items.append(Exit(None if tensor is None else self.running.view(tensor)))
            if is_model and self._is_first_call:
                self._take_output(self.running, tensor)

    def _take_output(self, tape: Tape, tensor: torch.Tensor | None) -> None:
        """Of a chain of models, the last one's is the program's."""
        if tensor is not None:
            tape.items = [item for item in tape.items if not _is_output(item)]
            tape.items.append(Result("output", tape.view(tensor)))

    def returned(self, value: Any) -> None:
        """By the function that is being checked."""
        if self.running and not self._models:
            self._take_output(self.running, _largest_float(value))

    def begin_backward(self, roots: Iterable[torch.Tensor]) -> list[torch.Tensor]:
        """Gives the tensors that it will leave gradients in."""
        self._owners.append(BACKWARD)
        if not self.running:
            return []
        roots = list(roots)
        self.running.items += [
            Result("loss", self.running.view(x)) for x in roots if x.numel() == 1
        ]
        nodes = [x.grad_fn for x in roots if x.grad_fn]
        seen: set[Any] = set(nodes)
        for node in nodes:
            for parent, _ in node.next_functions:
                if parent is not None and parent not in seen:
                    seen.add(parent)
                    nodes.append(parent)
        return [node.variable for node in nodes if hasattr(node, "variable")]

    def end_backward(self, leaves: list[torch.Tensor]) -> None:
        self._owners.pop()
        tape = self.running
        if not tape:
            return
        holders = {
            id(parameter): self._names[id(module)]
            for model in self._models
            for module in model.modules()
            if id(module) in self._names
            for parameter in module.parameters(recurse=False)
        }
        for x in leaves:
            if x.grad is not None and is_ours(x.grad) and x.grad.is_floating_point():
                tape.items.append(Result("gradients", tape.view(x.grad), holders.get(id(x), "")))
        if any(isinstance(item, Result) for item in tape.items):
            self.best, self._has_tried_training = tape, True
            self.stop()
