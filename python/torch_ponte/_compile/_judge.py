"""What a graph's nodes do, as far as their targets and example values tell."""

import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch._ops import OpOverload, OpOverloadPacket
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from .. import _bridge
from .._kernels import KERNELS
from .._name import DEVICE_TYPE
from ._steps import NUMBERS_ONLY

_NUMBERS = (bool, int, float, torch.SymBool, torch.SymInt, torch.SymFloat)
_SOURCES = ("placeholder", "get_attr")
# Their functions do nothing but call operators, or compute with numbers.
_PLAIN_MODULES = {
    *("torch", "torch.functional", "torch.nn.functional", "torch._C._nn"),
    *("torch._C._fft", "torch._C._linalg", "torch._C._special"),
    *("_operator", "builtins", "math", "torch.fx.experimental.sym_node"),
}
_NOT_PLAIN = {
    *("backward", "register_hook", "requires_grad_", "retain_grad", "setattr", "detach_"),
    *("data_ptr", "untyped_storage", "resize_", "resize_as_", "set_", "record_stream"),
    *("_make_dual", "_unpack_dual"),
}
# What Dynamo makes of `x.data = y`. AOTAutograd refuses some graphs that have it.
_ASSIGNS_DATA = {"set_", "_lower_version_count_by_1"}
# They take something from the CPU to where operators can use it, and change nothing.
_FETCHES = {"item", "_local_scalar_dense", "to", "_to_copy", "tensor", "lift_fresh_copy"}
# An all_to_all is not among them, since each call asks the other ranks for their splits.
_RECORDED_COLLECTIVES = ("all_reduce", "all_gather", "reduce_scatter", "broadcast")
# To these, a number on the CPU and the same number on the device are alike.
_ARITHMETIC = {
    *("add", "sub", "rsub", "mul", "div", "truediv", "neg", "reciprocal", "sqrt"),
    *("add_", "sub_", "mul_", "div_", "iadd", "isub", "imul", "itruediv"),
    *("_foreach_add", "_foreach_mul", "_foreach_div"),
    *("_foreach_add_", "_foreach_mul_", "_foreach_div_"),
}


def name_of(target: Any) -> str:
    """Without a namespace or an overload."""
    return str(getattr(target, "__name__", target)).partition(".")[0]


def _values(*nodes: Node) -> Iterator[Any]:
    """A node without an example stands for itself, which is neither a tensor nor a number."""
    for node in nodes:
        yield from tree_leaves(node.meta.get("val", node.meta.get("example_value", node)))


def _tensors(*nodes: Node) -> list[torch.Tensor]:
    return [x for x in _values(*nodes) if isinstance(x, torch.Tensor)]


def is_object(node: Node) -> bool:
    return not all(x is None or isinstance(x, (torch.Tensor, *_NUMBERS)) for x in _values(node))


def is_custom_operator(node: Node) -> bool:
    is_operator = isinstance(node.target, OpOverload | OpOverloadPacket)
    return is_operator and not str(node.target).startswith(("aten.", "prims."))


def _is_linked_collective(node: Node) -> bool:
    """Whether it only records, as a collective does that the chips' own links carry."""
    if not str(node.target).startswith("_c10d_functional."):
        return False
    if name_of(node.target) == "wait_tensor":
        source = node.all_input_nodes[0]
        is_one_of_several = source.target is operator.getitem
        return _is_linked_collective(source.all_input_nodes[0] if is_one_of_several else source)
    group: Any = node.args[-1]
    if isinstance(group, Node):
        group = next(_values(group))
        group = getattr(group, "real_obj", group)
    if isinstance(group, str):
        group = torch._C._distributed_c10d._resolve_process_group(group)  # type: ignore[arg-type]
    is_group = isinstance(group, torch.distributed.ProcessGroup)
    return (
        name_of(node.target).startswith(_RECORDED_COLLECTIVES)
        and is_group
        and _bridge.is_linked(group)
    )


def _is_plain(node: Node) -> bool:
    if name_of(node.target) in _NOT_PLAIN:
        return False
    if node.target is torch._C._log_api_usage_once:
        return True
    if isinstance(node.target, OpOverload | OpOverloadPacket):
        name = "::".join(str(node.target).split(".")[:2])
        return not is_custom_operator(node) or name in KERNELS or name == "ponte::int4_mm"
    return node.op == "call_method" or getattr(node.target, "__module__", "") in _PLAIN_MODULES


