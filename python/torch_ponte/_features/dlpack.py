"""DLPack. No other library can read the device's memory, so it is given a copy on the CPU."""

import functools
from typing import Any

import torch
from torch.utils import dlpack

from .._name import DEVICE_TYPE


def _is_on_device(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.device.type == DEVICE_TYPE


def install() -> None:
    export: Any = torch.Tensor.__dlpack__
    locate: Any = torch.Tensor.__dlpack_device__
    consume = dlpack.from_dlpack

    @functools.wraps(export)
    def export_copy(self: torch.Tensor, **options: Any) -> Any:
        if _is_on_device(self):
            if options.pop("copy", None) is False:
                raise BufferError(f"a tensor on {self.device} can be exported only by a copy")
            self = self.cpu() if not self.requires_grad else self  # which `export` refuses
        return export(self, **options)

    @functools.wraps(locate)
    def locate_copy(self: torch.Tensor) -> Any:
        return (dlpack.DLDeviceType.kDLCPU, 0) if _is_on_device(self) else locate(self)

    @functools.wraps(consume)
    def from_dlpack(ext_tensor: Any, *, device: Any = None, copy: bool | None = None) -> Any:
        """PyTorch itself can share the memory, as it does on CUDA."""
        if not _is_on_device(ext_tensor) or ext_tensor.requires_grad:
            return consume(ext_tensor, device=device, copy=copy)
        shared = ext_tensor.detach()
        result = shared.to(shared.device if device is None else device, copy=bool(copy))
        if copy is False and result is not shared:
            raise ValueError(f"a tensor on {shared.device} cannot move to {device} without a copy")
        return result

    torch.Tensor.__dlpack__ = export_copy  # type: ignore[method-assign]
    torch.Tensor.__dlpack_device__ = locate_copy  # type: ignore[method-assign]
    vars(torch)["from_dlpack"] = dlpack.from_dlpack = from_dlpack
