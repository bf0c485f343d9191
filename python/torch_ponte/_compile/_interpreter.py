"""Runs steps one at a time, and lets go of each value after its last use."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from torch._ops import OpOverload

from .. import _bridge
from .._compiled_modules import followers
from ._steps import Slot, Step, slots_in

_Values = dict[int, Any]


def getter(tree: Any) -> Callable[[_Values], Any]:
    """A function that gives `tree`, with values in place of its slots."""
    if isinstance(tree, Slot):
        number = tree.number
        return lambda values: values[number]
    if next(slots_in(tree), None) is None:
        return lambda values: tree
    if isinstance(tree, dict):
        named = {name: getter(item) for name, item in tree.items()}
        return lambda values: {name: get(values) for name, get in named.items()}
    if isinstance(tree, slice):
        bounds = getter([tree.start, tree.stop, tree.step])
        return lambda values: slice(*bounds(values))
    items = [getter(item) for item in tree]
    if isinstance(tree, list):
        return lambda values: [get(values) for get in items]
    return lambda values: tuple([get(values) for get in items])


def _locate(error: Exception, source: _bridge.Source | None) -> None:
    message = error.args[0] if error.args else None
    if source is not None and isinstance(message, str) and source.note not in message:
        error.args = (message + source.note, *error.args[1:])


class Interpreter:
    """With `on_transfer`, the first run also looks for steps that move data to or from a device.

    It marks them as ones that must really run, and if there were any, calls that afterwards.
    """

    def __init__(
        self,
        inputs: Sequence[int],
        steps: Sequence[Step],
        outputs: Any,
        on_transfer: Callable[[], None] | None = None,
    ) -> None:
        self._inputs = inputs
        self._outputs = getter(outputs)
        self._on_transfer = on_transfer
        self._steps = steps
        self._calls = []
        needed = set(slots_in(outputs))
        for step in reversed(steps):
            used = {*slots_in((step.args, step.kwargs)), step.result}
            function = step.function._op if type(step.function) is OpOverload else step.function
            source = step.source and _bridge.source_at(*step.source)
            args, kwargs = getter(list(step.args)), getter(step.kwargs)
            self._calls.append((function, args, kwargs, step.result, source, used - needed))
            needed |= used
        self._calls.reverse()
        self._unused = set(inputs) - needed

    def _watched_calls(self, on_transfer: Callable[[], None]) -> Iterator[Any]:
        start = _bridge.transfer_count()
        for step, call in zip(self._steps, self._calls, strict=True):
            before = _bridge.transfer_count()
            yield call
            if _bridge.transfer_count() != before:
                step.device = None
        self._on_transfer = None
        if _bridge.transfer_count() != start:
            on_transfer()

    def _followed(self, calls: Iterable[Any]) -> Iterator[Any]:
        for call, step in zip(calls, self._steps, strict=True):
            for follow in followers:
                follow(step.modules, step.source)
            yield call
        for follow in followers:
            follow((), None)

    def run(self, inputs: list[Any]) -> Any:
        """Empties `inputs`."""
        values = dict(zip(self._inputs, inputs, strict=True))
        inputs.clear()
        for number in self._unused:
            del values[number]
        on_transfer = self._on_transfer
        calls = self._watched_calls(on_transfer) if on_transfer else self._calls
        source, set_source = None, _bridge.set_source
        outer = set_source(None)
        try:
            for function, args, kwargs, result, source, dead in (
                self._followed(calls) if followers else calls
            ):
                set_source(source)
                values[result] = function(*args(values), **kwargs(values))
                for number in dead:
                    del values[number]
        except Exception as error:
            _locate(error, source)
            raise
        finally:
            set_source(outer)
        return self._outputs(values)
