"""Where PyTorch's compiler assumes another device, what Ponte does instead."""

from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo import graph_bytecode_inputs

from .. import _device


def skip_stream_lookup() -> None:
    """For the graph that is being compiled, which must not ask for a stream.

    Dynamo would look up the current stream before each call, for Inductor's sake. That takes
    longer than replaying a small graph.
    """
    # 2.11 looks up none, and 2.16 only one that the graph uses.
    lookups = getattr(graph_bytecode_inputs, "index_to_bytecode_constructor", {})
    stream = getattr(graph_bytecode_inputs, "CURRENT_STREAM_INDEX", None)
    if list(lookups) == [stream]:
        lookups.clear()


def run_and_save_rng_state(
    device: int, op: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> tuple[torch.Tensor, Any]:
    return _device.get_rng_state(device), op(*args, **kwargs)


def run_with_rng_state(
    device: int, state: torch.Tensor, op: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    current = _device.get_rng_state(device)
    _device.set_rng_state(state, device)
    try:
        return op(*args, **kwargs)
    finally:
        _device.set_rng_state(current, device)
