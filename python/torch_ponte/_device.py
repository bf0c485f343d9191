"""`torch.ponte`: the device's functions, named as in `torch.cuda`."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import torch

from . import _bridge

__all__ = [
    "current_device",
    "device",
    "device_count",
    "eager_mode",
    "get_amp_supported_dtype",
    "get_device_name",
    "get_rng_state",
    "initial_seed",
    "is_available",
    "is_bf16_supported",
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "precision",
    "reset_stats",
    "seed",
    "set_device",
    "set_rng_state",
    "stats",
    "synchronize",
]

_Device = torch.device | str | int | None
_EAGER_MODES = ("fused", "strict", "debug")
_PRECISIONS = ("highest", "high", "medium")
_forked_after_start = False


def _note_fork() -> None:
    global _forked_after_start
    _forked_after_start = is_initialized()


os.register_at_fork(after_in_child=_note_fork)


def _is_in_bad_fork() -> bool:
    return _forked_after_start


def __getattr__(name: str) -> bool:
    # Activation checkpointing replays the random draws only of a device that has this flag set.
    if name == "_initialized":
        return is_initialized()
    raise AttributeError(f"module 'torch.ponte' has no attribute {name!r}")


def _check(device: _Device) -> None:
    if isinstance(device, str | torch.device):
        device = torch.device(device)
        if device.type != "ponte":
            raise ValueError(f"Expected a ponte device, but got: {device}")
        device = device.index
    if device is not None and device >= device_count():
        raise RuntimeError(f"invalid device ordinal: there is no ponte:{device}, only ponte:0")


def _choice(what: str, given: str, valid: tuple[str, ...]) -> str:
    name = str(given).strip().lower()
    if name not in valid:
        raise ValueError(f"the {what} is {given!r}; it must be one of: {', '.join(valid)}")
    return name


def is_available() -> bool:
    """Always true, since the host target needs no hardware."""
    return True


def is_initialized() -> bool:
    """Whether anything has used the device yet."""
    return _bridge.is_started()


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def set_device(device: _Device) -> None:
    _check(device)


@contextlib.contextmanager
def device(device: _Device) -> Iterator[None]:
    """Select a device for the block."""
    _check(device)
    yield


def get_device_name(device: _Device = None) -> str:
    _check(device)
    return "{target} ({description})".format(**_bridge.info())


def synchronize(device: _Device = None) -> None:
    """Wait for all work, and raise the earliest error in it that has not been raised yet."""
    _check(device)
    torch.accelerator.synchronize()


def is_bf16_supported(including_emulation: bool = True) -> bool:
    return True


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]


def manual_seed(seed: int) -> None:
    _bridge.default_generator().manual_seed(int(seed))


manual_seed_all = manual_seed


def seed() -> None:
    """Seed from the system's randomness."""
    _bridge.default_generator().seed()


def initial_seed() -> int:
    return _bridge.default_generator().initial_seed()


def get_rng_state(device: _Device = "ponte") -> torch.Tensor:
    _check(device)
    return _bridge.default_generator().get_state()


def set_rng_state(new_state: torch.Tensor, device: _Device = "ponte") -> None:
    _check(device)
    _bridge.default_generator().set_state(new_state)


@contextlib.contextmanager
def _in_mode(mode: int) -> Iterator[None]:
    previous = _bridge.set_eager_mode(mode)
    try:
        yield
    finally:
        _bridge.set_eager_mode(previous)


def eager_mode(mode: str) -> contextlib.AbstractContextManager[None]:
    """Choose how this thread's operators run, for a block.

    "fused" defers and fuses them; "strict" launches each by itself; "debug" also waits for each,
    so that an error is raised by the operator that caused it.
    """
    return _in_mode(_EAGER_MODES.index(_choice("eager mode", mode, _EAGER_MODES)))


@contextlib.contextmanager
def _in_precision(level: str) -> Iterator[None]:
    previous = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision(level)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(previous)


def precision(level: str) -> contextlib.AbstractContextManager[None]:
    """`torch.set_float32_matmul_precision` for a block: "highest", "high" or "medium".

    It applies to the matrix products, convolutions and attention that are called inside the block,
    so call `backward()` inside it too. The host target always computes at "highest".
    """
    return _in_precision(_choice("precision", level, _PRECISIONS))


def stats() -> dict[str, Any]:
    """Counts since the last `reset_stats()`.

    ops: operators recorded; kernels: kernels launched; flushes: graphs handed to the target;
    host_reads: copies to the CPU; compilations: graphs compiled; cache_hits: graphs found in memory
    or on disk; fallbacks: for each operator that ran on the CPU, how often.
    """
    return _bridge.statistics()


def reset_stats() -> None:
    _bridge.reset_statistics()
