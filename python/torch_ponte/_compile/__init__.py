"""The backend of `torch.compile` for the device's tensors. It is loaded for the first graph.

A graph's operators are run as they are in eager mode, so there is no second set of them and no code
to generate. What makes a warm call fast is that the primitives they recorded are replayed in C.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule

from .._first_use import note_use
from . import _hooks
from ._judge import needs_aot_autograd, switches_grad_mode
from ._program import Program
from ._translate import translate


def _undoing_grad_mode(call: Callable[..., Any]) -> Callable[..., Any]:
    """In a graph, a `no_grad` block is two plain calls, and an error would skip the second."""

    def guarded(*inputs: Any) -> Any:
        was_enabled = torch.is_grad_enabled()
        try:
            return call(*inputs)
        except BaseException:
            torch.set_grad_enabled(was_enabled)
            raise

    return guarded


def backend(
    graph: GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> Callable[..., Any]:
    note_use()  # PyTorch does not tell of a device that is first named in traced code
    for name, given in (("mode", mode), ("options", options)):
        if given:
            warnings.warn(
                f'{name}={given!r} has no effect with backend="ponte", which always fuses, and '
                "always replays a warm call",
                stacklevel=1,
            )
    # Tracing again would only give what running the graph gives, and takes 40% of a compile.
    if not needs_aot_autograd(graph):
        _hooks.skip_stream_lookup()
        call = Program(translate(graph, is_functional=False)).call
        return _undoing_grad_mode(call) if any(map(switches_grad_mode, graph.graph.nodes)) else call
    from ._autograd import compile_with_autograd  # which loads much of Inductor

    return compile_with_autograd(graph, example_inputs)
