"""Gives each architecture its result, in worker processes."""

import gc
import warnings

import transformers
import transformers.modeling_utils  # once, rather than in every worker
from conformance import workers

from .build import NotOnCpuError, find_case
from .results import NOT_RUN


def _examine(name, judge):
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    try:
        case = find_case(name)
    except NotOnCpuError as error:
        return {"verdict": NOT_RUN, "reason": str(error)}
    trained = [x for x in case.model.parameters() if x.requires_grad]
    reached = 100 * len(case.expected.gradients) // len(trained)
    facts = {"class": type(case.model).__name__, "reached": reached}
    if case.expected.had_ties:
        facts["ties"] = True
    return facts | judge(case) if judge else facts


def sweep(names, judge, *, jobs, timeout):
    """Yields (name, result)."""
    gc.freeze()  # or a worker's collector would touch, and so copy, every page of its parent
    lost = {}
    groups = [[(name, judge)] for name in names]
    for (name, _), result in workers.run(_examine, groups, jobs=jobs, timeout=timeout):
        if isinstance(result, workers.Lost):
            lost[name] = result.reason
        else:
            yield name, result
    # A lost worker counts against the device, unless it is lost without the device too.
    groups = [[(name, None)] for name in lost]
    for (name, _), result in workers.run(_examine, groups, jobs=jobs, timeout=timeout):
        if isinstance(result, workers.Lost):
            yield name, {"verdict": NOT_RUN, "reason": result.reason}
        else:
            yield name, result | {"verdict": "crashes", "reason": lost[name]}
