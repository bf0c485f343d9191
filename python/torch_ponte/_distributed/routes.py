"""A new group's ranks find out what they have besides Gloo: linked chips, or shared memory."""

import contextlib
import os
import secrets
import socket
import tempfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import torch

from .. import _bridge

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_SHARED_FOLDER = "/dev/shm"
_NONCE = secrets.randbits(31)  # two containers may give their processes the same id

_world_chips: list[int] = []


class Peer(NamedTuple):
    machine: int
    cores: int
    process: int
    stages_always: int
    has_joined: int


def _gather(gloo: Any, *numbers: int) -> list[list[int]]:
    own = torch.tensor(numbers, dtype=torch.int64, device="cpu")
    everyones = own.new_empty(gloo.size() * len(numbers))
    gloo._allgather_base(everyones, own).wait()
    return everyones.view(gloo.size(), -1).tolist()


def introduce(gloo: Any) -> list[Peer]:
    # Containers on one machine have their own host names, but one kernel.
    machine = _BOOT_ID.read_text() if _BOOT_ID.exists() else socket.gethostname()
    own = Peer(
        zlib.crc32(machine.encode()),
        zlib.crc32(f"{machine} {sorted(os.sched_getaffinity(0))}".encode()),
        _NONCE << 32 | os.getpid(),
        _bridge.stages_always(),
        _bridge.is_started() and _bridge.info()["has_joined_ranks"],
    )
    return [Peer(*numbers) for numbers in _gather(gloo, *own)]


def share_cores(peers: list[Peer], rank: int) -> None:
    """Divide this process's cores among the processes that have the same ones."""
    rivals = {peer.process for peer in peers if peer.cores == peers[rank].cores}
    _bridge.limit_threads(len(os.sched_getaffinity(0)) // len(rivals))


def _why_unjoined() -> str:
    if _bridge.is_started() and (reason := _bridge.info()["why_alone"]):
        return str(reason)
    return (
        "the ranks' chips were not linked when they started, which takes a TPU, Neuron or GPU "
        "plugin on every rank, and torchrun's variables"
    )


def _keep_pipelines_in_one_group() -> None:
    """A group for each edge counts on a queue for each group, and a chip has one queue."""
    from torch.distributed import config

    if hasattr(config, "pipeline_per_edge_p2p"):
        config.pipeline_per_edge_p2p = False


def link(gloo: Any, peers: list[Peer], is_world: bool) -> tuple[_bridge.Links | None, str]:
    """The links, or else why there are none."""
    are_threads = len(peers) > 1 and len({peer.process for peer in peers}) == 1
    if are_threads:
        _bridge.confine_thread()
    if any(peer.stages_always for peer in peers):
        return None, "PONTE_COLLECTIVES is staged on some rank"
    if not (are_threads or all(peer.has_joined for peer in peers)):
        return None, _why_unjoined()
    chips = [chip for (chip,) in _gather(gloo, _bridge.chip_id())]
    if min(chips) < 0 or len(set(chips)) < len(chips):
        return None, "two ranks share one chip"
    if is_world:
        _world_chips[:] = chips
        _keep_pipelines_in_one_group()
    return _bridge.Links(gloo, chips, _world_chips), ""


def share_memory(gloo: Any, store: Any, peers: list[Peer]) -> _bridge.Neighbors | None:
    """None unless every rank can, which ranks in different containers cannot."""
    if len(peers) == 1 or any(x.stages_always or x.machine != peers[0].machine for x in peers):
        return None
    neighbors = None
    with contextlib.ExitStack() as until_all_have_opened:
        if gloo.rank() == 0:
            path = ""
            with contextlib.suppress(OSError):
                descriptor, path = tempfile.mkstemp(prefix="ponte-", dir=_SHARED_FOLDER)
                until_all_have_opened.callback(os.unlink, path)
                os.close(descriptor)
            store.set("shared memory", os.path.basename(path))
        name = os.path.basename(store.get("shared memory").decode())
        with contextlib.suppress(RuntimeError):
            if name.startswith("ponte-"):
                neighbors = _bridge.Neighbors(f"{_SHARED_FOLDER}/{name}", gloo.rank(), gloo.size())
        have_opened = _gather(gloo, neighbors is not None)
    return neighbors if all(has for (has,) in have_opened) else None
