"""safetensors refuses the device's name, but takes a bare index as the accelerator's."""

import inspect
import sys
from typing import Any

from .._aliases import resolve
from .._device._devices import index_of
from ._library import Library
from ._placement import is_ponte


def _replace_safe_open(safetensors: Any) -> None:
    original = safetensors.safe_open

    # The original cannot be subclassed, and a function would fail in annotations and isinstance.
    class StandIn(type):
        def __call__(cls, filename: Any, framework: str, device: Any = "cpu", **more: Any) -> Any:
            device = index_of(resolve(device)) if is_ponte(device) else device
            return original(filename, framework, device, **more)

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, original)

    members = {"__doc__": original.__doc__, "__module__": safetensors.__name__}
    replacement = StandIn("safe_open", (), members)
    # Modules that were imported earlier hold the original under their own names.
    for module in list(sys.modules.values()):
        if inspect.getattr_static(module, "safe_open", None) is original:
            vars(module)["safe_open"] = replacement


def install(library: Library) -> None:
    library.adapt("", _replace_safe_open)
