"""One step's operators, kept so that they can be run again in other arithmetic.

The program's own code has no part in a rerun. So its inputs, its random draws and its branches are
the same in every one, and a rerun changes nothing that the program can see.
"""

import dataclasses
from collections.abc import Iterable
from typing import Any

import torch
from torch._ops import OpOverload

from ... import _device
from ..._device._modes import cpu_matmul_settings
from ..._name import DEVICE_TYPE
from ..findings import Site
from ..tensors import ByStorage, is_ours, whole_storage

BACKWARD, OUTSIDE = "backward()", "(outside any module)"


@dataclasses.dataclass(frozen=True, slots=True)
class View:
    storage: int
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    is_conjugated: bool
    is_negated: bool


@dataclasses.dataclass(slots=True)
class Call:
    op: OpOverload
    args: list[Any]  # in the schema's order, with views for tensors
    inputs: list[View]
    owner: str  # the innermost module, or BACKWARD or OUTSIDE
    precision: str  # as fp32_precision names it
    is_compiled: bool
    random_state: torch.Tensor | None
    results: list[View] = dataclasses.field(default_factory=list)
    flops: float = 0
    # Copies of results whose shape depends on data, for a rerun in which it comes out otherwise.
    spares: list[torch.Tensor] | None = None


@dataclasses.dataclass(slots=True)
class Entry:
    """Into a module. Each has a later Exit, unless the tape ends first."""

    name: str
    type: str
    site: Site


@dataclasses.dataclass(slots=True)
class Exit:
    output: View | None


@dataclasses.dataclass(slots=True)
class Result:
    name: str
    view: View
    module: str = ""  # that a gradient belongs to


Item = Call | Entry | Exit | Result


def views_in(item: Item) -> list[View]:
    if isinstance(item, Call):
        return item.inputs + item.results
    view = item.output if isinstance(item, Exit) else getattr(item, "view", None)
    return [view] if view else []


class Tape:
    def __init__(self) -> None:
        self.items: list[Item] = []
        self.dtypes: list[torch.dtype] = []  # of each storage
        self.initial: dict[int, torch.Tensor] = {}  # those that no call made, as first seen
        self.reinterpreted: set[int] = set()  # those that are also seen as another dtype
        self.bytes = 0  # that its copies count for, though they share the originals' memory
        self._numbers = ByStorage[int]()

    def _copy(self, x: torch.Tensor) -> torch.Tensor:
        copy = x.detach().clone()
        self.bytes += copy.untyped_storage().nbytes()
        return copy

    def view(self, x: torch.Tensor, is_new: bool = False) -> View:
        number = self._numbers.get(x)
        if number is None:
            number = len(self.dtypes)
            self._numbers.put(x, number)
            self.dtypes.append(x.dtype)
            if not is_new:
                self.initial[number] = self._copy(whole_storage(x))
        elif x.dtype.to_real() != self.dtypes[number].to_real():
            self.reinterpreted.add(number)
        offset = int(x.storage_offset())
        return View(number, x.dtype, tuple(x.shape), x.stride(), offset, x.is_conj(), x.is_neg())

    def forget(self, x: torch.Tensor) -> None:
        """Something that cannot be run again has written it, so its next use takes it as given."""
        self._numbers.forget(x)

    def begin(self, op: OpOverload, args: list[Any], owner: str, is_compiled: bool) -> Call:
        inputs, state = list[View](), None

        def keep(value: Any) -> Any:
            nonlocal state
            if isinstance(value, list):
                return [keep(item) for item in value]
            if isinstance(value, torch.Generator):  # the rerun's own takes its place
                state = value.get_state()
                return None
            if is_ours(value):
                inputs.append(self.view(value))
                return inputs[-1]
            return value.detach().clone() if isinstance(value, torch.Tensor) else value

        kept = keep(args)
        if state is None and torch.Tag.nondeterministic_seeded in op.tags:
            device = next((x.device for x in args if is_ours(x)), DEVICE_TYPE)
            state = _device.get_rng_state(device)
        precision = cpu_matmul_settings().fp32_precision
        return Call(op, kept, inputs, owner, precision, is_compiled, state)

    def end(self, call: Call, results: Iterable[torch.Tensor], flops: float, reads: bool) -> None:
        results = list(results)
        call.results, call.flops = [self.view(x, is_new=True) for x in results], flops
        if reads:
            call.spares = [self._copy(x) for x in results]
        self.items.append(call)
