"""The "ponte" backend of `torch.distributed`: Gloo for CPU tensors, and the device on top of it."""

import os
from typing import Any

import torch.distributed as dist

from .. import _bridge
from .._name import DEVICE_TYPE


def _create_group(options: Any, _: Any) -> Any:
    """A whole group, since for a default backend PyTorch would leave CPU tensors without one."""
    from . import generations, routes

    rank, size, is_world = options.group_rank, options.group_size, not options.global_ranks_in_group
    if is_world and os.environ.get("WORLD_SIZE") == str(size) and _bridge.joins_other_ranks():
        _bridge.info()  # now, since a rank that has begun to start its chip waits for this one's
    store = generations.unused_part(options.store, rank, size, options.timeout)
    gloo: Any = dist.ProcessGroupGloo(store, rank, size, timeout=options.timeout)
    gloo.options.global_ranks_in_group = options.global_ranks_in_group
    gloo.options.group_name = options.group_id
    peers = routes.introduce(gloo)
    if is_world:
        routes.share_cores(peers, rank)
    links, why_unlinked = routes.link(gloo, peers, is_world)
    neighbors = None if links else routes.share_memory(gloo, store, peers)
    _bridge.await_checks_before_backward()
    return _bridge.create_group(store, gloo, links, neighbors, why_unlinked)


def register() -> None:
    if dist.is_available() and dist.is_gloo_available():
        dist.Backend.register_backend(
            "ponte", _create_group, extended_api=True, devices=[DEVICE_TYPE, "cpu"]
        )
