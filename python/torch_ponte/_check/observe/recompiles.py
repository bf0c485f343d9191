"""Which dimension makes a program compile again and again.

Both vendors compile each operator for each new shape. One changing size gives new shapes to
hundreds of operators, so each is traced back, by its inputs or by its sizes, to the first of them.
"""

import bisect
import collections
import dataclasses
import itertools
from collections.abc import Callable, Hashable, Sequence

import torch

from ..._caller import library_function
from ..drift.tape import BACKWARD, OUTSIDE
from ..findings import NO_KNOWN_FIX, Site
from ..tensors import ByStorage, describe
from .timeline import Steps

_Layout = tuple[tuple[torch.dtype, tuple[int, ...]], ...]

BATCH = "batch"  # the upload of what a DataLoader made

_COMPARED_LAYOUTS = 64
_PREFETCHED_BATCHES = 2
_SHOWN_SIZES = 6
_MOST_BUCKETS, _LEAST_BUCKET = 4, 8  # that the advice proposes, and so are no finding
_NEARLY_ALWAYS = 0.7
_TOKENS_ON_THE_CPU = "Leave the prompt on the CPU, so that generate() extends the tokens there."
_FIXED_GENERATION = (
    'Give generate() a cache of fixed size, with cache_implementation="static" and one max_length. '
    + _TOKENS_ON_THE_CPU
)
# With no steps to set a warm-up apart, fewer sizes at one line may only be a function's stages.
_LEAST_SIZES_WITHOUT_STEPS = 5


@dataclasses.dataclass(slots=True)
class _Call:
    """The first call of an operator or a graph with these shapes."""

    period: int
    site: Site
    what: str
    layout: _Layout
    place: int  # the same for all calls that differ only in their sizes
    sources: list[int]  # the calls that made its inputs
    compiles: bool
    reads_data: bool
    is_in_module: bool
    can_round_up: bool  # a batch's collator can
    library: str  # the package that made the call, unless the user's code did

    @property
    def appends_one(self) -> bool:
        if self.what != "aten::cat" or len(self.layout) != 3:
            return False
        before, after = self.layout[0][1], self.layout[-1][1]
        return len(before) == len(after) and sum(after) == sum(before) + 1

    @property
    def is_of_a_cache(self) -> bool:
        dtype, shape = self.layout[-1]
        return dtype.is_floating_point and len(shape) >= 3


def _follows(size: int, leader: int) -> bool:
    """As itself, or with a token more or less, or flattened with another dimension."""
    return any(size == x or (x >= 4 and size % x == 0) for x in (leader, leader - 1, leader + 1))


