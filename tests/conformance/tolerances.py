"""The tolerance of one check: an entry's own decorators, and any listed exception."""

import torch
from torch.testing._internal.common_device_type import precisionOverride, toleranceOverride

from .compare import Tolerance
from .exceptions import ROUNDING, find


def _own_tolerance(info, dtype):
    """The widest (rtol, atol) that an entry's decorators give to a test on the CPU or CUDA."""
    rtol = atol = 0.0
    for item in (*info.decorators, *getattr(info, "skips", ())):
        applies = (
            getattr(item, "device_type", None) in (None, "cpu", "cuda")
            and dtype in (getattr(item, "dtypes", None) or [dtype])
            and getattr(item, "active_if", True)
        )
        for decorator in getattr(item, "decorators", [item]) if applies else ():
            if isinstance(decorator, precisionOverride):
                atol = max(atol, decorator.d.get(dtype, 0))
            elif isinstance(decorator, toleranceOverride) and dtype in decorator.d:
                rtol, atol = max(rtol, decorator.d[dtype].rtol), max(atol, decorator.d[dtype].atol)
    return rtol, atol


def tolerance_for(entry, dtype, check):
    rows = [row for row in ROUNDING if row.dtype == dtype and check in row.checks.split()]
    rounding = find(rows, entry.name)
    return Tolerance(
        *_own_tolerance(entry.info, getattr(torch, dtype)), rounding and rounding.factor
    )
