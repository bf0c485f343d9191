"""The kinds of finding, and how to make one."""

import dataclasses
import linecache
import re

from .schema import RANKS, Finding, Rank, Rule
from .settings import words_in

Site = tuple[str, int]  # a file and a line

KINDS: dict[str, Rank] = {
    "crash": "fails",
    "idle": "fails",
    "unsupported": "fails",
    "int64": "wrong answer",
    "float64": "wrong answer",
    "integer-sum": "wrong answer",
    "nan": "wrong answer",
    "index": "wrong answer",
    "drift": "wrong answer",
    "recompile": "slow",
    "fallback": "slow",
    "host-read": "slow",
    "copy": "slow",
}

# These say that the check itself is incomplete.
NEVER_SUPPRESSED = ("crash", "idle")
NOWHERE: Site = "<unknown>", 0
MEND = "Mend this, and check again: nothing after it was checked."
NO_KNOWN_FIX = "It is the library's own code, and Ponte knows of no option that stops it."

# Only their order of size matters: they rank a program's slowdowns, and are never shown.
_TYPICAL_SECONDS = {"recompile": 1, "fallback": 2e-3, "host-read": 5e-4, "copy": 5e-5}
_STEPS_OF_A_RUN = 1000
_COMMENT = re.compile(r"#\s*ponte:\s*ignore\s*(?:\[([^\]]*)\])?", re.IGNORECASE)


@dataclasses.dataclass
class Counts:
    warm_up: int
    per_step: list[int]
    afterwards: int


def finding(
    kind: str,
    site: Site,
    message: str,
    fix: str,
    applies_to: list[str],
    counts: Counts | None = None,
    rule: Rule | None = None,
) -> Finding:
    counts = counts or Counts(0, [], 0)
    return Finding(
        rank=KINDS[kind],
        kind=kind,
        file=site[0],
        line=site[1],
        code=linecache.getline(*site).strip() if site[1] else "",
        message=message,
        fix=fix,
        applies_to=applies_to,
        rule=rule["name"] if rule else None,
        warm_up=counts.warm_up,
        per_step=counts.per_step,
        afterwards=counts.afterwards,
        is_suppressed=False,
        also_at=[],
    )


def precedence(found: Finding) -> tuple[int, float]:
    """For sorting: the gravest rank first, and within one, whatever costs a long run most."""
    later = found["per_step"]
    count = (
        found["warm_up"] + found["afterwards"] + _STEPS_OF_A_RUN * sum(later) / (len(later) or 1)
    )
    return RANKS.index(found["rank"]), -count * _TYPICAL_SECONDS.get(found["kind"], 0)


def is_ignored_by(code: str, kind: str) -> bool:
    """Whether a comment in that line suppresses that kind."""
    comment = _COMMENT.search(code)
    return comment is not None and (comment[1] is None or kind in words_in(comment[1]))
