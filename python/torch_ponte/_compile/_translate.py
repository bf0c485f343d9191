"""From an FX graph, Dynamo's or AOTAutograd's, to a listing."""

import dataclasses
import functools
import operator
import re
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from .._caller import users_own
from .._compiled_modules import Modules
from .._name import DEVICE_TYPE
from . import _hooks
from ._judge import devices_of, early_steps, is_object, name_of, numbers_to_upload, replay_device
from ._steps import Listing, Slot, Step

_FRAME = re.compile(r'^ *File "(.*)", line (\d+)', re.MULTILINE)
_VIEWS = (torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default)
_WITH_RNG_STATE: dict[str, Callable[..., Any]] = {
    "run_and_save_rng_state": _hooks.run_and_save_rng_state,
    "run_with_rng_state": _hooks.run_with_rng_state,
}


@dataclasses.dataclass(frozen=True)
class _Method:
    __name__: str

    def __call__(self, receiver: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(receiver, self.__name__)(*args, **kwargs)


def _function(node: Node, is_functional: bool) -> Any:
    name = name_of(node.target)
    if node.op == "call_method":
        return _Method(name)
    # A lowering's strides may differ from those that tracing predicted, and then so may a view's.
    if is_functional and node.target in _VIEWS:
        return torch.ops.aten.reshape.default
    for device in devices_of(node) if name in _WITH_RNG_STATE else ():
        if device.type == DEVICE_TYPE:
            return functools.partial(_WITH_RNG_STATE[name], device.index)
    return node.target


@functools.lru_cache(maxsize=4096)
def _source(stack_trace: str) -> tuple[str, int] | None:
    return users_own([(file, int(line)) for file, line in reversed(_FRAME.findall(stack_trace))])


@functools.lru_cache(maxsize=4096)
def _module_path(source: str) -> str:
    """From Dynamo's way to it, such as L['self']._modules['layers'][0]."""
    return ".".join(word for word in re.findall(r"\w+", source)[2:] if word != "_modules")


def _modules(node: Node) -> Modules:
    stack = (node.meta.get("nn_module_stack") or {}).values()
    named = ((_module_path(source), getattr(kind, "__name__", str(kind))) for source, kind in stack)
    return tuple(module for module in named if module[0])


def translate(graph: GraphModule, is_functional: bool) -> Listing:
    """In a functional graph nothing is written through a view."""
    slots: dict[Node, Any] = {node: Slot(number) for number, node in enumerate(graph.graph.nodes)}
    listing = Listing([], {}, [], None)
    early, first_steps = early_steps(graph), list[Step]()
    late_slots, uploads = dict(slots), list[Step]()
    for node, device in numbers_to_upload(graph, early).items():
        late_slots[node] = Slot(len(slots) + len(uploads))
        arguments = (slots[node], torch.device(DEVICE_TYPE, device))
        uploads.append(Step(_Method("to"), arguments, {}, late_slots[node].number, None, None))
    for node, slot in slots.items():
        seen = slots if node in early else late_slots
        args, kwargs = map_arg((node.args, node.kwargs), seen.__getitem__)
        if node.op == "placeholder":
            listing.inputs.append(slot.number)
            listing.takes_objects |= is_object(node)
        elif node.op == "get_attr":
            value = operator.attrgetter(str(node.target))(graph)
            if isinstance(value, GraphModule):
                value = translate(value, is_functional)
            listing.constants[slot.number] = value
        elif node.op == "output":
            listing.outputs = args[0]
        elif node.op == "call_module":
            raise NotImplementedError(f"Ponte cannot run the graph node {node.format_node()}")
        else:
            function, source = _function(node, is_functional), _source(node.stack_trace or "")
            step = Step(
                function,
                args,
                dict(kwargs),
                slot.number,
                source,
                replay_device(node),
                _modules(node),
            )
            (first_steps if node in early else listing.steps).append(step)
    listing.steps[:0] = first_steps + uploads
    return listing
