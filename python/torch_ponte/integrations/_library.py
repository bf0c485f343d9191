"""Changing a library as it loads, without ever breaking its import or a program on the CPU."""

import functools
import inspect
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._first_use import at_first_use
from .._imports import when_imported


def _check_parameters(wrapper: Callable[..., Any], original: Callable[..., Any]) -> None:
    """The wrapper must take every call that the original does, and mean the same by it."""
    ours = list(inspect.signature(wrapper).parameters.values())[1:]
    theirs = list(inspect.signature(original).parameters)
    named = [x.name for x in ours if x.kind is x.POSITIONAL_OR_KEYWORD]
    if theirs[:1] == ["self"]:
        theirs[0] = named[0] if named else "self"
    if named != (theirs if len(named) == len(ours) else theirs[: len(named)]):
        raise TypeError(f"{original.__qualname__} now takes ({', '.join(theirs)})")


class Library:
    """A package. A change that does not fit its version is left out."""

    def __init__(self, package: str) -> None:
        self._package, self._has_warned = package, False

    def adapt(self, module: str, act: Callable[[Any], None], *, optional: bool = False) -> None:
        """Call `act` with a module, named from the package down, once that has loaded.

        An optional change is for something that only some versions have.
        """
        name = f"{self._package}.{module}" if module else self._package

        def attempt(loaded: Any) -> None:
            try:
                act(loaded)
            except Exception as error:
                if not (optional and isinstance(error, AttributeError)):
                    self._warn(str(error))

        def look_for_module(package: Any) -> None:
            places = [Path(root, *module.split(".")) for root in getattr(package, "__path__", ())]
            if not any(place.is_dir() or place.with_suffix(".py").exists() for place in places):
                self._warn(f"there is no module {name!r}")

        when_imported(name, attempt)
        if module and not optional:
            when_imported(self._package, look_for_module)

    def wrap(
        self, module: str, path: str, wrapper: Callable[..., Any], *, optional: bool = False
    ) -> None:
        """Send the calls of a function or method to `wrapper`, with the original put first."""
        *owners, attribute = path.split(".")

        def replace(loaded: Any) -> None:
            owner = functools.reduce(getattr, owners, loaded)
            original = getattr(owner, attribute)
            _check_parameters(wrapper, original)

            @functools.wraps(original)
            def wrapped(*args: Any, **kwargs: Any) -> Any:
                return wrapper(original, *args, **kwargs)

            setattr(owner, attribute, wrapped)

        self.adapt(module, replace, optional=optional)

    def _warn(self, reason: str) -> None:
        """Only a program that uses the device has any reason to hear of it."""
        if not self._has_warned:
            self._has_warned = True
            message = (
                f"Ponte could not fully adapt this version of {self._package}, which may choose "
                f"the CPU or refuse the device: {reason}"
            )
            at_first_use(lambda: warnings.warn(message, stacklevel=1))
