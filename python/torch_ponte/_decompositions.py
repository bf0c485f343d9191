"""Operators without a lowering that take PyTorch's own decomposition, and so stay on the device.

The bridge imports this module when it first meets an operator without a lowering. A decomposition
is laxer than the kernel that it stands for, so it gets only the calls that the kernel takes too.
Any other call, and any that it raises on, is left to the CPU, which has the right exception.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._prims_common.wrappers import _maybe_resize_out

# Operators with one contiguous result, each with a test of its arguments for what the kernel
# demands and the decomposition does not. An entry also serves the in-place and out= forms. Many
# decompositions cannot be listed: they end in `torch._prims`, which calls the operator again.
ALLOWED: dict[str, Callable[..., bool]] = {
    "aten::narrow_copy": lambda x, dim, start, length: x.dim() > 0,
}


def is_allowed(name: str) -> bool:
    return name.removesuffix("_") in ALLOWED


def attempt(name: str, overload: str, values: list[Any]) -> torch.Tensor | None:
    """The result of a call with these arguments, in schema order; or None, with nothing written."""
    with torch._C.DisableTorchFunction():
        try:
            return _decompose(name, overload, values)
        except (RuntimeError, ValueError, TypeError, IndexError):
            return None


def _overload(name: str, overload: str = "") -> Any:
    return getattr(getattr(torch.ops.aten, name.removeprefix("aten::")), overload or "default")


def _decompose(name: str, overload: str, values: list[Any]) -> torch.Tensor | None:
    functional = name.removesuffix("_")
    tensors = [value for value in values if isinstance(value, torch.Tensor)]
    if len({tensor.device for tensor in tensors}) > 1:
        return None

    args, kwargs, out = [], {}, None
    for argument, value in zip(_overload(name, overload)._schema.arguments, values, strict=True):
        if argument.is_out:
            out = value
        elif argument.kwarg_only:
            kwargs[argument.name] = value
        else:
            args.append(value)
    storages = [tensor.untyped_storage() for tensor in tensors]
    if out is not None and sum(storage is out.untyped_storage() for storage in storages) > 1:
        return None
    if not ALLOWED[functional](*args, **kwargs):
        return None

    result: torch.Tensor = decomposition_table[_overload(functional)](*args, **kwargs)
    destination: torch.Tensor | None = out if name == functional else args[0]
    if destination is None:
        return result.contiguous()
    if destination.dtype != result.dtype:
        return None
    _maybe_resize_out(destination, result.shape)
    return destination.copy_(result)
