"""`torch.compile` with no backend named means Inductor, which cannot write code for the device."""

import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from .._name import DEVICE_TYPE

# Under `ponte run`, where Inductor would take a stand-in for a vendor's real module.
takes_every_graph = False


def _examples(graph: Any) -> Iterator[Any]:
    for module in graph.modules():
        for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ():
            yield from tree_leaves(node.meta.get("example_value", node.meta.get("val")))


def _uses_device(graph: Any, inputs: Any) -> bool:
    values = (*tree_leaves(inputs), *_examples(graph))
    return any(isinstance(x, torch.Tensor) and x.device.type == DEVICE_TYPE for x in values)


def install() -> None:
    """Choose for each graph. Inductor's modes and options mean nothing to Ponte's backend."""
    inductor: Any = torch._TorchCompileInductorWrapper
    original = inductor.__call__

    @functools.wraps(original)
    def compile_graph(self: Any, graph: Any, inputs: Any, **options: Any) -> Any:
        if not (takes_every_graph or _uses_device(graph, inputs)):
            return original(self, graph, inputs, **options)
        from .._compile import backend

        return backend(graph, inputs)

    inductor.__call__ = compile_graph
