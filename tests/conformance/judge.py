"""Runs the cases of one check on the device and on the CPU, and gives them a verdict."""

import dataclasses
import functools

import torch
from torch_ponte import _support

from . import TARGET, compare, exceptions
from .cases import tensors_in

VERDICTS = list(_support.VERDICTS.values())
# Cases that are recorded before the first read, so that a compiler gets them as one graph.
_BATCH = 1 if TARGET == "host" else 12
_DEFAULT = compare.Tolerance()


@dataclasses.dataclass
class Result:
    verdict: str = "right"
    cases: int = 0
    answers: int = 0  # the cases that the CPU ran, or was meant to reject
    failures: int = 0
    fallbacks: tuple = ()
    case: str = ""  # the first with this verdict
    reason: str = ""


def _attempt(function, *args):
    try:
        return function(*args)
    except Exception as error:
        return error


def _start(case):
    arguments = case.arguments_on("ponte")
    torch.default_generator.manual_seed(0)
    torch.ponte.manual_seed(0)
    return case.function(*arguments[0], **arguments[1]), arguments


def _finish(call):
    """An error that depends on data may come at the read or at the synchronize."""
    outcome = call if isinstance(call, Exception) else _attempt(compare.observe, *call)
    late = _attempt(torch.ponte.synchronize)
    return outcome if late is None or isinstance(outcome, Exception) else late


def _on_cpu(case, widen=False):
    """Only the function's own error is an answer. One of the harness's ends the worker."""
    arguments = case.arguments_on("cpu", widen)
    torch.default_generator.manual_seed(0)
    result = _attempt(lambda: (case.on_cpu or case.function)(*arguments[0], **arguments[1]))
    return result if isinstance(result, Exception) else compare.observe(result, arguments)


def _drew_numbers():
    return not torch.equal(torch.get_rng_state(), torch.Generator().manual_seed(0).get_state())


def _said(error):
    return f"{type(error).__name__}: {(str(error).strip().splitlines() or [''])[0][:160]}"


def _judge_errors(case, got, wanted):
    if not isinstance(wanted, Exception):
        return "raises", _said(got)
    if isinstance(wanted, NotImplementedError) and not case.is_error:
        return None  # the CPU lacks a kernel, and so has no answer
    if not isinstance(got, Exception):
        return "wrong", f"accepted, where the CPU raises {_said(wanted)}"
    if type(got) is not type(wanted):
        return "raises", f"{_said(got)}, where the CPU raises {_said(wanted)}"
    return None


def _random_difference(rule, case, got):
    torch.ponte.manual_seed(0)
    seeded = torch.ponte.get_rng_state()
    again = _finish(_attempt(_start, case))
    if torch.equal(torch.ponte.get_rng_state(), seeded):
        return "the device's generator was not used"
    if isinstance(again, Exception) or compare.value_difference(again.result, got.result, _DEFAULT):
        return "the same seed gave other numbers"
    for y in tensors_in(got.result):
        holds = y.isfinite() if case.is_gradient else rule.holds(y, *case.args, **case.kwargs)
        if not holds.all():
            return f"random numbers are not {rule.checked}"
    return None


def _value_difference(name, case, got, wanted, tolerance):
    rule = exceptions.find(exceptions.UNSPECIFIED, name)
    specified = rule and (rule.gradient if case.is_gradient else rule.specified)

    def promised(outcome):
        if specified:
            return specified(outcome.result, *case.args, **case.kwargs)
        return outcome.result, outcome.arguments

    @functools.cache
    def exact():
        torch.set_default_dtype(torch.float64)  # which integers are promoted to
        outcome = _on_cpu(case, widen=True)
        torch.set_default_dtype(torch.float32)
        return None if isinstance(outcome, Exception) else promised(outcome)

    return compare.value_difference(promised(got), promised(wanted), tolerance, exact)


def _judge_case(name, case, got, wanted, tolerance):
    """A verdict and its reason, or None if the case is right. The CPU has just run it."""
    if isinstance(got, Exception) or isinstance(wanted, Exception):
        return _judge_errors(case, got, wanted)
    random = exceptions.find(exceptions.RANDOM, name)
    difference = compare.form_difference(
        (got.result, got.arguments), (wanted.result, wanted.arguments)
    )
    if not difference and got.devices.count("cpu") > len(case.stays_on_cpu):
        difference = f"tensors are on {got.devices}"
    if not difference and random and _drew_numbers():
        difference = _random_difference(random, case, got)
    elif not difference:
        difference = _value_difference(name, case, got, wanted, tolerance)
    if difference:
        return "wrong", difference
    difference = None if case.is_gradient else compare.layout_difference(got, wanted)
    return ("layout", difference) if difference else None


def judge(name, cases, tolerance=_DEFAULT, is_batched=True):
    batch = _BATCH if is_batched else 1
    result = Result(cases=len(cases))
    torch.ponte.reset_stats()
    for start in range(0, len(cases), batch):
        group = cases[start : start + batch]
        calls = [_attempt(_start, case) for case in group]
        for case, call in zip(group, calls, strict=True):
            got = _finish(call)
            if batch > 1 and isinstance(got, Exception) and got is not call:
                got = _finish(_attempt(_start, case))  # it may be a neighbour's error
            wanted = _on_cpu(case)
            result.answers += case.is_error or not isinstance(wanted, Exception)
            if failure := _judge_case(name, case, got, wanted, tolerance):
                result.failures += 1
                if _support.worst([result.verdict, failure[0]]) != result.verdict:
                    (result.verdict, result.reason), result.case = failure, str(case)
    result.fallbacks = tuple(sorted(torch.ponte.stats()["fallbacks"]))
    if result.fallbacks:
        result.verdict = _support.worst([result.verdict, "fallback"])
    return result
