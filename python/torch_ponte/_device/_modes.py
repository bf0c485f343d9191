"""What `torch.ponte` adds to `torch.cuda`'s functions."""

import contextlib
from collections.abc import Callable, Iterator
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
def _exchanged(exchange: Callable[[Any], Any], setting: Any) -> Iterator[None]:
    """`exchange` makes a setting, and gives the one before."""
    previous = exchange(setting)
    try:
        yield
    finally:
        exchange(previous)


def eager_mode(mode: str) -> contextlib.AbstractContextManager[None]:
    """Choose how this thread's operators run, for a block.

    "fused" defers and fuses them; "strict" launches each by itself; "debug" also waits for each,
    so that an error is raised by the operator that caused it.
    """
    index = _EAGER_MODES.index(_choice("eager mode", mode, _EAGER_MODES))
    return _exchanged(_bridge.set_eager_mode, index)


def _chip_index(chip: str) -> int:
    names = tuple(known["name"] for known in _bridge.chips() if known["rules"])
    return [known["name"] for known in _bridge.chips()].index(_choice("chip", chip, names))


def emulate(chip: str) -> contextlib.AbstractContextManager[None]:
    """Compute as a chip's own PyTorch backend does, in this thread, for a block.

    "tpu" is TorchTPU, and "trainium" is TorchNeuron. It applies to the operators that are called
    inside the block, eager or compiled, so call `backward()` inside it too.
    """
    return _exchanged(_bridge.set_chip, _chip_index(chip))


def cpu_matmul_settings() -> Any:
    """Its `fp32_precision` is the one that Ponte follows."""
    return torch.backends.mkldnn.matmul  # type: ignore[attr-defined]


@contextlib.contextmanager
def _in_precision(level: str) -> Iterator[None]:
    previous = torch.get_float32_matmul_precision()
    # Setting "highest" is a choice, which an emulated chip tells from its own default.
    backends = cpu_matmul_settings(), torch.backends.cuda.matmul
    chosen = [backend.fp32_precision for backend in backends]
    torch.set_float32_matmul_precision(level)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(previous)
        for backend, word in zip(backends, chosen, strict=True):
            backend.fp32_precision = word


def precision(level: str) -> contextlib.AbstractContextManager[None]:
    """`torch.set_float32_matmul_precision` for a block: "highest", "high" or "medium".

    It applies to the matrix products, convolutions and attention that are called inside the block,
    so call `backward()` inside it too. The host target always computes at "highest", unless it
    emulates a chip.
    """
    return _in_precision(_choice("precision", level, _PRECISIONS))


def stats() -> dict[str, Any]:
    """Counts since the last `reset_stats()`.

    ops: operators recorded; kernels: kernels launched; flushes: graphs handed to the target;
    host_reads: copies to the CPU; compilations: graphs compiled; cache_hits: graphs found in memory
    or on disk; compiled_ahead: other graphs, compiled or loaded in the background for the next
    bucket; padding_waste: the share of padded tensors' elements that were padding;
    unpadded_nodes: primitives that had no rule for padding, and so kept a changing size;
    fallbacks: for each operator that ran on the CPU, how often; fallback_reasons: the same calls,
    by why the device did not run them.
    """
    return _bridge.statistics()


def reset_stats() -> None:
    _bridge.reset_statistics()
