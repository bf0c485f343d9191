"""Random numbers. The device has its own stream, so its draws are held to their distributions."""

import math

import pytest
import torch
from operands import each
from support import DTYPES, FLOATS, check, check_raises, layout
from torch import distributions

COUNT = 50_000


def empty(dtype=torch.float32, count=COUNT):
    return torch.empty(count, dtype=dtype, device="ponte")


def full(number, dtype=torch.float32):
    return empty(dtype).fill_(number)


def assert_follows(x, distribution):
    """Kolmogorov and Smirnov's test, at a level of about one in a thousand."""
    quantiles = distribution.cdf(x.cpu().double().flatten().sort().values)
    distance = (quantiles - torch.linspace(0, 1, x.numel())).abs().max()
    assert distance < 2 / math.sqrt(x.numel())


def assert_share(happened, probability):
    spread = math.sqrt(probability * (1 - probability) / happened.numel())
    assert abs(happened.cpu().double().mean() - probability) <= 4 * spread


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("draw", "distribution"),
    [
        (torch.rand_like, distributions.Uniform(0, 1)),
        (torch.randn_like, distributions.Normal(0, 1)),
        (lambda x: x.uniform_(-3, 5), distributions.Uniform(-3, 5)),
        (lambda x: x.normal_(2, 3), distributions.Normal(2, 3)),
        (lambda x: torch.normal(x.fill_(2), 3), distributions.Normal(2, 3)),
        (lambda x: torch.normal(2, x.fill_(3)), distributions.Normal(2, 3)),
        (lambda x: torch.normal(x.fill_(2)[:1], x + 1), distributions.Normal(2, 3)),
        (lambda x: x.log_normal_(0.5, 1.5), distributions.LogNormal(0.5, 1.5)),
        (lambda x: x.exponential_(3), distributions.Exponential(3)),
        (lambda x: x.cauchy_(1, 2), distributions.Cauchy(1, 2)),
    ],
)
def test_continuous_distributions(draw, distribution, dtype):
    x = draw(empty(dtype))
    assert (x.dtype, x.shape) == (dtype, (COUNT,))
    assert_follows(x, distribution)


def test_draws_are_independent():
    first, second = empty().normal_().cpu(), empty().normal_().cpu()
    rows = [x.roll(shift) for x in (first, second) for shift in range(5)]
    correlations = torch.stack(rows).corrcoef() - torch.eye(len(rows))
    assert correlations.abs().max() < 4 / math.sqrt(COUNT)


def test_float64_has_53_bits():
    digits = (empty(torch.float64).uniform_().cpu() * 2**53).long()
    for bit in range(53):
        assert_share(digits >> bit & 1, 0.5)


@pytest.mark.parametrize("dtype", FLOATS)
def test_uniform_stays_below_its_upper_bound(dtype):
    step = torch.finfo(dtype).eps
    for low, high in [(0, 1), (-1, 0), (1, 1 + 2 * step), (-1 - 2 * step, -1)]:
        x = empty(dtype).uniform_(low, high).cpu()
        assert low <= x.min() < x.max() < high
    assert empty(dtype, 2).uniform_(3, 3).tolist() == [3, 3]


@pytest.mark.parametrize("probability", [0, 0.3, 1])
def test_bernoulli(probability):
    for dtype in DTYPES:
        assert_share(empty(dtype).bernoulli_(probability), probability)
    for dtype in FLOATS:
        assert_share(full(probability, dtype).bernoulli(), probability)
        assert_share(empty(torch.bool).bernoulli_(full(probability, dtype)[:1]), probability)


def test_bernoulli_pairs_each_element_with_its_probability():
    certain = (torch.rand(5, 7) < 0.5).float()
    check(torch.Tensor.bernoulli_, torch.zeros(7, 5).t(), certain)
    check(torch.bernoulli, certain.t())
    check(torch.bernoulli, certain.t(), 1.0)
    check(torch.bernoulli, certain, out=torch.empty(0))


def test_geometric():
    x = empty(torch.int32).geometric_(0.25).cpu()
    for trials in range(6):
        assert_share(x > trials, 0.75**trials)


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_randint(dtype):
    x = torch.randint(3, 10, (COUNT,), dtype=dtype, device="ponte").cpu()
    assert x.unique().tolist() == list(range(3, 10))
    for value in range(3, 10):
        assert_share(x == value, 1 / 7)


