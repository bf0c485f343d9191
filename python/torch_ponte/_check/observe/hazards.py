"""What a check has seen at each line, and the words for it."""

import collections
import dataclasses
import functools
import linecache
from collections.abc import Hashable

from ..chips import PONTE, Chip
from ..findings import NO_KNOWN_FIX, Site, finding, is_ignored_by
from ..schema import Finding, Line, Rule
from .substitutes import forward_name, option_against, substitute_for
from .timeline import Steps

# Below this, a change to a float64 is in bits that few programs could rely on.
_LEAST_RELATIVE_CHANGE = 2.0**-40
_MANY_READS = 4
_SELDOM = 8  # once in so many steps
_NAMED_READERS = 3


@dataclasses.dataclass(frozen=True)
class Hazard:
    kind: str
    # With {what}, {size} and the rule's {statement}.
    message: str
    fix: str
    least_size: float = -1  # it is nothing unless its size passes this
    holds_for_vendor: bool = True
    holds_for_ponte: bool = False


_FLOAT64 = Hazard(
    "float64",
    "{what} gives a number a relative error of {size:.1e}. {statement}",
    "Do this part on the CPU, or use float32 if that is enough.",
    _LEAST_RELATIVE_CHANGE,
)
_MAKE_CONTIGUOUS = "Keep the tensor in the order that it is used in, or make it contiguous once."

OF_EFFECT = {
    "raises": Hazard(
        "unsupported",
        "{what} cannot run. {statement}",
        "Write it with other operators or dtypes, or run it on the CPU with .cpu() and move the "
        "result back.",
    ),
    "falls_back": Hazard(
        "fallback",
        "{what} runs on the CPU, so the chip waits while its tensors go there and back.",
        "Write it with operators that have a kernel, or take it out of the step.",
    ),
    "narrows_integers": Hazard(
        "int64",
        "{what} met an integer of magnitude {size:,.0f}. {statement}",
        "Keep the numbers below 2**31, for example by taking a remainder first, or use the CPU.",
        0,
    ),
    "narrows_floats": _FLOAT64,
    "pairs_floats": dataclasses.replace(
        _FLOAT64,
        fix="Keep its magnitudes between 1e-30 and 1e38, or do this part on the CPU.",
        holds_for_ponte=True,
    ),
    "sums_integers_as_floats": Hazard(
        "integer-sum",
        "{what} rounded a sum of magnitude {size:,.0f}. {statement}",
        "Keep the sums below 2**24, or do this part on the CPU.",
        0,
    ),
    "drops_nan": Hazard(
        "nan",
        "{what} turned a NaN into a number. {statement}",
        "Test with isnan, replace each NaN before it, and put them back with torch.where.",
        0,
    ),
    "skips_checks": Hazard(
        "index",
        "{what} got an index of magnitude {size:,.0f}, which is out of range. {statement}",
        "Mend the index. On the CPU, this line raises an error.",
        0,
    ),
}
STRIDED_INPUT = Hazard(
    "copy",
    "{what} takes {size:,.0f} bytes that are not contiguous, and may copy them.",
    _MAKE_CONTIGUOUS,
)
STRIDED_GRAPH_INPUT = Hazard(
    "copy",
    "A compiled graph copies an input of {size:,.0f} bytes that is not contiguous.",
    _MAKE_CONTIGUOUS,
)
HOST_READ = Hazard(
    "host-read",
    "Reading a tensor makes Python wait for the chip, and then the chip wait for Python.",
    "Keep the value on the device, with torch.where or a running total, and read it seldom.",
    holds_for_ponte=True,
)
SHAPE_READ = dataclasses.replace(
    HOST_READ,
    message="{what} must read a tensor to learn its result, so Python waits for the chip.",
    fix="Keep the whole tensor, and mask it with torch.where.",
)
_READ_IN_A_LIBRARY = dataclasses.replace(
    HOST_READ,
    message="{what} reads a tensor, so Python waits for the chip, and then the chip for Python.",
    fix=NO_KNOWN_FIX,
)


def of_read_in(function: str) -> Hazard:
    """For a read that one of a library's functions makes."""
    return dataclasses.replace(
        _READ_IN_A_LIBRARY, fix=option_against(function) or _READ_IN_A_LIBRARY.fix
    )


# A program's float64 is one cause, however many lines compute with it.
_NO_FLOAT64 = Hazard(
    "fallback",
    "The chip has no float64, so Ponte runs {what} and any other operator on one on the CPU.",
    "Use float32, or set PONTE_NARROW=float64 to compute it as that.",
    holds_for_vendor=False,
    holds_for_ponte=True,
)
_WITHOUT_SORTING = "Use max or argmax if one element is enough, or take it out of the step."


