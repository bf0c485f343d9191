"""Comparing a compiled function with the CPU's eager one, along each way that it can run."""

import gc
import sys

import torch
from support import check

# The first call is interpreted, the second is recorded, and the third is replayed.
CALLS = 3


def compiled(function, **options):
    return torch.compile(function, backend="ponte", **{"fullgraph": True, **options})


def on_device(function, otherwise):
    return lambda *args: (otherwise if args[0].is_cpu else function)(*args)


def check_compiled(function, *args, options=None, **tolerances):
    optimized = compiled(function, **(options or {}))
    for _ in range(CALLS):
        check(on_device(optimized, function), *args, **tolerances)
    assert graphs() > 0


def graphs():
    return torch._dynamo.utils.counters["stats"]["unique_graphs"]


def python_calls(function, *args):
    """How many times Python code calls a function of any kind."""
    events = []
    gc.collect()  # so that no finalizer runs meanwhile
    sys.setprofile(lambda frame, event, arg: events.append(event))
    try:
        function(*args)
    finally:
        sys.setprofile(None)
    return events.count("call") + events.count("c_call")
