"""What `torch.ponte` adds to `torch.cuda`'s functions."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from .. import _bridge

_EAGER_MODES = ("fused", "strict", "debug")
_PRECISIONS = ("highest", "high", "medium")


def _choice(what: str, given: str, valid: tuple[str, ...]) -> str:
    name = str(given).strip().lower()
    if name not in valid:
        raise ValueError(f"the {what} is {given!r}; it must be one of: {', '.join(valid)}")
    return name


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