def switches_grad_mode(node: Node) -> bool:
    return node.target is torch._C._set_grad_enabled


def needs_aot_autograd(graph: GraphModule) -> bool:
    """Whether it has a gradient, a tensor subclass, or anything but operators to call."""
    for node in graph.graph.nodes:
        tensors = _tensors(node)
        if any(type(x) is not torch._subclasses.FakeTensor for x in tensors):
            return True
        if node.op in ("placeholder", "output"):
            continue
        is_result = any(user.op == "output" for user in node.users)
        if any(x.grad_fn is not None or (is_result and x.requires_grad) for x in tensors):
            return True
        runs_as_it_is = switches_grad_mode(node) or name_of(node.target) in _ASSIGNS_DATA
        if not (_is_plain(node) or is_custom_operator(node) or runs_as_it_is):
            return True
    return False


def devices_of(node: Node) -> set[torch.device]:
    """Of its results and arguments. To a lowering, a CPU tensor of one number is only a number."""
    results = {x.device for x in _tensors(node)}
    arguments = _tensors(*node.all_input_nodes)
    return results | {x.device for x in arguments if not (results and x.is_cpu and x.dim() == 0)}


def replay_device(node: Node) -> int | None:
    """The device that it only records on, or NUMBERS_ONLY; or else None.

    Whether it will read from the device is mostly left to be seen when it first runs.
    """
    if node.target is torch._C._log_api_usage_once:
        return NUMBERS_ONLY
    values = list(_values(node, *node.all_input_nodes))
    if _is_linked_collective(node):
        values = _tensors(node)  # its group is no operand
    elif not _is_plain(node) or "unbacked_bindings" in node.meta or node.target is torch.tensor:
        return None
    if any(isinstance(x, torch.Generator) for x in values):
        return None
    devices = devices_of(node)
    if not devices:
        return NUMBERS_ONLY if all(isinstance(x, _NUMBERS) for x in values) else None
    device = devices.pop()
    return device.index if device.type == DEVICE_TYPE and not devices else None


def _is_cpu_number(node: Node) -> bool:
    value, *others = list(_values(node)) or [None]
    is_number = isinstance(value, torch.Tensor) and value.is_cpu and value.dim() == 0
    return is_number and value.dtype == torch.float32 and not others


def _computes_a_number(node: Node) -> bool:
    name = name_of(node.target)
    is_in_place = name.endswith("_") or name.startswith("i") or "out" in node.kwargs
    return _is_plain(node) and name in _ARITHMETIC and not is_in_place and _is_cpu_number(node)


def numbers_to_upload(graph: GraphModule, early: set[Node]) -> dict[Node, int]:
    """The CPU's numbers that one device only does arithmetic with, such as a learning rate.

    Left on the CPU, each value of one would need a capture of its own.
    """
    nodes = graph.graph.nodes
    late = (x for x in nodes if x.op not in (*_SOURCES, "output") and x not in early)
    if any(replay_device(x) is None and any(map(_is_cpu_number, x.all_input_nodes)) for x in late):
        return {}  # it may write to one
    uploads = {}
    for node in nodes:
        if not ((node.op in _SOURCES or node in early) and _is_cpu_number(node)):
            continue
        users = [x for x in node.users if x not in early]
        devices = {replay_device(x) if x.op != "output" else None for x in users}
        is_operand = all(
            name_of(x.target) in _ARITHMETIC and node in x.args[:2] and not x.kwargs for x in users
        )
        if (
            is_operand
            and len(devices) == 1
            and (device := devices.pop()) not in (None, NUMBERS_ONLY)
        ):
            uploads[node] = device
    return uploads


def early_steps(graph: GraphModule) -> set[Node]:
    """Fetches, and arithmetic on the CPU's numbers, that can run first and so split no segment."""
    sources = {node for node in graph.graph.nodes if node.op in _SOURCES}
    early: set[Node] = set()
    for node in graph.graph.nodes:
        if node in sources or replay_device(node) is not None:
            continue
        inputs = node.all_input_nodes
        on_cpu = [x.is_cpu for x in _tensors(*inputs)]
        is_fetch = _is_plain(node) and name_of(node.target) in _FETCHES and all(on_cpu)
        if (is_fetch or _computes_a_number(node)) and all(
            x in sources or x in early for x in inputs
        ):
            early.add(node)
        elif any(on_cpu):
            break  # it may write to what a later one fetches
    return early
