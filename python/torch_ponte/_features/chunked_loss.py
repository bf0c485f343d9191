"""On a device that it does not know, `linear_cross_entropy` sums a half type in that type.

This gives the device the CPU's defaults, which sum in float32.
"""

import functools
from typing import Any

import torch

from .._name import DEVICE_TYPE


def install(module: Any) -> None:
    options = module.LinearCrossEntropyOptions
    original = options._adjust

    def as_on_cpu(argument: Any) -> Any:
        is_own = isinstance(argument, torch.device) and argument.type == DEVICE_TYPE
        return torch.device("cpu") if is_own else argument

    @functools.wraps(original)
    def adjust(*args: Any, **kwargs: Any) -> Any:
        return original(*map(as_on_cpu, args), **{key: as_on_cpu(x) for key, x in kwargs.items()})

    options._adjust = adjust
