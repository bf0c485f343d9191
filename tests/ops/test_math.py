"""The mathematical functions: like the CPU's, and accurate over their whole range."""

import pytest
import torch
from operands import check_operator, each, edges, sample
from support import FLOATS, TARGET, check, not_on_neuron

SMOOTH = [
    "sqrt", "rsqrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p",
    "sin", "cos", "tan", "asin", "acos", "atan",
    "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erf", "erfc", "erfinv",
]  # fmt: skip


@each(
    *(f"x.{name}()" for name in SMOOTH),
    "x.floor()", "x.ceil()", "x.trunc()", "x.round()", "x.frac()",
    "x.round(decimals=1)", "(x * 9).round(decimals=-1)",
    "x.sign()", "x.sgn()", "x.signbit()", "x.angle()", "x.copysign(y)", "x.copysign(-0.0)",
    "x.sinc()", "x.atan2(y)", "x.hypot(y)", "x.logaddexp(y)", "x.logaddexp2(y)",
    "x.xlogy(y)", "torch.special.xlog1py(x, y)", "torch.special.entr(x)",
)  # fmt: skip
def test_agrees_with_the_cpu(function, arity):
    check_operator(function, arity)


@each("x.logit()", "x.logit(0.125)")
def test_logit(function, arity):
    # In half types, the CPU rounds the odds before it takes their logarithm.
    check_operator(function, arity, dtypes=[torch.int32, torch.float32, torch.float64])


def whole_range(dtype):
    """Every magnitude, the neighbours of 1, and where exponentials overflow and underflow."""
    info = torch.finfo(dtype)
    ends = torch.tensor([info.tiny, info.max / 2], dtype=torch.float64).log()
    spread = torch.linspace(*ends, 2000, dtype=torch.float64).exp()
    steps = info.eps * 1.3 ** torch.arange(140, dtype=torch.float64)
    plain = torch.linspace(0, 30, 3000, dtype=torch.float64)
    x = torch.cat([spread, 1 + steps, 1 - steps, plain, ends[1] + plain / 10]).to(dtype)
    return torch.cat([x, -x])


# Where XLA's own float64 log1p and expm1 are less accurate; docs/targets.md lists these.
XLA_FLOAT64_ULPS = {torch.log1p: 128, torch.atanh: 128, torch.sinh: 8}


def assert_accurate(function, *args):
    """To a few units in the last place of what the CPU computes in float64."""
    info = torch.finfo(args[0].dtype)
    # Gaps send the CPU to the C library. Its vectorized sinh and cosh overflow too early.
    gapped = [x.double().repeat_interleave(2)[::2] for x in args]
    expected = function(*gapped).to(args[0].dtype)
    actual = function(*[x.to("ponte") for x in args]).cpu()
    deviates = TARGET != "host" and args[0].dtype == torch.float64
    rtol = (XLA_FLOAT64_ULPS.get(function, 5) if deviates else 5) * info.eps
    torch.testing.assert_close(actual, expected, rtol=rtol, atol=info.tiny, equal_nan=True)


@pytest.mark.parametrize(
    "dtype", [torch.float32, pytest.param(torch.float64, marks=not_on_neuron("float64"))]
)
@pytest.mark.parametrize("name", SMOOTH)
def test_accuracy(name, dtype):
    assert_accurate(getattr(torch, name), whole_range(dtype))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_hypot_neither_overflows_nor_underflows(dtype):
    x = whole_range(dtype)
    assert_accurate(torch.hypot, x, x * 0.7)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_powers_of_the_base_are_exact(dtype):
    whole = torch.arange(-120, 121, dtype=dtype)
    assert torch.equal(whole.to("ponte").exp2().log2().cpu(), whole)
    tens = torch.tensor([float(f"1e{n}") for n in range(-20, 21)], dtype=dtype)
    assert tens.to("ponte").log10().tolist() == list(range(-20, 21))


def test_log10_counts_digits():
    nines = torch.tensor([10.0**n - 1 for n in range(1, 7)])
    assert nines.to("ponte").log10().floor().tolist() == list(range(6))


def test_quotients_and_square_roots_are_rounded_correctly():
    x, y = torch.rand(2, 5000) * 1e4 + 1
    u, v = x.to("ponte"), y.to("ponte")
    assert torch.equal((u / v).cpu(), x / y)
    assert torch.equal(u.sqrt().cpu(), x.double().sqrt().float())


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["trunc", "tan", "asin", "sinh", "asinh", "atanh", "erfinv"])
def test_zero_keeps_its_sign(name, dtype):
    check(lambda x: getattr(x, name)().signbit(), torch.tensor([0.0, -0.0], dtype=dtype))


def test_signs_are_read_through_views():
    (x,) = edges(torch.float32, 1)
    check(torch.copysign, sample(torch.float32, 3, 7), x[1::2])
