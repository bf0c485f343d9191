"""`torch.tpu.distributed`, under `ponte run --as tpu`: launching one rank for each device.

TorchTPU tells its ranks the slice's topology and addresses. Ponte's ranks need only the variables
that torchrun gives them.
"""

import os
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from torch_ponte import _device
from torch_ponte._run.stand_ins import lack_of

_Function = TypeVar("_Function", bound=Callable[..., Any])


def set_tpu_launch_env(*, nnodes: int | None = None, nproc_per_node: int | None = None) -> None:
    """On one host there is nothing to set. On several, TorchTPU would also rank the hosts."""
    hosts = [name for name in os.environ.get("TPU_WORKER_HOSTNAMES", "").split(",") if name]
    if max(nnodes or 1, len(hosts)) > 1:
        raise NotImplementedError(
            "`ponte run` stands in for TorchTPU's launch on one host only. For several, give "
            "torchrun --nnodes, --node-rank and --master-addr yourself."
        )


def spmd_safe(function: _Function) -> _Function:
    """It vouches that all ranks have one graph. Ponte's ranks check that for themselves."""
    return function


def __getattr__(name: str) -> NoReturn:
    raise lack_of("torch.tpu.distributed", name)


if __name__ == "__main__":  # for a shell to `eval`
    set_tpu_launch_env()
    print(f"WORLD_SIZE={_device.device_count()}\nNODE_RANK=0")