@pytest.mark.parametrize(
    ("dtype", "bounds", "least", "most"),
    [
        (torch.bool, (), 0, 1),
        (torch.uint8, (), 0, 255),
        (torch.int8, (), 0, 127),
        (torch.int8, (-128, None), -128, 127),
        (torch.bfloat16, (), 0, 256),
        (torch.int64, (5,), 0, 4),
    ],
)
def test_random_reaches_its_bounds(dtype, bounds, least, most):
    x = empty(dtype).random_(*bounds).cpu()
    assert (x.min().item(), x.max().item()) == (least, most)


@pytest.mark.parametrize("bounds", [(0, None), (-(2**63), None), (-(2**63), 2**63 - 1)])
def test_random_fills_the_widest_ranges(bounds):
    x = empty(torch.int64).random_(*bounds)
    assert_follows(x, distributions.Uniform(float(bounds[0]), 2.0**63))
    assert_share(x & 1, 0.5)


def test_random_keeps_to_a_range_wider_than_int64():
    x = empty(torch.int64).random_(-3 * 2**61, 3 * 2**61).cpu()
    assert 2 * 2**61 < x.abs().max() <= 3 * 2**61


@pytest.mark.parametrize("dtype", FLOATS)
def test_dropout(dtype):
    x = (torch.rand(100, 200) + 1).to("ponte", dtype).t().requires_grad_()
    y = torch.nn.functional.dropout(x, 0.2)
    (grad,) = torch.autograd.grad(y, x, x.detach())
    kept = y.cpu() != 0
    assert_share(kept, 0.8)
    assert layout(y) == layout(x)
    torch.testing.assert_close(y.cpu(), x.cpu() * kept * 1.25)
    torch.testing.assert_close(grad.cpu(), y.cpu())


@pytest.mark.parametrize(("p", "train"), [(0, True), (1, True), (0.5, False)])
def test_dropout_without_chance(p, train):
    check(torch.native_dropout, torch.randn(3, 4).t(), p, train)


def test_a_draw_fills_only_its_view():
    x = torch.zeros(4, 6, device="ponte")
    x.t()[::2].uniform_(1, 2)
    assert (x.cpu() != 0).tolist() == [[True, False] * 3] * 4
    assert 0 <= torch.rand((), device="ponte").item() < 1
    assert torch.randn(0, 3, device="ponte").shape == (0, 3)


def draws(generator=None):
    return [
        empty(count=7).uniform_(generator=generator).tolist(),
        empty(count=5).normal_(generator=generator).tolist(),
        empty(torch.int64, 3).random_(generator=generator).tolist(),
    ]


def test_a_seed_repeats_its_draws():
    torch.manual_seed(5)
    first = draws()
    assert draws() != first
    torch.manual_seed(6)
    assert draws() != first
    torch.manual_seed(5)
    assert draws() == first


def test_a_generator_has_its_own_stream():
    torch.manual_seed(5)
    assert draws(torch.Generator("ponte").manual_seed(5)) == draws()


def test_a_saved_state_resumes():
    draws()
    state = torch.ponte.get_rng_state()
    first = draws()
    torch.ponte.set_rng_state(state)
    assert draws() == first


def test_a_draw_takes_whole_blocks_in_program_order():
    torch.manual_seed(5)
    whole = torch.rand(12, device="ponte").tolist()
    torch.manual_seed(5)
    first, second = torch.rand(5, device="ponte"), torch.rand(4, device="ponte")
    assert (second.tolist(), first.tolist()) == (whole[8:], whole[:5])


@each(
    "x.uniform_(1, 0)", "x.half().uniform_(0, 1e5)", "x.long().uniform_()", "x.normal_(0, -1)",
    "torch.normal(x, -1.0)", "torch.normal(x, x[:2])", "x.bernoulli_(1.5)", "x.exponential_(0)",
    "x.cauchy_(0, 0)", "x.log_normal_(0, 0)", "x.geometric_(1)", "x.random_(3, 3)",
    "x.byte().random_(-1, 3)", "x.char().random_(200)", "x[:1].expand(3).uniform_()",
)  # fmt: skip
def test_errors(function, arity):
    check_raises(function, torch.ones(3))


def test_parameters_in_tensors_are_checked():
    with pytest.raises(RuntimeError, match="bernoulli: Expected p_in"):
        full(1.5).bernoulli().cpu()
    with pytest.raises(RuntimeError, match="normal expects all elements of std"):
        torch.normal(0, full(-1)).cpu()