@dataclasses.dataclass(eq=False)
class Culprit:
    """A dimension that changes of its own accord."""

    latest: _Call
    tensor: int
    axis: int
    sizes: list[int]  # before any change, and after each
    changes: list[int] = dataclasses.field(default_factory=list)  # the call at each change
    compiles: collections.Counter[int] = dataclasses.field(default_factory=collections.Counter)
    derived: set[int] = dataclasses.field(default_factory=set)  # from its present size
    append: _Call | None = None  # the latest that made it longer; a cache's, if any is

    def note_append(self, call: _Call | None) -> None:
        if call and (call.is_of_a_cache or not (self.append and self.append.is_of_a_cache)):
            self.append = call

    @property
    def origin(self) -> _Call:
        return self.append if self.append and self.growth() else self.latest

    @property
    def is_cache(self) -> bool:
        return self.origin is self.append and self.origin.is_of_a_cache

    def change(self, index: int, call: _Call, size: int) -> None:
        self.latest, self.derived = call, set()
        self.sizes.append(size)
        self.changes.append(index)

    @property
    def is_batch(self) -> bool:
        return self.latest.what == BATCH

    def _led_to(self, size: int, position: int) -> bool:
        """A batch may be uploaded a few steps before it is used."""
        first = max(position - _PREFETCHED_BATCHES * self.is_batch, 0)
        return any(_follows(size, own) for own in self.sizes[first : position + 1])

    def explains(self, size: int) -> bool:
        return size in self.derived or self._led_to(size, len(self.sizes) - 1)

    def leads(self, other: "Culprit") -> bool:
        """Whether the other's size nearly always followed from this one's at the time."""
        positions = (bisect.bisect(self.changes, index) for index in other.changes)
        followed = sum(map(self._led_to, other.sizes[1:], positions))
        return followed > _NEARLY_ALWAYS * len(other.changes)

    def growth(self) -> list[int]:
        """Its sizes, if it mostly grows by one. Other uses of its line may lie among them."""
        pairs = [(size, then) for size, then in itertools.pairwise(self.sizes) if then == size + 1]
        is_growing = len(pairs) > _NEARLY_ALWAYS * len(self.changes)
        return sorted({size for pair in pairs for size in pair}) if is_growing else []

    def message(self) -> str:
        sizes = self.growth() or self.sizes
        shown = ", ".join([*map(str, sizes[:_SHOWN_SIZES]), *["..."] * (len(sizes) > _SHOWN_SIZES)])
        tensor = describe(*self.latest.layout[self.tensor])
        cause = f"Dimension {self.axis} of {tensor} keeps changing"
        if self.growth():
            tensor = describe(*self.origin.layout[-1 if self.append else self.tensor])
            cause = f"The KV cache, {tensor}," if self.is_cache else f"A tensor, {tensor},"
            cause += " grows by one position at a time"
        elif self.is_batch:
            cause = f"Dimension {self.axis} of the batch, {tensor}, keeps changing"
        return f"{cause} ({shown}), and all that depends on it compiles again for each size."

    def fix(self) -> str:
        if self.latest.reads_data and self.latest.library:
            return NO_KNOWN_FIX
        if self.latest.reads_data:
            return "Its size depends on data. Keep the whole tensor, and mask it with torch.where."
        if self.growth() and self.origin.library == "transformers":
            return _FIXED_GENERATION if self.is_cache else _TOKENS_ON_THE_CPU
        if self.growth():
            return (
                "Allocate it at its full length once, write each new position with index_copy_, "
                "and mask the rest."
            )
        sizes = self.sizes
        width = max(_LEAST_BUCKET, 1 << (-(-max(sizes) // _MOST_BUCKETS) - 1).bit_length())
        if self.latest.can_round_up and self.axis > 0:
            return f"Pass pad_to_multiple_of={width} to the data collator, or to TRL's config."
        buckets = sorted({-(-max(size, 1) // width) * width for size in sizes})
        where = "in the collate function" if self.is_batch else "on the CPU"
        return (
            f"Pad it {where} to a few sizes, and mask the padding: "
            f"torch_ponte.pad_to_bucket(x, {buckets}, dim={self.axis}). The last must hold the "
            "longest of all your data."
        )


def _differences(new: _Layout, old: _Layout) -> list[tuple[int, int]]:
    return [
        (tensor, axis)
        for tensor, ((_, shape), (_, before)) in enumerate(zip(new, old, strict=True))
        for axis in range(len(shape))
        if shape[axis] != before[axis]
    ]


class _Tracer:
    def __init__(self, calls: list[_Call], turns: list[int]) -> None:
        self._calls, self._turns = calls, turns
        self._has_turns = turns[-1] > 1
        self._earlier: dict[int, list[int]] = collections.defaultdict(list)
        self._blamed: dict[int, Culprit] = {}
        self._culprits: dict[Hashable, Culprit] = {}
        self._known: set[Hashable] = set()  # each size that an axis has had at a place
        for index, call in enumerate(calls):
            self._trace(index, call)

    def _turn(self, index: int) -> int:
        return self._turns[self._calls[index].period]

    def _inherited(self, index: int, earlier: list[int]) -> Culprit | None:
        """Only from this turn of the loop, since a cache inherits from itself for ever."""
        since = earlier[-1] if earlier and not self._has_turns else -1
        for source in self._calls[index].sources:
            is_recent = source > since and self._turn(source) == self._turn(index)
            if is_recent and source in self._blamed:
                return self._blamed[source]
        return None

    def _culprit(self, index: int, call: _Call, earlier: list[int]) -> Culprit | None:
        inherited = self._inherited(index, earlier)
        is_first_turn = earlier and self._has_turns and self._turn(earlier[0]) == self._turn(index)
        if not earlier or (is_first_turn and call.what != BATCH):
            return inherited
        layouts = (self._calls[i].layout for i in reversed(earlier[-_COMPARED_LAYOUTS:]))
        nearest = min(layouts, key=lambda old: len(_differences(call.layout, old)))
        sizes = {(i, j): call.layout[i][1][j] for i, j in _differences(call.layout, nearest)}
        # One of a library's lines serves many widths, and to come back to one is no change.
        changed = [x for x, size in sizes.items() if (call.place, x, size) not in self._known]
        for where in changed:
            if known := self._culprits.get((call.place, where)):
                known.change(index, call, sizes[where])
                return known
        blamed = inherited or (
            None if call.what == BATCH else self._explanation(index, [*sizes.values()])
        )
        if blamed:
            blamed.derived.update(sizes[where] for where in changed)
        elif changed:
            tensor, axis = changed[0]
            blamed = Culprit(call, tensor, axis, [nearest[tensor][1][axis]])
            blamed.change(index, call, sizes[tensor, axis])
            self._culprits[call.place, changed[0]] = blamed
        return blamed

    def _explanation(self, index: int, sizes: list[int]) -> Culprit | None:
        turn = self._turn(index)
        culprits = self._culprits.values()
        current = (x for x in culprits if x.is_batch or self._turn(x.changes[-1]) == turn)
        return next((x for x in current if any(map(x.explains, sizes))), None)

    def _persists(self, culprit: Culprit) -> bool:
        sizes = set(culprit.sizes) - {1}  # a prompt and its tokens are no variety
        if len(sizes) <= _MOST_BUCKETS and not any(size % _LEAST_BUCKET for size in sizes):
            return False
        if self._has_turns:
            return len(sizes) > 2 and len(set(map(self._turn, culprit.changes))) > 1
        if culprit.latest.is_in_module and not (culprit.growth() or culprit.latest.reads_data):
            return False  # within one call of a model, these are its layers' widths
        return len(set(culprit.sizes)) >= _LEAST_SIZES_WITHOUT_STEPS

    def culprits(self) -> list[Culprit]:
        """Those that changed more than once. Each takes the blame from any that it leads, and from
        later ones of its kind at its line."""

        def covers(y: Culprit, x: Culprit) -> bool:
            is_alike = y.latest.site == x.latest.site and bool(y.growth()) == bool(x.growth())
            return is_alike or y.leads(x)

        kept: list[Culprit] = []
        lasting = filter(self._persists, self._culprits.values())
        for x in sorted(lasting, key=lambda x: not x.is_batch):
            if leader := next((y for y in kept if covers(y, x)), None):
                leader.compiles += x.compiles
                leader.note_append(x.append)
            else:
                kept.append(x)
        return [x for x in kept if x.compiles.total()]

    def _trace(self, index: int, call: _Call) -> None:
        earlier = self._earlier[call.place]
        if culprit := self._culprit(index, call, earlier):
            self._blamed[index] = culprit
            culprit.compiles[call.period] += call.compiles
            culprit.note_append(call if call.appends_one else None)
            if earlier and earlier[0] not in self._blamed:  # its first compile
                self._blamed[earlier[0]] = culprit
                first = self._calls[earlier[0]]
                culprit.compiles[first.period] += first.compiles
        earlier.append(index)
        for i, (_, shape) in enumerate(call.layout):
            self._known.update((call.place, (i, axis), size) for axis, size in enumerate(shape))


class ShapeLog:
    def __init__(self) -> None:
        self._seen: set[Hashable] = set()
        self._calls: list[_Call] = []
        self._places: dict[Hashable, int] = {}
        self._makers = ByStorage[int]()

    def note(
        self,
        what: str,
        inputs: Sequence[torch.Tensor],
        outputs: Sequence[torch.Tensor],
        period: int,
        site: Callable[[], Site],
        *,
        identity: Hashable = None,
        compiles: bool = True,
        reads_data: bool = False,
        owner: str = OUTSIDE,
        can_round_up: bool = False,
    ) -> bool:
        """Whether the shapes are new, to `what` with that `identity`."""
        layout = tuple([(x.dtype, tuple(x.shape)) for x in (*inputs, *outputs)])
        if (what, identity, layout) in self._seen:
            return False
        self._seen.add((what, identity, layout))
        sources = [made for x in inputs if (made := self._makers.get(x)) is not None]
        for x in outputs:
            self._makers.put(x, len(self._calls))
        library = library_function(counts_torch=False).partition(".")[0]
        line, ranks = site(), tuple((dtype, len(shape)) for dtype, shape in layout)
        # A Trainer's one line makes both passes, and a gradient's shapes are not a change.
        place = self._places.setdefault((line, what, ranks, owner == BACKWARD), len(self._places))
        self._calls.append(
            _Call(
                period,
                line,
                what,
                layout,
                place,
                sources,
                compiles,
                reads_data,
                owner != OUTSIDE,
                can_round_up,
                library,
            )
        )
        return True

    def culprits(self, steps: Steps) -> list[Culprit]:
        return _Tracer(self._calls, steps.turn_of_period).culprits()
