"""Other device types that mean Ponte in this process. Only `ponte run` adds one."""

import re
from typing import Any

import torch

from ._name import DEVICE_TYPE

active: set[str] = set()

_DEVICE = re.compile(r"([a-z]+)(:[0-9]+)?")


def resolve(device: Any) -> Any:
    """A string or a `torch.device` of such a type, as the same on Ponte. Anything else is kept."""
    if isinstance(device, str):
        parts = _DEVICE.fullmatch(device)
        return DEVICE_TYPE + (parts[2] or "") if parts and parts[1] in active else device
    if isinstance(device, torch.device) and device.type in active:
        return torch.device(DEVICE_TYPE, device.index)
    return device
