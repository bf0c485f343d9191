"""The "ponte" backend of `torch.distributed`: Gloo for CPU tensors, and the device on top of it."""

import os
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from .. import _bridge
from .._name import DEVICE_TYPE


def _make_group(
    store: Any, rank: int, size: int, global_ranks: list[int], timeout: timedelta, name: str
) -> Any:
    """The default group has no list of global ranks."""
    from . import generations, routes

    is_world = not global_ranks
    if is_world and os.environ.get("WORLD_SIZE") == str(size) and _bridge.joins_other_ranks():
        _bridge.info()  # now, since a rank that has begun to start its chip waits for this one's
    store = generations.unused_part(store, rank, size, timeout)
    gloo: Any = dist.ProcessGroupGloo(store, rank, size, timeout=timeout)
    gloo.options.global_ranks_in_group = global_ranks
    gloo.options.group_name = name
    peers = routes.introduce(gloo)
    if is_world:
        routes.share_cores(peers, rank)
    links, why_unlinked = routes.link(gloo, peers, is_world)
    neighbors = None if links else routes.share_memory(gloo, store, peers)
    _bridge.await_checks_before_backward()
    return _bridge.create_group(store, gloo, links, neighbors, why_unlinked)


def _create_group(options: Any, _: Any) -> Any:
    """A whole group, since for a default backend PyTorch would leave CPU tensors without one."""
    place = (options.group_rank, options.group_size, options.global_ranks_in_group)
    return _make_group(options.store, *place, options.timeout, options.group_id)


def split(store: Any, gloo: Any, ranks: list[int], timeout: timedelta, name: str) -> Any:
    """For `split_group`: a group of some `ranks` of the one that has this store and Gloo."""
    everyone = gloo.options.global_ranks_in_group or range(gloo.size())
    place = (ranks.index(gloo.rank()), len(ranks), [everyone[rank] for rank in ranks])
    return _make_group(dist.PrefixStore(f"{name}/{ranks}/", store), *place, timeout, name)


def register() -> None:
    if dist.is_available() and dist.is_gloo_available():
        dist.Backend.register_backend(
            "ponte", _create_group, extended_api=True, devices=[DEVICE_TYPE, "cpu"]
        )
