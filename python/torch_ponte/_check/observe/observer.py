"""What the bridge tells of each operator, transfer and compiled graph, turned into evidence."""

import dataclasses
import functools
import sys
import traceback
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch._ops import OpOverload

from ... import _bridge, _device
from ..._caller import is_users, library_function, user_line
from ..chips import Chip
from ..drift.tape import BACKWARD, OUTSIDE, Call, Tape
from ..drift.taping import Taping
from ..findings import KINDS, Site
from ..schema import Rule
from ..settings import Settings
from ..tensors import ByStorage, tensors_in
from ..untraced import unobserved, untraced
from . import hazards
from .batches import BatchLog
from .collectives import CollectiveLog
from .hazards import Hazard, HazardLog
from .memory import MemoryLog
from .recompiles import BATCH, ShapeLog
from .substitutes import forward_name
from .timeline import Timeline

_LEAST_COPIED_ELEMENTS = 4096
_PRODUCTS = ("mm", "bmm", "addmm", "baddbmm", "mv", "addmv")
_SAVING_MODULES = {"torch.serialization", "safetensors.torch"}
# With only shapes, or only one rank of many, floats say nothing of the real ones.
_JUDGED_BY_FLOATS = ("float64", "nan")


@functools.cache
def _overload(name: str, overload: str) -> OpOverload:
    space, _, base = name.partition("::")
    found: OpOverload = getattr(getattr(getattr(torch.ops, space), base), overload or "default")
    return found


def _site() -> Site:
    source = _bridge.set_source(None)
    _bridge.set_source(source)
    return source.line if source else user_line()


def _caller_of_compiled_code() -> Site:
    return user_line(outside="compile_wrapper")


def _is_saving() -> bool:
    """A checkpoint cannot be had without reading."""
    packages = (
        frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(sys._getframe())
    )
    return not _SAVING_MODULES.isdisjoint(packages)


def _strided_bytes(tensors: list[torch.Tensor]) -> int:
    """A broadcast is no copy, and a chip's compiler lays images out as it likes."""
    return max(
        (
            x.nbytes
            for x in tensors
            if not x.is_contiguous()
            and x.numel() >= _LEAST_COPIED_ELEMENTS
            and 0 not in x.stride()
            and not x.is_contiguous(memory_format=torch.channels_last)
        ),
        default=0,
    )


@dataclasses.dataclass(slots=True)
class _Begun:
    name: str
    inputs: list[torch.Tensor]
    is_compiled: bool
    is_called_directly: bool
    flops_before: float
    tape: Tape | None
    call: Call | None


