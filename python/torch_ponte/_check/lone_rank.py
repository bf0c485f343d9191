"""One rank of many with no other process, through PyTorch's fake process group.

Its collectives return at once, with tensors of the right shapes and meaningless numbers.
"""

import functools
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist

from .._name import DEVICE_TYPE

_RANKS_ON_A_MACHINE = 8


def variables(ranks: int) -> dict[str, str]:
    """Those that torchrun would give the first rank. Nothing listens at the address."""
    return {
        **dict.fromkeys(("RANK", "LOCAL_RANK", "GROUP_RANK"), "0"),
        "WORLD_SIZE": str(ranks),
        "LOCAL_WORLD_SIZE": str(min(ranks, _RANKS_ON_A_MACHINE)),
        "MASTER_ADDR": "localhost",
        "MASTER_PORT": "29500",
        "TORCHELASTIC_RUN_ID": "ponte-check",
    }


def _fake_backend(rank: int, size: int) -> Any:
    return torch._C._distributed_c10d.FakeProcessGroup._create_internal(rank, size)


@functools.cache
def fake_group(rank: int, size: int) -> Any:
    """One that torch.distributed does not know of."""
    group = dist.ProcessGroup(dist.HashStore(), rank, size)
    custom = dist.ProcessGroup.BackendType.CUSTOM
    group._register_backend(torch.device(DEVICE_TYPE), custom, _fake_backend(rank, size))
    return group


def finished_work(results: list[torch.Tensor]) -> Any:
    """In place of a fake group's, whose future lacks the tensors that DDP takes from it."""
    future = torch.futures.Future[list[torch.Tensor]]()
    future.set_result(results)
    return torch._C._distributed_c10d._create_work_from_future(future)  # type: ignore[attr-defined]


def fake_every_group(ranks: int) -> None:
    """Whichever backend the program names, since a real one would wait for the other ranks."""
    c10d: Any = dist.distributed_c10d
    new_group = c10d._new_process_group_helper

    def new_fake_group(
        size: Any, rank: Any, members: Any, _: Any, *args: Any, **kwargs: Any
    ) -> Any:
        # Each time, since importing PyTorch's own fake group registers it without this device.
        dist.Backend.register_backend(
            "fake",
            lambda options, _: _fake_backend(options.group_rank, options.group_size),
            extended_api=True,
            devices=["cpu", DEVICE_TYPE],
        )
        kwargs.pop("backend_options", None)
        return new_group(size, rank, members, dist.Backend("fake"), *args, **kwargs)

    def meet_nobody(_: str, rank: int = -1, size: int = -1, **__: Any) -> Iterator[Any]:
        yield dist.HashStore(), max(rank, 0), size if size > 0 else ranks

    c10d._new_process_group_helper, c10d.rendezvous = new_fake_group, meet_nobody
