"""`python -m conformance.compiled COUNT`: a seeded slice of OpInfo, under torch.compile."""

import copy
import sys
import warnings

import torch
from torch.utils._pytree import tree_leaves

from . import operators
from .cases import choose
from .judge import judge

_SAMPLES = 2


def _is_on_device(*tree):
    return any(str(getattr(x, "device", x)).startswith("ponte") for x in tree_leaves(tree))


def _compiled(entry):
    def call(*args, **kwargs):
        return entry.op(*args, **kwargs)

    optimized, twin = torch.compile(call, backend="ponte", dynamic=False), copy.copy(entry)
    twin.op = lambda *args, **kwargs: (optimized if _is_on_device(args, kwargs) else call)(
        *args, **kwargs
    )
    return twin


def failures_of(entry):
    """Where it is worse than in eager mode. Three turns interpret, record and replay each case."""
    for check in ("forward", "gradient"):
        if judge(entry.name, entry.cases(check, torch.float32, _SAMPLES)).failures:
            continue
        torch.compiler.reset()
        cases = _compiled(entry).cases(check, torch.float32, _SAMPLES)
        for turn in range(3):
            if (result := judge(entry.name, cases)).failures:
                yield f"{entry.name} {check}, turn {turn}: {result.reason} in {result.case}"
                break


def main():
    warnings.simplefilter("ignore")
    entries = [entry for entry in operators.ENTRIES if entry.supports(torch.float32)]
    failures = 0
    for entry in choose(entries, int(sys.argv[1]), "compiled"):
        for failure in failures_of(entry):
            print(failure, flush=True)
            failures += 1
    print(torch._dynamo.utils.counters["aot_autograd"]["total"], "graphs had gradients")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
