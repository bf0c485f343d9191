"""`byteswap`, the one method of a storage that takes its address for the CPU's on any device."""

import torch

from .._name import DEVICE_TYPE

_swap_in_memory = torch.UntypedStorage._byteswap


def _byteswap(self: torch.UntypedStorage, element_size: int) -> None:
    if self.device.type != DEVICE_TYPE:
        _swap_in_memory(self, element_size)  # type: ignore[no-untyped-call]
        return
    copy = self.cpu()  # type: ignore[no-untyped-call]
    _swap_in_memory(copy, element_size)  # type: ignore[no-untyped-call]
    self.copy_(copy)


def install() -> None:
    torch.UntypedStorage._byteswap = _byteswap  # type: ignore[assignment, method-assign]
