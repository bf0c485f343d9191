"""Ponte: one native PyTorch device for many accelerators.

`import torch` loads this package by itself. Importing it by name also registers the device where
autoloading stepped aside. The device's functions are in `torch.ponte`.
"""

import importlib
import os
import sys
from typing import TYPE_CHECKING

import _torch_ponte_version
import torch
from torch.utils import backend_registration

if TYPE_CHECKING:
    from ._buckets import pad_to_bucket
    from ._check.function import check
    from ._export import export_stablehlo
    from ._int4 import Int4WeightOnlyConfig as Int4WeightOnlyConfig
    from ._kernels import jax_op, kernel

# Int4WeightOnlyConfig is left out, since it needs torchao.
__all__ = ["check", "export_stablehlo", "jax_op", "kernel", "pad_to_bucket"]

# Each is loaded at its first use, and so costs `import torch` nothing.
_HOMES = {
    "Int4WeightOnlyConfig": "_int4",
    "check": "_check.function",
    "export_stablehlo": "_export",
    "jax_op": "_kernels",
    "kernel": "_kernels",
    "pad_to_bucket": "_buckets",
}

if not TYPE_CHECKING:  # a checker would take any name for one of these

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
        return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def _start_check_if_asked() -> None:
    """`ponte check` starts a program as `ponte run` does, with one more variable."""
    from ._check import CHECK_VARIABLE

    if description := os.environ.get(CHECK_VARIABLE):
        from ._check import child

        child.set_up(description)


def _register() -> None:
    if problem := _torch_ponte_version.mismatch():
        raise ImportError(problem)
    __path__.append(_torch_ponte_version.bridge_folder())
    from . import (
        _bridge,
        _device,
        _distributed,
        _failure,
        _features,
        _pickling,
        _run,
        integrations,
    )
    from ._first_use import at_first_use
    from ._name import DEVICE_TYPE

    wants_integrations = integrations.are_wanted()
    holder = torch._C._get_privateuse1_backend_name()
    if holder != "privateuseone":
        raise ImportError(f"PyTorch has one slot for a device like Ponte, and {holder!r} holds it")
    _bridge.register([os.fsencode(path) for path in sys.path if os.path.isabs(path)])
    at_first_use(_bridge.register_other_layouts)
    _failure.register()
    backend_registration.rename_privateuse1_backend(DEVICE_TYPE)
    torch._register_device_module(DEVICE_TYPE, _device)  # type: ignore[no-untyped-call]
    vars(torch)["ponte"] = sys.modules["torch.ponte"] = _device  # whatever the device is called
    backend_registration.generate_methods_for_privateuse1_backend(for_storage=True)
    _pickling.register()
    _distributed.register()
    _features.register()
    if _run.set_up_if_asked():
        _start_check_if_asked()
    if wants_integrations:
        integrations.enable()


_register()
