"""Random numbers. The device has its own stream, so its draws are held to their distributions."""

import math

import pytest
import torch
from operands import each
from support import DTYPES, FLOATS, check, check_raises, host_only, layout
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


def assert_counts(x, probabilities):
    """Pearson's test of the counts 0, 1, ..., at a level of about one in ten thousand."""
    seen = x.cpu().flatten().long().bincount(minlength=len(probabilities))
    expected = probabilities * x.numel()
    assert len(seen) == len(expected)
    assert seen[expected < 1e-5].sum() == 0
    common = expected >= 10
    seen, expected = [torch.cat([v[common], v[~common].sum()[None]]) for v in (seen, expected)]
    statistic = ((seen - expected) ** 2 / expected.clamp(min=5)).sum()
    assert torch.igammac(common.sum().double() / 2, statistic / 2) > 1e-4


def rows_of(parameters, dtype, count):
    return torch.tensor(parameters, dtype=dtype, device="ponte")[:, None].expand(-1, count)


# Small tensors make their proposals side by side, and large ones a few at a time.
SIZES = [(torch.float32, 20_000), pytest.param(torch.float64, 90_000, marks=host_only)]


@pytest.mark.parametrize(("dtype", "count"), SIZES)
def test_poisson(dtype, count):
    rates = [0.01, 2.5, 9.9, 10, 47.3, 1e11]
    *rows, huge = torch.poisson(rows_of(rates, dtype, count)).cpu()
    for x, rate in zip(rows, rates, strict=False):
        law = distributions.Poisson(torch.tensor(rate, dtype=torch.float64))
        assert_counts(x, law.log_prob(torch.arange(200)).exp())
    mean = torch.tensor(1e11, dtype=dtype).double()
    assert_follows(huge, distributions.Normal(mean, mean.sqrt()))
    with pytest.raises(RuntimeError, match="invalid Poisson rate"):
        torch.poisson(rows_of([*rates[1:], -1], *SIZES[0])).cpu()


@pytest.mark.parametrize(("dtype", "count"), SIZES)
def test_binomial(dtype, count):
    trials, chances = [1, 19, 20, 300, 5000, 10**6], [0.3, 0.5, 0.5, 0.9, 0.4, 3e-6]
    rows = torch.binomial(rows_of(trials, dtype, count), rows_of(chances, dtype, count)).cpu()
    for x, n, chance in zip(rows, trials, chances, strict=True):
        law = distributions.Binomial(n, torch.tensor(chance, dtype=torch.float64))
        assert_counts(x, law.log_prob(torch.arange(min(n, 5000) + 1.0).double()).exp())


@host_only
def test_counts_without_chance():
    check(torch.poisson, torch.zeros(2, 3).t())
    trials, chances = torch.tensor([[-1, 0, 5, 5, 5, 5, 50], [0.5, 0.5, -1, 0, 2, math.nan, 1]])
    check(torch.binomial, trials, chances)


@pytest.mark.parametrize(("dtype", "count"), SIZES)
def test_gamma(dtype, count):
    shapes = [0.1, 0.9, 1, 3.7, 200, 1e8]
    rows = torch._standard_gamma(rows_of(shapes, dtype, count)).cpu()
    for x, shape in zip(rows, shapes, strict=True):
        assert_follows(x, distributions.Gamma(torch.tensor(shape, dtype=torch.float64), 1))


@host_only
def test_dirichlet():
    # With a share of 1 beside others of 2 in all, the CDF is 1 - (1 - x)^2.
    shares = torch.tensor([[1, 0.3, 1.7], [1e-5, 1e-5, 2e-5]], device="ponte")
    plain, sparse = torch._sample_dirichlet(shares.expand(10_000, 2, 3)).cpu().unbind(1)
    assert_follows((1 - plain[:, 0]) ** 2, distributions.Uniform(0, 1))
    torch.testing.assert_close(plain.sum(1), torch.ones(10_000))
    assert_share(sparse[:, 2] > 0.5, 0.5)
    assert 0 < sparse.min() < sparse.max() < 1


@host_only
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 1)])
def test_samplers_take_any_shape(shape):
    def function(x):
        draws = [torch.poisson(x), torch.binomial(x, x), torch._standard_gamma(x)]
        draws += [torch._sample_dirichlet(x), torch._standard_gamma_grad(x, x), x.igamma(x)]
        draws += [x.multinomial(1), x.multinomial(3, replacement=True)] if shape else []
        return [y * 0 for y in draws]

    check(function, torch.ones(shape))


def test_multinomial():
    weights = torch.tensor([0, 1, 0, 5, 2, 2, 0], dtype=torch.float64)
    chances, x = weights / weights.sum(), weights.to("ponte", torch.float32)
    first, second = torch.stack([x * 6e37, x.flip(0)]).multinomial(COUNT, replacement=True)
    assert_counts(first, chances)
    assert_counts(second, chances.flip(0))
    rows = x.bfloat16().expand(COUNT, -1)
    assert_counts(rows.multinomial(1), chances)
    pairs = (chances / (1 - chances))[:, None] * chances * (1 - torch.eye(7))
    assert_counts(rows.multinomial(2).cpu() @ torch.tensor([7, 1]), pairs.flatten())
    assert sorted(x.multinomial(7).tolist()[:4]) == [1, 3, 4, 5]


