"""`--as neuron`: the everyday part of TorchNeuron's API, which is in two modules alike."""

import sys

import torch

from .. import _bridge
from . import patching, stand_ins

_cleared_fallbacks: dict[str, int] = {}


def get_fallback_ops() -> list[str]:
    counts = _bridge.statistics()["fallbacks"]
    return [name for name, count in counts.items() if count != _cleared_fallbacks.get(name)]


def get_executed_ops() -> list[str]:
    """Those of a compiled graph are listed when it first runs, and not for each replay."""
    return _bridge.executed_operators()


def clear_op_tracking() -> None:
    _bridge.executed_operators(forgets=True)
    _cleared_fallbacks.update(_bridge.statistics()["fallbacks"])


def set_up() -> None:
    if patching.flag("NEURON_LAUNCH_BLOCKING"):
        patching.default_variable("PONTE_EAGER", "debug")
    patching.follow_cache_variable("TORCH_NEURONX_NEFF_CACHE_DIR")
    patching.serve_compile_backend("neuron")
    patching.serve_process_group("neuron")
    own = {x.__name__: x for x in (get_fallback_ops, get_executed_ops, clear_op_tracking)}
    vars(torch)["neuron"] = sys.modules["torch.neuron"] = stand_ins.StandIn("torch.neuron", **own)
    stand_ins.offer(stand_ins.StandIn("torch_neuronx", **own))
