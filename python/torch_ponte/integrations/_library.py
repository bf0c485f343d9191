"""Changing a library as it loads, without ever breaking its import."""

import functools
import sys
import warnings
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from .._imports import when_imported


def _when_complete(name: str, act: Callable[[Any], None]) -> None:
    """As `when_imported`, but it waits for a module that is halfway through `import torch`."""
    spec: Any = getattr(sys.modules.get(name), "__spec__", None)
    if not getattr(spec, "_initializing", False):
        when_imported(name, act)
        return
    assign: Any = type(spec).__setattr__

    # Its loader is already running. Clearing this flag is the only sign that it has finished.
    class Watched(ModuleSpec):
        def __setattr__(self, key: str, value: Any) -> None:
            assign(self, key, value)
            if key == "_initializing" and not value and name in sys.modules:
                act(sys.modules[name])

    spec.__class__ = Watched


class Library:
    """A package, and the version of it that the changes were tested with."""

    def __init__(self, package: str, tested: str) -> None:
        self._package, self._tested, self._has_warned = package, tested, False

    def adapt(self, module: str, act: Callable[[Any], None]) -> None:
        """Call `act` with a module, named from the package down, once that has loaded."""
        name = f"{self._package}.{module}" if module else self._package

        def attempt(loaded: Any) -> None:
            try:
                act(loaded)
            except Exception as error:
                self._warn(str(error))

        def look_for_module(package: Any) -> None:
            places = [Path(root, *module.split(".")) for root in getattr(package, "__path__", ())]
            if not any(place.is_dir() or place.with_suffix(".py").exists() for place in places):
                self._warn(f"there is no module {name!r}")

        _when_complete(name, attempt)
        if module:
            _when_complete(self._package, look_for_module)

    def wrap(self, module: str, path: str, wrapper: Callable[..., Any]) -> None:
        """Send the calls of a function or method to `wrapper`, with the original put first."""
        *owners, attribute = path.split(".")

        def replace(loaded: Any) -> None:
            owner = functools.reduce(getattr, owners, loaded)
            original = getattr(owner, attribute)

            @functools.wraps(original)
            def wrapped(*args: Any, **kwargs: Any) -> Any:
                return wrapper(original, *args, **kwargs)

            setattr(owner, attribute, wrapped)

        self.adapt(module, replace)

    def _warn(self, reason: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"Ponte was tested with {self._package} {self._tested}, and could not fully adapt "
                f"this version, which may choose the CPU: {reason}",
                stacklevel=1,
            )
