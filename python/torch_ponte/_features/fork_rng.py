"""In PyTorch 2.12, pipeline stages give `fork_rng` their devices, and it takes them for CUDA's."""

import functools
from typing import Any

import torch

from .._name import DEVICE_TYPE


def install() -> None:
    if not torch.__version__.startswith("2.12."):
        return
    original = torch.random.fork_rng

    @functools.wraps(original)
    def fork_rng(devices: Any = None, *args: Any, **kwargs: Any) -> Any:
        devices = devices if devices is None else list(devices)
        if not args and any(getattr(x, "type", None) == DEVICE_TYPE for x in devices or ()):
            kwargs.setdefault("device_type", DEVICE_TYPE)
        return original(devices, *args, **kwargs)

    torch.random.fork_rng = fork_rng
