"""A listing, made ready to run: each stretch of replayable steps becomes one segment."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .. import _bridge
from ._interpreter import Interpreter
from ._judge import name_of
from ._steps import NUMBERS_ONLY, Listing, Slot, Step, slots_in

_Boxed = Callable[[list[Any]], Any]


def _stretches(steps: Sequence[Step]) -> Iterator[tuple[int, list[Step]]]:
    """Runs of steps, each with the device that it can be recorded on, or else a negative number."""
    device, stretch = NUMBERS_ONLY, list[Step]()
    outside = set[int]()
    for step in steps:
        # A segment cannot take a tuple, so what unpacks one stays with what made it.
        unpacks = (
            step.function is operator.getitem
            and not stretch
            and outside.issuperset(slots_in(step.args))
        )
        if step.device is None or len({device, step.device} - {NUMBERS_ONLY}) > 1:
            yield device, stretch
            device, stretch = NUMBERS_ONLY, []
        if step.device is None or unpacks:
            outside.add(step.result)
            yield NUMBERS_ONLY, [step]
        else:
            device = max(device, step.device)
            stretch.append(step)
    yield device, stretch


def _sees_offsets(step: Step) -> bool:
    """Whether a recording of it suits its input at only one place in its storage."""
    name = name_of(step.function)
    return "as_strided" in name or "storage_offset" in name


def _plain_step(function: Callable[..., Any], result: int, *args: Any) -> Step:
    return Step(function, args, {}, result, None, None)


class Program:
    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._constants = [
            Program(x).call if isinstance(x, Listing) else x for x in listing.constants.values()
        ]
        self._arrange()

    def run(self, inputs: list[Any]) -> Any:
        """Empties `inputs`, so that each can be freed after its last use."""
        inputs += self._constants
        return self._run(inputs)

    def call(self, *inputs: Any) -> Any:
        outputs = self._run([*inputs, *self._constants])
        return tuple(outputs) if type(self._listing.outputs) is tuple else outputs

    def _arrange(self) -> None:
        """Called again whenever a step turns out to move data, and so to split its segment."""
        listing = self._listing
        inputs, outputs = [*listing.inputs, *listing.constants], listing.outputs
        stretches = [(device, steps) for device, steps in _stretches(listing.steps) if steps]
        is_one_segment = len(stretches) == 1 and stretches[0][0] >= 0 and not listing.takes_objects
        if is_one_segment and isinstance(outputs, list | tuple):
            self._run = self._segment(*stretches[0], inputs, list(outputs))
            return
        needed, joined = set(slots_in(outputs)), list[Step]()
        for device, steps in reversed(stretches):
            used = {n for step in steps for n in slots_in((step.args, step.kwargs))}
            joined += reversed(steps if device < 0 else self._as_steps(device, steps, used, needed))
            needed |= used
        self._run = Interpreter(inputs, joined[::-1], outputs).run

    def _segment(
        self, device: int, steps: list[Step], inputs: list[int], outputs: list[Any]
    ) -> _Boxed:
        segment = _bridge.Segment(device, pins_offsets=any(map(_sees_offsets, steps)))
        interpreter = Interpreter(inputs, steps, outputs, on_transfer=self._arrange)
        return functools.partial(segment.run, interpreter.run)

    def _as_steps(
        self, device: int, steps: list[Step], used: set[int], needed: set[int]
    ) -> list[Step]:
        made = {step.result for step in steps}
        inputs, outputs = sorted(used - made), sorted(made & needed)
        segment = self._segment(device, steps, inputs, [Slot(n) for n in outputs])
        # Spare slots. The list is a step's own result, so that only it holds the dead inputs.
        box, results = -2 * steps[0].result - 1, -2 * steps[0].result - 2
        return [
            _plain_step(list, box, [Slot(n) for n in inputs]),
            _plain_step(segment, results, Slot(box)),
            *(_plain_step(operator.getitem, n, Slot(results), i) for i, n in enumerate(outputs)),
        ]