class Observer:
    def __init__(self, chip: Chip, settings: Settings, on_news: Callable[[], None]) -> None:
        self.timeline, self.hazards, self.shapes = Timeline(), HazardLog(), ShapeLog()
        self.taping, self.memory, self.batches = Taping(), MemoryLog(), BatchLog()
        self.collectives = CollectiveLog(settings.shapes_only, self._communicates)
        self.operators = 0
        self._forward_sites: dict[str, Site] = {}  # where a missing gradient can be mended
        self.has_compiled_graphs = self.has_floats = False
        # Parameters that only shapes-only has put on the device, until a model is first called.
        self.borrowed: ByStorage[bool] | None = ByStorage() if settings.shapes_only else None
        self._chip, self._settings, self._on_news = chip, settings, on_news

    def _note(
        self,
        hazard: Hazard,
        what: str,
        size: float = 0,
        rule: Rule | None = None,
        site: Callable[[], Site] = _site,
    ) -> None:
        is_unknown = not self._settings.has_real_numbers and hazard.kind in _JUDGED_BY_FLOATS
        if size <= hazard.least_size or is_unknown:
            return
        period, is_in_module = self.timeline.position, self.taping.owner != OUTSIDE
        is_new = self.hazards.note(hazard, site(), period, what, size, rule, is_in_module)
        if is_new and KINDS[hazard.kind] != "slow":
            self._on_news()

    def _is_borrowed(self, tensors: list[torch.Tensor]) -> bool:
        return self.borrowed is not None and any(map(self.borrowed.get, tensors))

    def allocated_bytes(self) -> int:
        return _bridge.allocated_bytes() - self.taping.bytes

    def _note_memory(self) -> None:
        now, total = self.timeline.now, self.allocated_bytes()
        now.peak_bytes = max(now.peak_bytes, total)
        self.memory.note(total, self.taping.is_in_backward)

    def _communicates(self, tensors: list[torch.Tensor], sent_bytes: float) -> int:
        self.timeline.now.sent_bytes += sent_bytes
        self.memory.communicates(tensors)
        if self._settings.purpose == "emulation":
            self._note_memory()
        return self.timeline.position

    def note_loss(self, roots: Iterable[torch.Tensor]) -> None:
        is_wanted = self._settings.has_real_numbers and self._settings.purpose != "graphs"
        if is_wanted and not _device.is_current_stream_capturing():
            with unobserved():
                losses = [x.item() for x in roots if x.numel() == 1 and x.is_floating_point()]
            if losses:
                self.timeline.now.loss, self.timeline.now.loss_site = sum(losses), user_line()

    def _note_copies(self, begun: _Begun, rule: Rule) -> None:
        """Only where the user can do something about it. A product takes a transpose as it is."""
        is_attention = "attention" in begun.name  # whose heads are always transposed
        if not begun.is_called_directly or is_attention or self.taping.owner == BACKWARD:
            return
        inputs = begun.inputs
        if begun.name.removeprefix("aten::") in _PRODUCTS:
            inputs = [x for x in inputs if x.dim() < 2 or not x.mT.is_contiguous()]
        if size := _strided_bytes(inputs):
            self._note(hazards.STRIDED_INPUT, begun.name, size, rule)

    def _note_rules(self, begun: _Begun, changes: dict[int, float], refusal: str) -> None:
        """`refusal` is why Ponte's own target for the chip would run it on the CPU, if it would."""
        line = (
            self._forward_sites.get(forward_name(begun.name))
            if self.taping.is_in_backward
            else None
        )
        site = (lambda: line) if line else _site
        pontes = hazards.of_refusal(refusal) if refusal else None
        for index, change in changes.items():
            effect, rule = self._chip.effects[index], self._chip.rules[index]
            self.timeline.now.fallbacks += effect == "falls_back"
            if effect == "copies_strided_inputs":
                self._note_copies(begun, rule)
            elif hazard := hazards.OF_EFFECT.get(effect):
                if effect == "falls_back" and pontes and (both := hazards.on_both(hazard, pontes)):
                    hazard, pontes = both, None
                is_missing = effect in ("raises", "falls_back")
                self._note(hazard, begun.name, change, rule, site if is_missing else _site)
        if pontes:
            self._note(pontes, begun.name, site=site)

    # The bridge calls the rest.

    @untraced
    def begin(self, name: str, overload: str, args: list[Any], is_compiled: bool) -> _Begun | None:
        inputs = list(tensors_in(args))
        if self._is_borrowed(inputs):
            return None
        tape, owner = self.taping.running, self.taping.owner
        call = tape.begin(_overload(name, overload), args, owner, is_compiled) if tape else None
        caller = sys._getframe().f_back  # or its caller, if it is one of torch.nn.functional
        frames = (caller, caller and caller.f_back)
        is_direct = any(frame and is_users(frame.f_code.co_filename) for frame in frames)
        return _Begun(name, inputs, is_compiled, is_direct, _bridge.matmul_flops(), tape, call)

    @untraced
    def end(
        self,
        begun: _Begun | None,
        results: list[Any],
        changes: dict[int, float],
        refusal: str,
        reads: int,
        fell_back: bool,
    ) -> None:
        if begun is None:
            return
        now, outputs = self.timeline.now, list(tensors_in(results))
        self.has_floats |= any(x.is_floating_point() or x.is_complex() for x in outputs)
        flops = _bridge.matmul_flops() - begun.flops_before
        now.matmul_flops += flops
        if flops:
            now.streamed_bytes += sum(x.nbytes for x in begun.inputs if self.memory.is_weight(x))
        if begun.tape and begun.call:
            begun.tape.end(begun.call, outputs, flops, reads > 0)
            self.taping.trim()
        self._note_memory()
        if (
            name := forward_name(begun.name)
        ) not in self._forward_sites and not self.taping.is_in_backward:
            self._forward_sites[name] = _site()
        self._note_rules(begun, changes, refusal)
        effects = {self._chip.effects[index] for index in changes}
        if reads and not fell_back and "falls_back" not in effects:
            now.host_reads += 1
            reader = library_function(counts_torch=False)
            self._note(
                hazards.of_read_in(reader) if reader else hazards.SHAPE_READ, reader or begun.name
            )
        if not begun.is_compiled:
            compiles = "compiles_each_shape" in effects
            now.compiles += compiles & self.shapes.note(
                begun.name,
                begun.inputs,
                outputs,
                self.timeline.position,
                _site,
                compiles=compiles,
                reads_data=reads > 0,
                owner=self.taping.owner,
            )
        self.operators += 1
        if self.operators == 1:
            self._on_news()

    @untraced
    def graph(self, identity: int, inputs: list[Any]) -> None:
        tensors = list(tensors_in(inputs))
        self.has_compiled_graphs = True
        self.timeline.now.compiles += self.shapes.note(
            "graph",
            tensors,
            [],
            self.timeline.position,
            _caller_of_compiled_code,
            identity=identity,
        )
        rule = self._chip.rule_with("copies_graph_inputs")
        if rule and self.taping.owner != BACKWARD and (size := _strided_bytes(tensors)):
            self._note(hazards.STRIDED_GRAPH_INPUT, "", size, rule, _caller_of_compiled_code)

    @untraced
    def read(self, tensor: torch.Tensor) -> None:
        self.timeline.now.host_reads += 1
        if not _is_saving():
            reader = library_function(counts_torch=True)
            self._note(hazards.of_read_in(reader) if reader else hazards.HOST_READ, reader)

    @untraced
    def written(self, tensor: torch.Tensor) -> None:
        """By an upload or a custom kernel. It compiles nothing, but a shape may start there."""
        tensors = list(tensors_in(tensor))
        if not tensors or self._is_borrowed(tensors):
            return
        if self.taping.running:
            self.taping.running.forget(tensor)
        self._note_memory()
        collator = self.batches.origin(tensor)
        what, site = (BATCH, lambda: collator.site) if collator else ("write", _site)
        self.shapes.note(
            what,
            [],
            tensors,
            self.timeline.position,
            site,
            compiles=False,
            can_round_up=bool(collator and collator.can_round_up),
        )
