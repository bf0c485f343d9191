"""torchvision gives its detection operators autocast rules only for a fixed list of devices."""

import functools
from typing import Any

import torch

from .._first_use import at_first_use
from .._name import DEVICE_TYPE
from ._library import Library

_OPERATORS = ("deform_conv2d", "nms", "ps_roi_align", "ps_roi_pool", "roi_align", "roi_pool")


def _is_narrow(x: object) -> bool:
    return isinstance(x, torch.Tensor) and x.dtype in (torch.float16, torch.bfloat16)


def _in_float32(operator: Any, *args: Any) -> Any:
    """As on CUDA: the features come back in the dtype that they had."""
    with torch.autocast(DEVICE_TYPE, enabled=False):
        results = operator(*(x.float() if _is_narrow(x) else x for x in args))
    first, *rest = results if isinstance(results, tuple) else (results,)
    first = first.to(args[0].dtype) if first.is_floating_point() else first
    return (first, *rest) if rest else first


def _register_autocast() -> None:
    for name in filter(functools.partial(hasattr, torch.ops.torchvision), _OPERATORS):
        rule = functools.partial(_in_float32, getattr(torch.ops.torchvision, name))
        torch.library.impl(f"torchvision::{name}", "AutocastPrivateUse1", rule)


def install(library: Library) -> None:
    library.adapt("ops", lambda _: at_first_use(_register_autocast))
