"""Which ATen operators an entry reaches, and so whether it is native or decomposed."""

import contextlib

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch_ponte import _support

# A trace changes the paths that some composite operators take, so verdicts come from other runs.
_TRACED_SAMPLES = 16


class _Trace(TorchDispatchMode):
    def __init__(self, overloads):
        super().__init__()
        self.overloads = overloads

    def __torch_dispatch__(self, overload, types, args=(), kwargs=None):
        self.overloads.add(overload)
        return overload(*args, **(kwargs or {}))


def trace(entry, dtype):
    """The route, and the operators other than views and copies that the forward pass reaches."""
    overloads = set()
    for case in entry.cases("forward", getattr(torch, dtype), _TRACED_SAMPLES):
        with contextlib.suppress(Exception):  # the forward check reports it
            args, kwargs = case.arguments_on("ponte")
            with _Trace(overloads):
                case.function(*args, **kwargs)
            torch.ponte.synchronize()
    computing = [x for x in overloads if x.namespace == "aten" and not _support.is_bookkeeping(x)]
    is_native = all(_support.route_of(overload) == "native" for overload in computing)
    names = sorted({overload.overloadpacket.__name__ for overload in computing})
    return {"route": "native" if is_native else "decomposed", "aten": names}
