"""What a device's memory is made of when it is fullest, and how much of that more ranks divide."""

import collections
import dataclasses
import threading
import weakref
from collections.abc import Iterable
from typing import Any

import torch
from torch.nn import Module
from torch.optim import Optimizer
from torch.utils.weak import WeakIdKeyDictionary

from ..tensors import is_ours

PARAMETERS, GRADIENTS, OPTIMIZER = "parameters", "gradients", "optimizer state"
GATHERED, COMMUNICATION = "gathered parameters", "communication buffers"
ACTIVATIONS, TEMPORARIES = "activations and the rest", "the optimizer's temporaries"
UNKNOWN = "tensors from before any model or optimizer ran"
STATE = (PARAMETERS, GRADIENTS, OPTIMIZER, TEMPORARIES, UNKNOWN)

# Finding the parts walks every parameter, so it waits until the peak has grown by this much.
_GROWTH = 1.02


@dataclasses.dataclass
class Moment:
    parts: collections.Counter[str]
    sharded_bytes: int
    walked_at: int  # the total when the parts were found


def _is_sharded(x: Any) -> bool:
    return any(not place.is_replicate() for place in getattr(x, "placements", ()))


def _storage(x: Any) -> torch.UntypedStorage | None:
    local = getattr(x, "_local_tensor", x)
    return local.untyped_storage() if is_ours(local) else None


class MemoryLog:
    """It keeps nothing alive, and any thread may use it."""

    def __init__(self) -> None:
        self.moments: dict[str, Moment] = {}  # the fullest of each phase
        self.is_sharded = False
        self._models = weakref.WeakSet[Module]()
        self._optimizers = weakref.WeakSet[Optimizer]()
        self._parameters: Any = WeakIdKeyDictionary()
        self._parts: Any = WeakIdKeyDictionary()
        self._activations_at_step: int | None = None
        self._lock = threading.RLock()

    def _label(self, x: Any, part: str) -> None:
        storage = _storage(x)
        if storage is not None and self._parts.get(storage, (COMMUNICATION,))[0] == COMMUNICATION:
            self._parts[storage] = part, _is_sharded(x)

    def _add_parameters(self, parameters: Iterable[torch.Tensor], part: str) -> None:
        with self._lock:
            for x in parameters:
                self._label(x, self._parameters.setdefault(x, part))
                self.is_sharded |= _is_sharded(x)

    def enter(self, module: Module, is_model: bool) -> None:
        """FSDP puts whole parameters in place of their shards, after a model has been called."""
        if is_model and module not in self._models:
            self._models.add(module)
            self._add_parameters([*module.parameters(), *module.buffers()], PARAMETERS)
        elif self.is_sharded:
            self._add_parameters(module.parameters(recurse=False), GATHERED)

    def communicates(self, tensors: Iterable[torch.Tensor]) -> None:
        with self._lock:
            for x in tensors:
                self._label(x, COMMUNICATION)

    def is_weight(self, x: torch.Tensor) -> bool:
        return self._parts.get(x.untyped_storage(), ("",))[0] in (PARAMETERS, GATHERED)

    def begin_step(self, optimizer: Optimizer, total: int) -> None:
        self._optimizers.add(optimizer)
        for group in optimizer.param_groups:
            self._add_parameters(group["params"], PARAMETERS)
        moment = self._walk(total)
        self._keep("before a step", moment)
        self._activations_at_step = moment.parts[ACTIVATIONS]

    def end_step(self, optimizer: Optimizer) -> int:
        """Gives the bytes that it must have read and written."""
        self._activations_at_step = None
        stepped = [x for y in optimizer.param_groups for x in y["params"] if x.grad is not None]
        updated = [*stepped, *(y for x in stepped for y in optimizer.state.get(x, {}).values())]
        local = (getattr(x, "_local_tensor", x) for x in [*updated, *updated, *stepped])
        return sum(x.nbytes for x in local if is_ours(x))

    def _label_state(self) -> None:
        for x, part in list(self._parameters.items()):
            self._label(x, part)
            if x.is_leaf and x.grad is not None:
                self._label(x.grad, GRADIENTS if part == PARAMETERS else COMMUNICATION)
        for optimizer in list(self._optimizers):
            for state in list(optimizer.state.values()):
                for x in list(state.values()) if isinstance(state, dict) else ():
                    self._label(x, OPTIMIZER)

    def _walk(self, total: int) -> Moment:
        with self._lock:
            self._label_state()
            labelled = list(self._parts.items())
        moment = Moment(collections.Counter(), 0, total)
        for storage, (part, is_sharded) in labelled:
            moment.parts[part] += storage.nbytes()
            moment.sharded_bytes += storage.nbytes() * (is_sharded and part in STATE)
        self._assign_the_rest(moment, total)
        return moment

    def _assign_the_rest(self, moment: Moment, total: int) -> None:
        rest = max(total - moment.parts.total(), 0)
        if self._activations_at_step is not None:
            room = max(self._activations_at_step - moment.parts[ACTIVATIONS], 0)
            temporaries = max(rest - room, 0)
            moment.parts[TEMPORARIES] += temporaries
            moment.sharded_bytes += temporaries * self.is_sharded
            rest -= temporaries
        moment.parts[ACTIVATIONS if self._parameters else UNKNOWN] += rest

    def _keep(self, phase: str, moment: Moment) -> None:
        if phase not in self.moments or moment.parts.total() >= self.moments[phase].parts.total():
            self.moments[phase] = moment

    def note(self, total: int, is_in_backward: bool) -> None:
        is_stepping = self._activations_at_step is not None
        phase = "step" if is_stepping else "backward" if is_in_backward else "forward"
        phase = phase if self._parameters else "start"
        fullest = self.moments.get(phase)
        if not fullest or total > _GROWTH * fullest.walked_at:
            self.moments[phase] = self._walk(total)
        elif total > fullest.parts.total():
            self._assign_the_rest(fullest, total)
