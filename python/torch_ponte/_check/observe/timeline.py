"""Dividing a run into steps. What a step is can only be told at the end, so the run is first cut
into periods, at everything that might turn out to end one."""

import collections
import dataclasses
import itertools
from collections.abc import Hashable, Mapping

from ..findings import NOWHERE, Counts, Site
from ..schema import Step, finite

OPTIMIZER_STEP, BACKWARD_PASS, MODEL_CALL = "optimizer step", "backward pass", "model call"


@dataclasses.dataclass(slots=True)
class Period:
    compiles: int = 0
    host_reads: int = 0
    fallbacks: int = 0
    peak_bytes: int = 0
    matmul_flops: float = 0
    streamed_bytes: int = 0
    sent_bytes: float = 0
    loss: float | None = None
    loss_site: Site | None = None


@dataclasses.dataclass
class Steps:
    unit: str | None
    steps: list[Step]
    of_period: list[int]  # one past the last step, for a period that comes after it
    # Steps too, but before and after the steady ones, each call of a model is a turn of its own.
    turn_of_period: list[int]

    def count(self, by_period: Mapping[int, int]) -> Counts:
        counts = [0] * (len(self.steps) + 1)
        for period, count in by_period.items():
            counts[self.of_period[period]] += count
        return Counts(counts[0], counts[1:-1], counts[-1])


class Timeline:
    def __init__(self) -> None:
        self.now = Period()
        self._periods = [self.now]
        # For each unit, and each optimizer or model: the periods that it ended.
        self._ends: dict[str, dict[Hashable, list[int]]] = {
            unit: collections.defaultdict(list)
            for unit in (OPTIMIZER_STEP, BACKWARD_PASS, MODEL_CALL)
        }

    @property
    def position(self) -> int:
        return len(self._periods) - 1

    def mark(self, unit: str, by: Hashable = None) -> int:
        """End the period. Gives how many `by` has now ended."""
        ends = self._ends[unit][by]
        ends.append(self.position)
        self.now = Period()
        self._periods.append(self.now)
        return len(ends)

    def divide(self) -> Steps:
        unit = next((unit for unit, ends in self._ends.items() if ends), None)
        ends = max(self._ends[unit].values(), key=len) if unit else [self.position]
        steps, of_period = list[Step](), list[int]()
        for end in ends:
            periods = self._periods[len(of_period) : end + 1]
            of_period += [len(steps)] * len(periods)
            losses = [x.loss for x in periods if x.loss is not None]
            site = next((x.loss_site for x in reversed(periods) if x.loss_site), NOWHERE)
            steps.append(
                Step(
                    compiles=sum(x.compiles for x in periods),
                    host_reads=sum(x.host_reads for x in periods),
                    fallbacks=sum(x.fallbacks for x in periods),
                    peak_bytes=max(x.peak_bytes for x in periods),
                    matmul_flops=round(sum(x.matmul_flops for x in periods)),
                    streamed_bytes=sum(x.streamed_bytes for x in periods),
                    sent_bytes=round(sum(x.sent_bytes for x in periods)),
                    loss=finite(sum(losses)) if losses else None,
                    loss_file=site[0],
                    loss_line=site[1],
                )
            )
        of_period += [len(steps)] * (len(self._periods) - len(of_period))
        calls = max(self._ends[MODEL_CALL].values(), key=len, default=[])
        cuts = {*ends, *(x for x in calls if of_period[x] in (0, len(steps)))} if unit else set()
        turns = itertools.accumulate((i - 1 in cuts for i in range(len(of_period))), initial=0)
        return Steps(unit, steps, of_period, list(turns)[1:])
