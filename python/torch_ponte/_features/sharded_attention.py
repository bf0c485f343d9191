"""Attention of DTensors. PyTorch can shard each GPU's kernel, but not the one used here."""

from typing import Any

import torch


def _strategies(results: int, args: Any, mask: Any) -> list[tuple[list[Any], list[Any]]]:
    """Every tensor has its batch along axis 0 and its heads along axis 1. A mask broadcasts."""
    from torch.distributed.tensor import Replicate, Shard

    tensors = [x for x in args if hasattr(x, "mesh")]
    strategies = []
    for axis in (None, 0, 1):
        sizes = {x.shape[axis or 0] for x in tensors}
        # Grouped heads must fall on the same rank as their keys.
        if axis is not None and len(sizes) > 1 and min(sizes) % tensors[0].mesh.size():
            continue
        place = Replicate() if axis is None else Shard(axis)
        inputs = [place] * len(tensors)
        if mask is not None:  # PyTorch leaves a keyword argument where it is
            own = -1 if axis is None else axis + len(mask.shape) - 4
            inputs.append(Shard(own) if own >= 0 and mask.shape[own] > 1 else Replicate())
            if any(x != inputs[-1] for x in mask.placements):
                continue
        strategies.append(([place] * results, inputs))
    if not strategies:
        raise NotImplementedError(
            "attention's mask must be replicated, or sharded by batch or head"
        )
    return strategies


def install(module: Any) -> None:
    from torch.distributed.tensor.experimental import register_sharding

    aten, known = torch.ops.aten, module.DTensor._op_dispatcher.sharding_propagator
    forward = aten._scaled_dot_product_flash_attention_for_cpu.default
    backward = aten._scaled_dot_product_flash_attention_for_cpu_backward.default
    if forward not in known.op_strategy_funcs:
        register_sharding(forward)(lambda *x, attn_mask=None, **_: _strategies(2, x, attn_mask))
        register_sharding(backward)(lambda *x, attn_mask=None, **_: _strategies(3, x, attn_mask))
        for op in (forward, backward):  # or a choice would be kept for a call with another mask
            known.op_to_schema_info[op].static_kwargkey = ["attn_mask"]
