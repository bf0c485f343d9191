"""What to change first, over all of a report's chips."""

from typing import NamedTuple

from ..findings import NO_KNOWN_FIX, precedence
from ..schema import ChipReport, Document, Finding
from . import wording
from .verdict import fits_none, peak_bytes

_SHOWN = 3


class Task(NamedTuple):
    place: str  # a file and a line, or nothing
    problem: str
    fix: str
    chips: str
    tone: wording.Tone


def causes(document: Document) -> list[tuple[Finding, list[str]]]:
    """Each finding that is not suppressed, once, with the chips that have it. The worst first."""
    found: dict[tuple[object, ...], tuple[Finding, list[str]]] = {}
    for chip in document["chips"]:
        for x in chip["findings"]:
            if not x["is_suppressed"]:
                key = x["kind"], x["file"], x["line"], x["message"], x["fix"]
                found.setdefault(key, (x, []))[1].append(chip["chip"])
    return sorted(found.values(), key=lambda x: precedence(x[0]))


def _making_room(chip: ChipReport) -> Task:
    fix = "Use a smaller batch or activation checkpointing, since more chips alone will not do."
    if sizing := chip["sizing"]:
        counts = {x["name"]: count for x in chip["capacity"] if (count := x["fewest_devices"])}
        if counts:
            name = min(counts, key=counts.__getitem__)
            how = "Run it on" if sizing["is_sharded"] else "Shard it, as with FSDP2, over"
            fix = f"{how} at least {counts[name]:,} devices ({name})."
    else:
        fix = "Shard the model, or use a smaller batch."
    problem = f"At {wording.size(peak_bytes(chip))}, it fits on none of these devices."
    return Task("", problem, fix, chip["chip"], "bad")


def first_tasks(document: Document) -> list[Task]:
    """Making room comes after whatever fails, and before the rest."""
    tasks: dict[bool, list[Task]] = {True: [], False: []}
    for found, chips in causes(document):
        if found["fix"] == NO_KNOWN_FIX:
            continue
        place = wording.location(found) if found["line"] else ""
        tone = wording.RANK_TONES[found["rank"]]
        task = Task(place, found["message"], found["fix"], wording.listed(chips), tone)
        tasks[found["rank"] == "fails"].append(task)
    crowded = [_making_room(chip) for chip in document["chips"] if fits_none(chip)]
    return [*tasks[True], *crowded, *tasks[False]][:_SHOWN]
