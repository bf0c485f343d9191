"""Chooses the entries and checks of a run, and gathers the workers' results by entry."""

import collections
import fnmatch
import warnings

import torch

from . import operators, workers
from .judge import Result, judge

DTYPES = ("float32", "float64", "bfloat16", "int64", "bool")
ENTRIES = {entry.name: entry for entry in operators.ENTRIES}


def select(pattern):
    """A name also selects its variants, and `nn.functional.` may be left out."""
    patterns = [pattern, f"nn.functional.{pattern}"]
    return [
        name
        for name, entry in ENTRIES.items()
        if any(fnmatch.fnmatchcase(x, p) for x in (name, entry.info.name) for p in patterns)
    ]


def _work(name, dtype, check, limit):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    return judge(ENTRIES[name], dtype, check, limit)


def sweep(names, dtypes, checks, limit_for, *, jobs, timeout):
    """Yields each entry with its results, by (dtype, check)."""
    groups = {
        name: [
            (name, dtype, check, limit_for(ENTRIES[name].kind, dtype, check))
            for dtype in dtypes
            if ENTRIES[name].supports(getattr(torch, dtype))
            for check in checks
        ]
        for name in names
    }
    results = collections.defaultdict(dict)
    for task, result in workers.run(_work, groups.values(), jobs=jobs, timeout=timeout):
        name, dtype, check, _ = task
        if isinstance(result, workers.Lost):
            result = Result("crash", failures=1, detail=result.reason)
        if result:
            results[name][dtype, check] = result
        if task == groups[name][-1] and name in results:
            yield ENTRIES[name], results.pop(name)
