"""Runs the operator sweep, the models and ranks on a strict plugin, which writes down each graph.

Ponte takes that plugin for the chip's own, so the graphs are in its dialect and have its options.
"""

import fnmatch
import functools
import os

import test_architectures as models
import torch
from conformance import plans, sweep, workers

from . import ranks

NAMES = [*models.ARCHITECTURES, *sweep.ENTRIES, *ranks.PROGRAMS]


def select(pattern):
    if pattern == "everyday":
        return models.EVERYDAY
    return fnmatch.filter([*models.ARCHITECTURES, *ranks.PROGRAMS], pattern) + sweep.select(pattern)


def tasks_of(name, dtypes, checks, most_inputs):
    if name in models.ARCHITECTURES:
        return [(name, "float32", "model", None)]
    if name in ranks.PROGRAMS:
        return [(name, "float32", "ranks", None)]

    def limit_for(*task):
        return most_inputs or plans.limit(plans.PLANS["xla-cpu"], *task)

    return sweep.tasks_of(name, dtypes or plans.DTYPES, checks or plans.CHECKS, limit_for)


def _mark(folder, name, dtype, check, limit):
    return folder / name / f"{dtype}-{check}-{limit or 'all'}.done"


def _work(folder, name, dtype, check, limit):
    (folder / name).mkdir(parents=True, exist_ok=True)
    os.environ["STRICT_RECORD"] = str(folder / name)
    if check == "model":
        torch.manual_seed(0)
        models.test_transformers(name)
    elif check == "ranks":
        ranks.run(name)
    else:
        sweep.work(name, dtype, check, limit)
    torch.ponte.synchronize()
    _mark(folder, name, dtype, check, limit).touch()


def record(groups, folder, jobs):
    """Runs the tasks that are not done, into a folder for each name. Yields why any did not finish.

    A worker compiles a graph once, so one that several names share may be in only one's folder.
    """
    groups = [[task for task in group if not _mark(folder, *task).exists()] for group in groups]
    work = functools.partial(_work, folder)
    for task, result in workers.run(work, groups, jobs=jobs, timeout=600):
        if isinstance(result, workers.Lost):
            yield f"{' '.join(task[:3])}: {result.reason}"
