"""Memory statistics, in bytes. They are `torch.accelerator`'s, under `torch.cuda`'s names."""

from typing import Any

import torch

from .._name import DEVICE_TYPE
from ._devices import Device, index_of

_SUMMARY_ROWS = {
    "Allocated to tensors": "allocated_bytes",
    "Held by the target": "active_bytes",
    "Reserved": "reserved_bytes",
}


def empty_cache() -> None:
    """Wait for all work, and give back the memory that is kept for reuse."""
    torch.accelerator.empty_cache()


def memory_stats(device: Device = None) -> dict[str, Any]:
    return torch.accelerator.memory_stats(index_of(device))


def memory_allocated(device: Device = None) -> int:
    """The size of all tensors' storages, whether or not they have been computed yet."""
    return torch.accelerator.memory_allocated(index_of(device))


def max_memory_allocated(device: Device = None) -> int:
    return torch.accelerator.max_memory_allocated(index_of(device))


def memory_reserved(device: Device = None) -> int:
    return torch.accelerator.memory_reserved(index_of(device))


def max_memory_reserved(device: Device = None) -> int:
    return torch.accelerator.max_memory_reserved(index_of(device))


def reset_peak_memory_stats(device: Device = None) -> None:
    torch.accelerator.reset_peak_memory_stats(index_of(device))


def reset_accumulated_memory_stats(device: Device = None) -> None:
    torch.accelerator.reset_accumulated_memory_stats(index_of(device))


def mem_get_info(device: Device = None) -> tuple[int, int]:
    """The free and the total memory."""
    return torch.accelerator.get_memory_info(index_of(device))


def memory_summary(device: Device = None, abbreviated: bool = False) -> str:
    """A table of current and peak use. It is short, so `abbreviated` changes nothing."""
    stats = memory_stats(device)
    lines = [f"{f'{DEVICE_TYPE}:{index_of(device)}':20} {'Current':>14} {'Peak':>14}"]
    for title, name in _SUMMARY_ROWS.items():
        sizes = (stats.get(f"{name}.all.{when}", 0) / 2**20 for when in ("current", "peak"))
        lines.append(" ".join([f"{title:20}", *(f"{size:10,.1f} MiB" for size in sizes)]))
    return "\n".join(lines)
