"""accelerate finds the device by itself, but has no distributed backend for it.

ACCELERATE_TORCH_DEVICE is obeyed and never set, since it would overrule `cpu=True`.
"""

import sys
from collections.abc import Callable
from typing import Any

from .. import _device
from .._aliases import resolve
from .._name import DEVICE_TYPE
from ._library import Library
from ._placement import is_ponte, local_rank, own_device


def _is_rank_on_device(state: Any) -> bool:
    # Until `set_device`, the state has a device only if ACCELERATE_TORCH_DEVICE names one.
    is_free = state.device is None or is_ponte(state.device)
    return local_rank() is not None and is_free and not state._cpu


def _prepare_backend(
    original: Callable[..., Any],
    state: Any,
    cpu: bool = False,
    sagemaker_dp: bool = False,
    backend: str | None = None,
) -> Any:
    if not _is_rank_on_device(state):
        return original(state, cpu, sagemaker_dp, backend)
    # The enumeration is closed, and this member means no more than DDP with a device a rank.
    return backend or "ponte", sys.modules["accelerate.state"].DistributedType.MULTI_GPU


def _set_device(original: Callable[..., None], state: Any) -> None:
    state.device = resolve(state.device)
    if not _is_rank_on_device(state):
        original(state)
        return
    if state.device is None or state.device.index is None:
        state.device = own_device()
    _device.set_device(state.device)


def _has_neuron(original: Callable[..., bool], check_device: bool = False) -> bool:
    return True


def install(library: Library) -> None:
    library.wrap("state", "PartialState._prepare_backend", _prepare_backend)
    library.wrap("state", "PartialState.set_device", _set_device)
    if DEVICE_TYPE == "neuron":  # under this name it looks for AWS's package, not for the device
        library.wrap("utils.imports", "is_neuron_available", _has_neuron)
