"""Comparisons, logic, and choosing between values."""

import pytest
import torch
from operands import check_either, check_operator, each, edges, sample
from support import DTYPES, FLOATS, INTEGERS, check, check_raises


@each(
    "x == y", "x != y", "x < y", "x <= y", "x > y", "x >= y", "x == 1", "x > 0.5",
    "x.isnan()", "x.isinf()", "x.isposinf()", "x.isneginf()",
    "x.logical_not()", "x.logical_and(y)", "x.logical_or(y)", "x.logical_xor(y)",
    "x.maximum(y)", "x.minimum(y)", "x.fmax(y)", "x.fmin(y)",
    "x.clamp(0, 2)", "x.clamp(max=0.3)", "x.clamp(2, 1)", "x.clamp(y, z)", "x.clamp(min=y)",
    "x.clamp_min(1)", "x.clamp_max(y)", "x.clamp(min=torch.nan)",
    "torch.where(x > 0, y, z)", "x.masked_fill(y > 0, 3)", "x.detach().heaviside(y.detach())",
    "x.nan_to_num()", "x.nan_to_num(1, 2, -3)",
)  # fmt: skip
def test_agrees_with_the_cpu(function, arity):
    check_operator(function, arity)


@each("~x", "x & y", "x | y", "x ^ y", "x & 5", "x << y", "x >> y", "x << 2", "x >> 70")
def test_bits(function, arity):
    check_operator(function, arity, dtypes=[torch.bool, *INTEGERS])


@pytest.mark.parametrize("dtype", FLOATS)
def test_infinities_become_the_dtypes_own_limits(dtype):
    check(torch.nan_to_num, *edges(dtype, 1), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_comparison_is_stored_in_any_dtype(dtype):
    check(torch.Tensor.lt_, sample(dtype, 9), sample(dtype, 9))
    check(torch.logical_and, torch.randn(9), sample(torch.bool, 9), out=sample(dtype, 9))


def test_integers_are_copied_to_a_contiguous_destination():
    x = sample(torch.int64, 3, 4).t()
    check(torch.nan_to_num, x, out=x.new_empty(0))


def test_equal():
    x = torch.randn(3, 4)
    nan, big = torch.tensor([torch.nan]), torch.tensor([2**53 + 1])
    pairs = [
        (x, x.t().contiguous().t()),
        (x, x.double()),
        (x, x.flip(0)),
        (x, x[:1]),
        (x[:0], x[:0]),
    ]
    for pair in [*pairs, (nan, nan), (big, big - 1), (x > 0, x > 0), (x[0, 0], x[0, 0])]:
        check(torch.equal, *pair)


def test_in_place():
    x, mask = torch.randn(4, 3).t(), sample(torch.bool, 4)
    check(torch.Tensor.masked_fill_, x, mask, -torch.inf)
    check(torch.Tensor.masked_fill_, x, mask, torch.tensor(2))
    check(torch.Tensor.clamp_, x, -0.5, 0.5)
    check(torch.Tensor.__ilshift__, torch.arange(4), 3)


@each(
    "x.clamp()", "x.char().clamp(min=1000)", "x & x", "x << 1", "torch.where(x, x, x)",
    "x.masked_fill(x, 0)", "x.masked_fill(x > 0, x)", "x.half().masked_fill(x > 0, 1e9)",
    "x[:1].masked_fill_(x > 0, 0)", "x.heaviside(x.double())", "torch.isposinf(x, out=x)",
    "x.to(torch.uint16).masked_fill(x > 0, 0)",
)  # fmt: skip
def test_errors(function, arity):
    check_raises(function, torch.ones(3))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int32])
@pytest.mark.parametrize("bound", [-(2**40), -1000, -1, 1000, 2**40])
def test_bounds_beyond_the_dtype(dtype, bound):
    """PyTorch 2.15 began to drop those that change nothing."""
    x = torch.tensor([0, 5, 100], dtype=dtype)
    for clamp in (torch.clamp, torch.clamp_min, torch.clamp_max):
        check_either(clamp, x, bound)
    check_either(torch.clamp, x, None, bound)
    check_either(torch.nn.functional.hardtanh, x, *sorted((bound, 3)))