@host_only
def test_multinomial_over_a_vocabulary():
    weights = torch.ones(150_000, device="ponte")
    x = weights.multinomial(COUNT, replacement=True)
    assert_follows(x, distributions.Uniform(0, 150_000))
    assert_follows(weights.multinomial(1000), distributions.Uniform(0, 150_000))


@pytest.mark.parametrize("replacement", [False, True])
@pytest.mark.parametrize("weights", [[1, -1], [1, math.inf], [math.nan, 1], [0, 0]])
def test_multinomial_checks_its_weights(weights, replacement):
    x = torch.tensor([[1.0, 1.0], weights], device="ponte")
    with pytest.raises(RuntimeError, match=r"invalid multinomial|probability tensor contains"):
        x.multinomial(2, replacement).cpu()


@pytest.mark.parametrize("count", [1, 2])
def test_multinomial_checks_a_lone_weight(count):
    with pytest.raises(RuntimeError, match="sum of probabilities <= 0"):
        torch.zeros(1, device="ponte").multinomial(count, replacement=True).cpu()


def test_randperm():
    x = torch.randperm(COUNT, device="ponte").cpu()
    assert torch.equal(x.sort().values, torch.arange(COUNT))
    # Any three neighbours are in each of their six orders equally often.
    orders = x[: COUNT // 3 * 3].view(-1, 3).argsort() @ torch.tensor([9, 3, 1])
    assert_counts(orders.unique(return_inverse=True)[1], torch.full((6,), 1 / 6))
    assert torch.randperm(0, device="ponte").shape == (0,)
    small = torch.randperm(256, dtype=torch.uint8, device="ponte")
    assert (small.dtype, sorted(small.tolist())) == (torch.uint8, list(range(256)))


def test_rrelu():
    x = torch.randn(2, COUNT).to("ponte").requires_grad_()
    y = torch.nn.functional.rrelu(x, 0.1, 0.4, training=True)
    slopes = torch.autograd.grad(y.sum(), x)[0].cpu()
    x = x.detach().cpu()
    torch.testing.assert_close(y.cpu(), x * slopes)
    assert (slopes[x > 0] == 1).all()
    assert_follows(slopes[x < 0], distributions.Uniform(0.1, 0.4))
    check(torch.nn.functional.rrelu, torch.randn(3, 4).t().requires_grad_())


@host_only
@pytest.mark.parametrize(
    "expression",
    [
        "Bernoulli(p)", "Beta(a, a + 1)", "Binomial(30, p)", "Categorical(p)", "Chi2(a)",
        "ContinuousBernoulli(p)", "Dirichlet(a)", "Exponential(a)", "FisherSnedecor(a, a + 9)",
        "Gamma(a, p)", "Geometric(p)", "Gumbel(a, p)", "HalfNormal(a)", "InverseGamma(a + 4, p)",
        "Kumaraswamy(a, a)", "Laplace(a, p)", "LogNormal(a, p)", "Multinomial(5, p)",
        "NegativeBinomial(a, p)", "OneHotCategorical(p)", "Pareto(p, a + 4)", "Poisson(a)",
        "StudentT(a + 4, a, p)", "Weibull(a, a)",
    ],
)  # fmt: skip
def test_torch_distributions(expression):
    """The mean of the draws is the law's, and so is its gradient where draws have one."""
    a = torch.tensor([0.7, 2.0, 5.0], device="ponte", requires_grad=True)
    p = torch.tensor([0.2, 0.35, 0.45], device="ponte")
    law, count = eval(expression, {**vars(distributions), "a": a, "p": p}), 20_000
    x = law.rsample((count,)) if law.has_rsample else law.sample((count,))
    assert law.log_prob(x[:9]).isfinite().all()
    mean = p @ torch.arange(3.0, device="ponte") if expression == "Categorical(p)" else law.mean
    assert ((x.float().mean(0) - mean).abs() < 4 * x.float().std(0) / math.sqrt(count)).all()
    if x.requires_grad:
        got, wanted = (torch.autograd.grad(y[1], a, retain_graph=True) for y in (x.mean(0), mean))
        torch.testing.assert_close(got[0].cpu(), wanted[0].cpu(), rtol=0.05, atol=0.005)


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
    "x.multinomial(4)", "x.multinomial(0)", "x.long().multinomial(1)", "torch.poisson(x.long())",
    "torch._standard_gamma(x.half())", "torch.binomial(x, x.double())",
    "torch.randperm(300, dtype=torch.uint8, device=x.device)",
)  # fmt: skip
def test_errors(function, arity):
    check_raises(function, torch.ones(3))


def test_parameters_in_tensors_are_checked():
    with pytest.raises(RuntimeError, match="bernoulli: Expected p_in"):
        full(1.5).bernoulli().cpu()
    with pytest.raises(RuntimeError, match="normal expects all elements of std"):
        torch.normal(0, full(-1)).cpu()
