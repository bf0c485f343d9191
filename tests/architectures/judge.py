"""Runs a case on the device, and says whether it matches the CPU."""

import contextlib
import dataclasses
import functools

import torch

from . import step

# One rule for every architecture. An element may be off by this share of its tensor's largest,
# since its error follows the terms that were summed for it rather than their sum.
_SHARE = 1e-4
# Some gradients are zero but for rounding, so each also gets this share of the largest of all.
_GRADIENT_FLOOR = 1e-6
# Where that is missed, the device may be this many times as far from float64 as the CPU is,
_TIMES_THE_CPU = 4
# but never by more than this many times the plain allowance.
_MOST_TIMES_PLAIN = 100
_MASKED = 1e8  # beyond this a number stands for infinity, and says nothing of its tensor's scale


def describe(error):
    return f"{type(error).__name__}: {' '.join(str(error).split())}"[:160]


def _magnitude(x):
    return x.abs().where(x.abs() < _MASKED, 0).max().item() if x.numel() else 0


def _distance(actual, expected):
    is_masked = (expected.abs() >= _MASKED) & actual.isclose(expected.to(actual), rtol=_SHARE)
    return (actual - expected).abs().where(~is_masked, 0).nan_to_num(torch.inf).max().item()


def _difference(actual, expected, floor, in_float64):
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return f"{actual.dtype}{list(actual.shape)} for {expected.dtype}{list(expected.shape)}"
    if torch.equal(actual, expected):
        return None
    if not expected.is_floating_point() and not expected.is_complex():
        return f"{(actual != expected).sum()} of {expected.numel()} integers differ"
    distance, allowed = _distance(actual, expected), _SHARE * _magnitude(expected) + floor
    if distance <= allowed:
        return None
    exact = in_float64()
    if exact is not None and exact.shape == expected.shape:
        wider = min(_TIMES_THE_CPU * _distance(expected, exact), _MOST_TIMES_PLAIN * allowed)
        if _distance(actual, exact) <= wider:
            return None
    return f"off by {distance:.1e}, where {allowed:.1e} is allowed"


def differences(case, actual):
    @functools.cache
    def float64_step():
        with contextlib.suppress(Exception):  # then there is only the plain allowance
            return step.run(case.model, case.inputs, "cpu", torch.float64)
        return step.Step({}, {})

    def in_float64(part, name):
        return getattr(float64_step(), part).get(name)

    largest = max(map(_magnitude, case.expected.gradients.values()))
    for part, floor in ("outputs", 0), ("gradients", _GRADIENT_FLOOR * largest):
        found, wanted = getattr(actual, part), getattr(case.expected, part)
        for name in sorted(found.keys() ^ wanted.keys()):
            yield f"{part}, {name}: only one device has it"
        for name in filter(found.__contains__, wanted):
            exact = functools.partial(in_float64, part, name)
            if difference := _difference(found[name], wanted[name], floor, exact):
                yield f"{part}, {name}: {difference}"


def _in_float64(case):
    """Tells rounding from a wrong formula, for the reader. It never changes a verdict."""
    try:
        expected, actual = (
            step.run(case.model, case.inputs, device, torch.float64) for device in ("cpu", "ponte")
        )
    except Exception:
        return "does not run"
    is_wrong = any(differences(dataclasses.replace(case, expected=expected), actual))
    return "differs" if is_wrong else "agrees"


def judge(case):
    """The verdict, with any `reason` and `fallbacks`."""
    torch.ponte.reset_stats()
    try:
        actual = step.run(case.model, case.inputs, "ponte")
        torch.ponte.synchronize()
    except Exception as error:
        with contextlib.suppress(Exception):  # a late error must not reach the next case
            torch.ponte.synchronize()
        result = {"verdict": "raises", "reason": describe(error)}
    else:
        reason = next(differences(case, actual), None)
        result = {"verdict": "wrong", "reason": reason} if reason else {"verdict": "right"}
    if fallbacks := sorted(torch.ponte.stats()["fallbacks"]):
        result["fallbacks"] = fallbacks
    if result["verdict"] == "wrong":
        result["float64"] = _in_float64(case)
    return result
