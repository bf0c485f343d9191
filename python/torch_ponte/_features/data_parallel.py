"""`nn.DataParallel`. Its copies between devices are built into PyTorch for CUDA alone, and it takes
any accelerator that is present, even for a program that was written for the CPU."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn
from torch._utils import _get_available_device_type, _get_device_index
from torch.nn.parallel import comm

from .. import _aliases
from .._name import DEVICE_TYPE


def _is_the_accelerator() -> bool:
    return bool(_get_available_device_type() == DEVICE_TYPE)  # type: ignore[no-untyped-call]


def _device(given: Any) -> torch.device:
    index = -1 if given == "cpu" else _get_device_index(given, optional=True, allow_cpu=True)
    return torch.device("cpu") if index < 0 else torch.device(DEVICE_TYPE, index)


def _as_real(x: torch.Tensor) -> torch.Tensor:
    return comm._handle_complex(x)  # type: ignore[attr-defined, no-any-return, no-untyped-call]


def _scatter(
    tensor: torch.Tensor,
    devices: Sequence[Any],
    chunk_sizes: Sequence[int] | None = None,
    dim: int = 0,
    streams: Any = None,
) -> tuple[torch.Tensor, ...]:
    real = _as_real(tensor)
    chunks = (
        real.split_with_sizes(chunk_sizes, dim) if chunk_sizes else real.chunk(len(devices), dim)
    )
    return tuple(x.to(_device(device)) for x, device in zip(chunks, devices, strict=False))


def _gather(tensors: Sequence[torch.Tensor], dim: int = 0, destination: Any = None) -> torch.Tensor:
    return torch.cat([_as_real(x).to(_device(destination)) for x in tensors], dim)


def _broadcast_coalesced(
    tensors: Sequence[torch.Tensor], devices: Sequence[Any], buffer_size: int = 0
) -> list[list[torch.Tensor]]:
    return [[_as_real(x).to(_device(device)) for x in tensors] for device in devices]


def _replace_copy(name: str, ours: Callable[..., Any]) -> None:
    original = getattr(comm, name)

    @functools.wraps(original)
    def copy(*args: Any, **kwargs: Any) -> Any:
        return (ours if _is_the_accelerator() else original)(*args, **kwargs)

    setattr(comm, name, copy)


def _is_on_device(module: nn.Module) -> bool:
    tensors = itertools.chain(module.parameters(), module.buffers())
    return any(x.device.type == DEVICE_TYPE for x in tensors)


def _leave_cpu_modules_alone() -> None:
    """Until it is moved to the device, a module is called as where there is no accelerator."""
    start = nn.DataParallel.__init__
    apply: Any = nn.DataParallel._apply

    @functools.wraps(start)
    def start_where_module_is(
        self: Any,
        module: nn.Module,
        device_ids: Any = None,
        output_device: Any = None,
        dim: int = 0,
    ) -> None:
        if "cuda" in _aliases.active:  # a CUDA script counts on its module being moved
            device_ids = device_ids and [_aliases.resolve(x) for x in device_ids]
            output_device = _aliases.resolve(output_device)
        elif _is_the_accelerator() and not _is_on_device(module):
            super(nn.DataParallel, self).__init__()
            self.module, self.device_ids = module, []
            self._when_moved = (device_ids, output_device, dim)
            return
        start(self, module, device_ids, output_device, dim)

    def follow_move(self: Any, *args: Any, **kwargs: Any) -> Any:
        apply(self, *args, **kwargs)
        if "_when_moved" in vars(self) and _is_on_device(self.module):
            spread = nn.DataParallel(self.module, *vars(self).pop("_when_moved"))
            for name in ("device_ids", "output_device", "src_device_obj", "dim"):
                setattr(self, name, getattr(spread, name))
        return self

    nn.DataParallel.__init__ = start_where_module_is  # type: ignore[method-assign]
    nn.DataParallel._apply = follow_move  # type: ignore[method-assign]


def install() -> None:
    _leave_cpu_modules_alone()
    _replace_copy("scatter", _scatter)
    _replace_copy("gather", _gather)
    _replace_copy("broadcast_coalesced", _broadcast_coalesced)
