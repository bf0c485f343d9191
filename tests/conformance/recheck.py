"""Runs a seeded slice of the recorded checks again, and fails if any comes out differently.

A check is run with all its recorded samples, so one that got better is a difference too.
"""

import functools
import random
import re
import sys

from torch_ponte import _support

from . import TARGET, plans, record
from .sweep import ENTRIES, ROUTE, sweep, tasks_of

# How many entries, and the most cases that one may have in all. Each gives one dtype and check.
_SLICES = {"host": (160, 1000), "xla-cpu": (40, 150)}
# Their unrolled loops take a compiler seconds for each sample.
_SLOW_TO_COMPILE = re.compile("polynomial|zeta|gamma|ctc|transformer|lstm|gru|rnn", re.IGNORECASE)


def _slice(data):
    """An entry's seed is its name, so a change to one leaves the others' checks in the slice."""
    count, most_cases = _SLICES[TARGET]
    entries = {name: entry for kind in record.KINDS for name, entry in data[kind].items()}
    names = [name for name, entry in entries.items() if TARGET in entry]
    names = [name for name in names if entries[name][TARGET]["cases"] <= most_cases]
    names = [name for name in names if TARGET == "host" or not _SLOW_TO_COMPILE.search(name)]
    limit_for = functools.partial(plans.limit, data["plans"][TARGET])
    for name in sorted(names, key=lambda name: random.Random(name).random())[:count]:
        run = entries[name][TARGET]
        cells = [(d, c) for d in run["verdicts"] for c in _support.verdicts_of(data, run, d)]
        dtype, check = random.Random(f"{name} cell").choice(cells)
        yield tasks_of(name, [dtype], [check, ROUTE] if TARGET == "host" else [check], limit_for)


def _differences(data, entry, results, route, cell):
    recorded = data[entry.kind][entry.name]
    wanted = _support.verdicts_of(data, recorded[TARGET], cell[0])[cell[1]]
    result = results.get(cell)
    if not result or result.verdict != wanted:
        yield f"{' '.join(cell)} is recorded as {wanted}, and is now {result}"
    elif new := set(result.fallbacks) - {
        f"aten::{x}" for x in recorded[TARGET].get("fallbacks", [])
    }:
        yield f"{' '.join(cell)} now falls back in {sorted(new)}"
    if route and route["route"] != recorded["route"]:
        yield f"is recorded as {recorded['route']}, and is now {route['route']}"


def main():
    data = record.load()
    if TARGET not in data["plans"]:
        return f"Nothing is recorded for {TARGET} and this PyTorch. Run `make conformance`."
    groups = list(_slice(data))
    cells = {group[0][0]: group[0][1:3] for group in groups}
    stale = []
    for entry, results, route in sweep(groups, jobs=1, timeout=300):
        for difference in _differences(data, entry, results, route, cells[entry.name]):
            stale.append(entry.name)
            print(entry.name, difference)
    print(f"{len(groups)} checks of {len(ENTRIES)} entries were run again.")
    if stale:
        names = " ".join(dict.fromkeys(stale))
        return f'Fix the fault, or record the change: make conformance NAMES="{names}"'
    return 0 if groups else "The slice is empty."


if __name__ == "__main__":
    sys.exit(main())
