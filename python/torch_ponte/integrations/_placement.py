"""Which of Ponte's devices a library should take."""

import os
from typing import Any

import torch

from .. import _device
from .._aliases import resolve
from .._name import DEVICE_TYPE


def local_rank() -> int | None:
    """The rank on this machine, if a launcher started the process."""
    rank = int(os.environ.get("LOCAL_RANK", -1))
    return rank if rank >= 0 else None


def own_device() -> torch.device:
    """The rank's device, or the current one in a lone process."""
    rank = local_rank()
    index = _device.current_device() if rank is None else rank % _device.device_count()
    return torch.device(DEVICE_TYPE, index)


def is_ponte(device: Any) -> bool:
    """Whether a string or a `torch.device` names Ponte, itself or through an alias."""
    device = resolve(device)
    return isinstance(device, str | torch.device) and str(device).split(":")[0] == DEVICE_TYPE
