"""Sums, products, quotients and powers, and the promotion and forms that all operators share."""

import itertools

import pytest
import torch
from operands import check_either, check_operator, each, edges, sample
from support import DTYPES, INTEGERS, check, check_raises

WIDE = [torch.bool, *INTEGERS, torch.float32, torch.float64]


@each(
    "x + y", "x - y", "x * y", "x / y", "-x", "abs(x)", "x.reciprocal()",
    "x + 2", "3 - x", "x * 0.1", "x / 3", "x.div(y, rounding_mode=None)",
    "x.addcmul(y, z, value=2)", "x.addcdiv(y, z, value=-0.5)",
    "x.lerp(y, 0.1)", "x.lerp(y, 0.9)", "x.lerp(y, z)",
    "x.div(y, rounding_mode='trunc')", "x.div(y, rounding_mode='floor')",
    "x.detach() // y.detach()", "x.detach() // -3",
    "x.remainder(y)", "x.fmod(y)", "x % -3", "x.fmod(2.5)",
    "x ** y", "x ** 0", "x ** 1", "x ** 2", "x ** 3", "x ** 5", "x ** -1", "x ** -2",
    "x ** 0.5", "x ** -0.5", "x ** 1.7", "2 ** x",
)  # fmt: skip
def test_agrees_with_the_cpu(function, arity):
    check_operator(function, arity)


# In half types, the CPU rounds in the middle of these.
@each(
    "x.add(y, alpha=3)",
    "x.sub(y, alpha=0.3)",
    "torch.rsub(x, y, alpha=2)",
)
def test_agrees_with_the_cpu_in_wide_types(function, arity):
    check_operator(function, arity, dtypes=WIDE)


def test_promotion():
    for first, second in itertools.product(DTYPES, repeat=2):
        check(torch.mul, sample(first, 3), sample(second, 3))
        check(torch.mul, sample(first, 3), sample(second))
    for dtype, number in itertools.product(DTYPES, [True, 3, 0.5]):
        check(torch.add, sample(dtype, 3), number)


def test_a_mask_does_not_hide_nan():
    x = torch.tensor([torch.nan, torch.inf, -2.0, 3.0])
    check(lambda x, mask: (x * mask, (x * mask)[2].signbit()), x, x == 3)


def test_a_cpu_scalar_is_an_operand():
    scalar = torch.tensor(0.3, dtype=torch.float64)
    check(lambda x: (x * scalar, scalar - x, x.lerp(-x, scalar)), torch.randn(5))


def test_one_element_of_a_larger_tensor_is_an_operand():
    check(lambda x, y: (x + y[1], (x * 2).sub_((x + 1)[3, 2])), torch.randn(10, 5), torch.randn(3))


def test_in_place_and_out():
    x, y = torch.randn(4, 6).t(), torch.randn(4, dtype=torch.float64)
    check(lambda x, y: x[1::2].sub_(y, alpha=2).div_(y).pow_(2), x, y)
    check(torch.add, x, y, out=torch.empty(6, 4, dtype=torch.float16))
    check(torch.mul, x, y, out=torch.empty(0))


def test_rsub_is_laid_out_like_its_second_operand():
    check(torch.rsub, torch.randn(3, 4), torch.randn(4, 3).t())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("mode", ["trunc", "floor"])
def test_half_quotients_are_the_same_whole_numbers(mode, dtype):
    x, y = 20 * sample(dtype, 4096), sample(dtype, 4096)
    for divisor in (y, y[0], 0.3):
        check(torch.div, x, divisor, rounding_mode=mode, rtol=0, atol=0)


def test_floor_division_goes_by_the_exact_remainder():
    check(torch.floor_divide, torch.ones(3, dtype=torch.float64), 0.1, rtol=0, atol=0)
    check(lambda x, y: (x // y).signbit() & ~(x // y).isnan(), *edges(torch.float32, 2))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_powers_wrap(dtype):
    top = torch.iinfo(dtype).max
    base = torch.tensor([-3, -1, 0, 1, 2, 7]).to(dtype)
    exponent = torch.tensor([-3, -2, 0, 1, 13, 64, top - 1, top]).to(dtype)
    check(torch.pow, base[:, None], exponent)
    check(torch.pow, base, top)


@pytest.mark.parametrize("divide", [torch.floor_divide, torch.remainder, torch.fmod])
def test_integer_division_by_zero(divide):
    x = torch.tensor([4, 5])
    check_raises(divide, x, 0)
    check(divide, x[:0], torch.tensor(0))
    with pytest.raises(RuntimeError, match=f"ZeroDivisionError: {divide.__name__}"):
        divide(x.to("ponte"), torch.tensor([1, 0]).to("ponte")).cpu()


@each(
    "x + x[:2]", "x.long().add_(0.5)", "x[:1].mul_(x)", "x[1:].add_(x[:-1])", "x - True",
    "x.div(x, rounding_mode='up')", "x.char() ** 1000", "x.lerp(x.double(), 0.5)",
    "x.lerp(x, x.double())", "torch.neg(x, out=x.double())", "x.to(torch.uint16).neg()",
)  # fmt: skip
def test_errors(function, arity):
    check_raises(function, torch.ones(3))


@pytest.mark.parametrize("dtype", [torch.bool, torch.int32, torch.float32])
@pytest.mark.parametrize("suffix", ["", "_"])
def test_foreach(dtype, suffix):
    def run(name, *args, **kwargs):
        def function(first, second, *args):
            # On copies, since a list is left half written when an item fails.
            tensors = [first.clone(), second.clone()]
            return getattr(torch, f"_foreach_{name}{suffix}")(tensors, *args, **kwargs), tensors

        check_either(function, *x, *args)

    x, y = ([sample(dtype, 3, 2).t(), sample(dtype, 5)] for _ in range(2))
    for name in ["abs", "neg", "reciprocal", "sqrt", "exp", "sigmoid", "round", "frac", "sign"]:
        run(name)
    for name in ["add", "sub", "mul", "div", "pow", "clamp_min", "clamp_max", "maximum", "minimum"]:
        for other in (y, 2, 0.5, [3, 2]):
            run(name, other)
    for name in ("add", "mul", "div"):
        run(name, sample(dtype))
        run(name, sample(dtype, 1))
    run("maximum", True)
    run("add", y, alpha=2)
    for weight in (y, 0.2, [0.1, 0.8]):
        run("lerp", y, weight)
    for name, value in itertools.product(["addcmul", "addcdiv"], [2, [3, -1]]):
        run(name, y, y, value)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.int32, torch.int64])
def test_gcd_finishes_on_the_slowest_pair(dtype):
    limits, small, large = torch.iinfo(dtype), 1, 2
    while small + large <= limits.max:
        small, large = large, small + large
    x = torch.tensor([small, large, 0, 12, 0, limits.max, limits.min], dtype=dtype)
    y = torch.tensor([large, small, 0, -18 if limits.min else 18, 7, limits.max, 6], dtype=dtype)
    check(torch.gcd, x, y)
    check(torch.lcm, x[2:6], y[2:6])


@pytest.mark.parametrize("dtype", DTYPES)
def test_add_relu(dtype):
    check_either(torch._add_relu, sample(dtype, 9), sample(dtype, 9), alpha=2)
