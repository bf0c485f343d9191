"""A function's work on the device, as StableHLO."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from . import _bridge
from ._name import DEVICE_TYPE

is_under_way = False


def target_of_bodies() -> str:
    """Whose bodies custom kernels use now. A module cannot hold the host's."""
    target: str = _bridge.info()["target"]
    return "xla-cpu" if is_under_way and target == "host" else target


def _tensors(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _parameter(x: torch.Tensor) -> torch.Tensor:
    """A fresh upload is a whole buffer with exactly this shape, which a view may not be."""
    return x.detach().cpu().contiguous().to(DEVICE_TYPE).requires_grad_(x.requires_grad)


def export_stablehlo(fn: Callable[..., Any], *args: Any) -> str:
    """Call `fn` once on copies of `args`, and return what it computes as a StableHLO module.

    The module's parameters are the tensors in `args`, in order, and then any other device tensors
    that `fn` used, such as weights, in order of first use. Its results are the tensors that `fn`
    returns. Python numbers and random draws are fixed, and indices are clamped, not checked.

    It works on any target. `fn` must not read from the device or use an operator that falls back,
    and no other thread may use the device meanwhile.
    """
    global is_under_way
    args = tree_map_only(torch.Tensor, _parameter, args)
    _bridge.begin_export(_tensors(args))
    is_under_way = True
    try:
        results = _tensors(fn(*args))
        if not results:
            raise TypeError("the function to export returned no tensor")
        return _bridge.end_export(results)
    finally:
        is_under_way = False
        _bridge.cancel_export()
