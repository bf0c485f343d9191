"""Where the ranks of a job meet to link their chips. They may do so before any process group."""

import functools
import os
import socket
import threading
from typing import Any

import torch.distributed as dist

from .generations import unused_part

_JOINED = "PONTE_JOINED_JOB"  # a rank's child inherits torchrun's variables, but is no rank
_lock = threading.Lock()


def _own_address() -> str:
    with socket.socket() as probe:
        probe.bind(("localhost", 0))
        return f"{socket.gethostname()}:{probe.getsockname()[1]}"


@functools.cache
def _meet() -> tuple[Any, str] | None:
    if not (os.environ.get("MASTER_ADDR") and os.environ.get("MASTER_PORT")):
        return None
    job = f"{os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}"
    if os.environ.get(_JOINED) == job:
        return None
    timeout = dist.default_pg_timeout
    store, rank, size = next(dist.rendezvous("env://", timeout=timeout))
    try:
        store = unused_part(dist.PrefixStore("ponte/chips", store), rank, size, timeout)
    except dist.DistStoreError as error:
        raise dist.DistStoreError(
            "Ponte links the chips of all ranks when they start, and some rank never started its "
            "own. If the ranks are independent, set PONTE_COLLECTIVES=staged."
        ) from error
    os.environ[_JOINED] = job
    return store, _own_address()


def meet() -> tuple[Any, str] | None:
    """The ranks' store and this one's address, or None if they have nowhere to meet."""
    with _lock:
        return _meet()