@functools.cache
def of_refusal(reason: str) -> Hazard:
    """For an operator that Ponte's own target for the chip would run on the CPU."""
    if "f64" in reason or "float64" in reason:
        return _NO_FLOAT64
    fix = "Write it with operators that `ponte ops` lists as native, or take it out of the step."
    reason = reason.replace("{", "{{").replace("}", "}}")
    message = f"Ponte runs {{what}} on the CPU, because {reason}."
    fix = _WITHOUT_SORTING if "sort" in reason else fix
    return dataclasses.replace(_NO_FLOAT64, message=message, fix=fix)


def on_both(vendors: Hazard, pontes: Hazard) -> Hazard | None:
    """One for an operator that falls back on both backends, unless Ponte's cause is another."""
    if pontes is _NO_FLOAT64:
        return None
    fix = pontes.fix if pontes.fix == _WITHOUT_SORTING else vendors.fix
    return dataclasses.replace(vendors, fix=fix, holds_for_ponte=True)


@dataclasses.dataclass
class _Tally:
    hazard: Hazard
    what: str
    rule: Rule | None
    is_in_module: bool
    size: float = 0
    sites: dict[Site, None] = dataclasses.field(default_factory=dict)  # in order
    readers: dict[str, None] = dataclasses.field(default_factory=dict)  # of a library, in order
    by_period: collections.Counter[int] = dataclasses.field(default_factory=collections.Counter)


def _matters(kind: str, tally: _Tally, steps: Steps) -> bool:
    """A read or a copy costs little unless it goes on, or is in the middle of a model."""
    if kind not in ("host-read", "copy"):
        return True
    if len(tally.by_period) > 1:
        later = steps.count(tally.by_period).per_step
        is_in_many_steps = _SELDOM * sum(map(bool, later)) > len(later)
        return is_in_many_steps or _SELDOM * len(tally.by_period) > len(steps.of_period)
    if tally.is_in_module:
        return len(steps.steps) < 3  # or it would have come again
    is_unasked_copy = kind == "copy" and tally.what != "aten::clone"
    return steps.unit is None and (is_unasked_copy or tally.by_period.total() >= _MANY_READS)


class HazardLog:
    def __init__(self) -> None:
        self._tallies: dict[Hashable, _Tally] = {}

    def note(
        self,
        hazard: Hazard,
        site: Site,
        period: int,
        what: str,
        size: float,
        rule: Rule | None,
        is_in_module: bool,
    ) -> bool:
        """Whether it is new. A missing operator is one cause wherever it is, with its gradient."""
        key: Hashable = hazard, site
        if hazard.kind in ("unsupported", "fallback"):
            operator = "" if hazard is _NO_FLOAT64 else forward_name(what)
            key = hazard, operator, is_ignored_by(linecache.getline(*site), hazard.kind)
        is_new = key not in self._tallies
        tally = self._tallies.setdefault(key, _Tally(hazard, what, rule, is_in_module))
        tally.sites[site] = None
        tally.by_period[period] += 1
        if hazard.message == _READ_IN_A_LIBRARY.message:
            tally.readers[what] = None
            tally.what = " or ".join([*tally.readers][:_NAMED_READERS])
        if size > tally.size:
            tally.what, tally.size = what, size
        return is_new

    def findings(self, chip: Chip, steps: Steps) -> list[Finding]:
        found = []
        for tally in self._tallies.values():
            hazard, (site, *others) = tally.hazard, tally.sites
            if not _matters(hazard.kind, tally, steps):
                continue
            counts, fix = steps.count(tally.by_period), hazard.fix
            is_missing = hazard.holds_for_vendor and hazard.kind in ("unsupported", "fallback")
            if is_missing and (substitute := substitute_for(tally.what, tally.rule)):
                still_sorts = fix == _WITHOUT_SORTING and "topk" in substitute
                fix = substitute + f" For {PONTE}: {fix}" * still_sorts
            statement = tally.rule["statement"] if tally.rule else ""
            message = hazard.message.format(what=tally.what, size=tally.size, statement=statement)
            whose = [chip.software] * hazard.holds_for_vendor + [PONTE] * hazard.holds_for_ponte
            found.append(finding(hazard.kind, site, message, fix, whose, counts, tally.rule))
            found[-1]["also_at"] = [Line(file=file, line=line) for file, line in others]
        return found
