"""Counting the bytes of each collective, whichever backend carries it."""

import collections
import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from ..lone_rank import fake_group, finished_work
from ..schema import Collective
from ..tensors import tensors_in
from ..untraced import unobserved, untraced
from .timeline import Steps

# With only shapes, a larger tensor has no memory for a backend to read.
_MOST_REAL_ELEMENTS = 2**18


class _Kind(NamedTuple):
    name: str
    whole: int  # the argument that has all the elements
    share: Callable[[int], float]  # of those, how many a rank sends in a ring of so many


def _others(ranks: int) -> float:
    return (ranks - 1) / ranks


def _all(ranks: int) -> float:
    return float(ranks > 1)


_KINDS = {
    "allreduce_ allreduce_coalesced_": _Kind("all_reduce", 0, lambda n: 2 * _others(n)),
    "allgather_ _allgather_base_ allgather_coalesced_ allgather_into_tensor_coalesced_": _Kind(
        "all_gather", 0, _others
    ),
    "reduce_scatter_ _reduce_scatter_base_ reduce_scatter_tensor_coalesced_": _Kind(
        "reduce_scatter", 1, _others
    ),
    "alltoall_ alltoall_base_": _Kind("all_to_all", 1, _others),
    "broadcast_": _Kind("broadcast", 0, _all),
    "reduce_": _Kind("reduce", 0, _all),
    "gather_": _Kind("gather", 1, _all),
    "scatter_": _Kind("scatter", 0, _all),
    "send": _Kind("send", 0, _all),
    "recv_ recv_any_source_": _Kind("recv", 0, lambda _: 0),
}


class _Call(NamedTuple):
    period: int
    name: str
    ranks: int
    bytes: int
    sent_bytes: float


class CollectiveLog:
    def __init__(
        self, shapes_only: bool, on_call: Callable[[list[torch.Tensor], float], int]
    ) -> None:
        """`on_call` gets the tensors and the bytes that are sent, and gives the period."""
        self.ranks = 1  # of the largest job that a call was part of
        self._calls: list[_Call] = []
        self._shapes_only, self._on_call = shapes_only, on_call

    @untraced
    def _kernel(self, op: Any, kind: _Kind, keys: Any, *args: Any, **kwargs: Any) -> Any:
        keys, tensors = keys.remove(torch._C.DispatchKey.BackendSelect), list(tensors_in(args))
        if not tensors:
            return op.redispatch(keys, *args, **kwargs)
        place = next(i for i, x in enumerate(args) if isinstance(x, torch.ScriptObject))
        group = dist.ProcessGroup.unbox(args[place])
        size = sum(x.nbytes for x in tensors_in(args[kind.whole]))
        sent = size * kind.share(group.size())
        self._calls.append(_Call(self._on_call(tensors, sent), kind.name, group.size(), size, sent))
        self.ranks = max(self.ranks, dist.get_world_size() if dist.is_initialized() else 1)
        if self._shapes_only and max(x.numel() for x in tensors) > _MOST_REAL_ELEMENTS:
            group = fake_group(group.rank(), group.size())
            args = (*args[:place], group.boxed(), *args[place + 1 :])
        if group._get_backend(tensors[0].device).name() != "fake":
            return op.redispatch(keys, *args, **kwargs)
        with unobserved():
            result = op.redispatch(keys, *args, **kwargs)
        work = finished_work(list(tensors_in(args[0]))).boxed()
        return (result[0], work) if isinstance(result, tuple) else work

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        library: Any = torch.library.Library("c10d", "IMPL")  # type: ignore[no-untyped-call]
        for names, kind in _KINDS.items() if dist.is_available() else ():
            for name in names.split():
                op = getattr(torch.ops.c10d, name).default
                kernel = functools.partial(self._kernel, op, kind)
                library.impl(op, kernel, "BackendSelect", with_keyset=True)
        try:
            yield
        finally:
            library._destroy()

    def of_last_step(self, steps: Steps) -> list[Collective]:
        groups = collections.defaultdict(list)
        for call in self._calls:
            if steps.of_period[call.period] == len(steps.steps) - 1:
                groups[call.name, call.ranks].append(call)
        totals = [
            Collective(
                name=name,
                ranks=ranks,
                calls=len(calls),
                bytes=sum(x.bytes for x in calls),
                sent_bytes=round(sum(x.sent_bytes for x in calls)),
            )
            for (name, ranks), calls in groups.items()
        ]
        return sorted(totals, key=lambda x: -x["bytes"])
