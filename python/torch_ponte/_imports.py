"""Acting on a module when the program imports it, so that nothing is imported just in case."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any

_waiting: dict[str, list[Callable[[Any], None]]] = {}


class _Loader:
    """It stands in for a module's own loader until the module has run."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec, self._own = spec, spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    def exec_module(self, module: Any) -> None:
        self._spec.loader = module.__loader__ = self._own
        module.__loader__.exec_module(module)
        for act in _waiting.pop(self._spec.name, ()):
            act(sys.modules.get(self._spec.name, module))


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        for finder in sys.meta_path if name in _waiting else ():
            can_find = finder is not self and hasattr(finder, "find_spec")
            spec = finder.find_spec(name, path, target) if can_find else None
            if spec is not None:
                spec.loader = spec.loader and _Loader(spec)  # type: ignore[assignment]
                return spec
        return None


_finder = _Finder()


def _when_complete(spec: Any, act: Callable[[Any], None]) -> None:
    """Its loader is already running. Clearing a flag is the only sign that it has finished."""
    assign: Any = type(spec).__setattr__

    class Watched(ModuleSpec):
        def __setattr__(self, key: str, value: Any) -> None:
            assign(self, key, value)
            if key == "_initializing" and not value and self.name in sys.modules:
                act(sys.modules[self.name])

    spec.__class__ = Watched


def when_imported(name: str, act: Callable[[Any], None]) -> None:
    """Call `act` with the module: now if it is loaded, or else as soon as its own code has run."""
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if getattr(spec, "_initializing", False):  # it is the one that is importing torch
        _when_complete(spec, act)
    elif name in sys.modules:
        act(sys.modules[name])
    else:
        _waiting.setdefault(name, []).append(act)
        if _finder not in sys.meta_path:
            sys.meta_path.insert(0, _finder)
