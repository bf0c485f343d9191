"""Changing a library as it loads, without ever breaking its import."""

import functools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._imports import when_imported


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

        when_imported(name, attempt)
        if module:
            when_imported(self._package, look_for_module)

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
