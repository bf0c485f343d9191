"""torchrun keeps its store over a restart, so new ranks would find the dead ones' addresses."""

import time
from datetime import timedelta
from typing import Any

import torch.distributed as dist

_POLL_SECONDS = 0.002


def _lead_generation(store: Any, size: int, timeout: timedelta) -> int:
    generation: int = store.add("generations", 1)
    answered, deadline = 0, time.monotonic() + timeout.total_seconds()
    while (joined := 1 + store.add(f"{generation}/followers", 0)) < size:
        if time.monotonic() > deadline:
            raise dist.DistStoreError(f"only {joined} of {size} ranks joined within {timeout}")
        asked = store.add("questions", 0)
        for question in range(answered + 1, asked + 1):
            store.set(f"answers/{question}", str(generation))
        answered = asked
        time.sleep(_POLL_SECONDS)
    return generation


def _follow_generation(store: Any, timeout: timedelta) -> int:
    answer = f"answers/{store.add('questions', 1)}"  # a new key, so only a live rank can set it
    store.wait([answer], timeout)
    generation = int(store.get(answer))
    store.add(f"{generation}/followers", 1)
    return generation


def unused_part(store: Any, rank: int, size: int, timeout: timedelta) -> Any:
    """Every rank calls it, and it returns once all have."""
    generation = (
        _follow_generation(store, timeout) if rank else _lead_generation(store, size, timeout)
    )
    return dist.PrefixStore(str(generation), store)
