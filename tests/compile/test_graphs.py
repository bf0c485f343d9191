"""What a compiled function may contain."""

import copy

import pytest
import torch
import torch.nn.functional as F
from compiling import CALLS, check_compiled, compiled, graphs, on_device
from support import assert_same, check, not_on_neuron
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.utils.checkpoint import checkpoint


def leaf(*shape):
    return torch.randn(shape, requires_grad=True)


def test_training():
    def network(image, kernel, weight, labels):
        features = F.max_pool2d(F.conv2d(image, kernel).relu(), 2).flatten(2)
        mixed = F.scaled_dot_product_attention(*[features[:, None]] * 3, is_causal=True)
        return F.cross_entropy(F.layer_norm(mixed.flatten(1), [12]) @ weight, labels)

    check_compiled(network, leaf(2, 2, 6, 6), leaf(3, 2, 3, 3), leaf(12, 5), torch.tensor([4, 0]))


def test_training_at_changing_sizes():
    def program(x, weight):
        return (x @ weight).softmax(0)[1:].flatten().square().mean() * x.shape[0]

    optimized = compiled(program, dynamic=True)
    for rows in [5, 6, 7] * CALLS:
        check(on_device(optimized, program), leaf(rows, 4), leaf(4, 3))
    assert graphs() == 1


def test_a_graph_break():
    def program(x):
        y = x.sin() * 2
        return y + 1 if y.sum() > 0 else y - 1

    check_compiled(program, leaf(5), options={"fullgraph": False})
    assert graphs() == 2


@pytest.mark.parametrize("weight", [torch.randn(4), leaf(4)], ids=["inference", "training"])
def test_mutation_aliases_and_views(weight):
    def program(x, alias, other, weight):
        x[1:].mul_(2)
        other.add_(alias.sum())
        y = alias * weight
        return x.t()[1:], y, y[0], other

    def on_views(function):
        return lambda base, other, weight: function(base[1:], base[:2], other[1:], weight)

    optimized = compiled(program)
    for _ in range(CALLS):
        check(on_views(on_device(optimized, program)), torch.randn(5, 4), torch.zeros(3), weight)


def test_a_change_of_metadata():
    check_compiled(lambda x: x.clone().t_().add_(1).unsqueeze_(0) * 2, torch.randn(2, 3))


def test_autocast():
    def program(x, weight):
        with torch.autocast("ponte", torch.bfloat16):
            return (x @ weight).softmax(-1), F.linear(x, weight)

    optimized, x = compiled(program), torch.randn(4, 4).to("ponte")
    weight = x.cos().requires_grad_()
    outcomes = []
    for run in (program, *[optimized] * CALLS):
        results = run(x, weight)
        outcomes.append((results, torch.autograd.grad(results[1].square().sum(), weight)))
    assert [y.dtype for y in outcomes[0][0]] == [torch.float32, torch.bfloat16]
    for outcome in outcomes[1:]:
        torch.testing.assert_close(outcome, outcomes[0])


def noisy(x):
    torch.rand_like(x)  # unused, but it moves the generator
    return (
        F.dropout(x, 0.5) * torch.randn(x.shape, device=x.device) + torch.empty_like(x).uniform_()
    )


@pytest.mark.parametrize(
    "program",
    [
        lambda x: noisy(x.detach()) + x,
        lambda x: noisy(x.detach()),
        lambda x: checkpoint(lambda x: F.dropout(x.sin(), 0.5).square(), x, use_reentrant=False),
    ],
    ids=["training", "inference", "checkpoint"],
)
def test_random_operators_draw_what_eager_draws(program):
    x = torch.arange(1.0, 33.0, device="ponte", requires_grad=True)
    outcomes = []
    for run in (program, compiled(program)):
        torch.manual_seed(3)
        results = [run(x) for _ in range(CALLS + 1)]
        gradients = [torch.autograd.grad(y.sum(), x) for y in results if y.requires_grad]
        outcomes.append((results, gradients, torch.ponte.get_rng_state()))
    torch.testing.assert_close(*outcomes)


@pytest.mark.parametrize("options", [{}, {"foreach": True}, {"fused": True}], ids=str)
def test_an_optimizer_step(options):
    start, outcomes = torch.nn.Linear(3, 2), []
    for device in ("ponte", "cpu"):
        model = copy.deepcopy(start).to(device)
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.1, **options)
        step = compiled(optimizer.step, fullgraph=False) if device == "ponte" else optimizer.step
        for _ in range(CALLS + 1):
            optimizer.zero_grad()
            model(torch.ones(3, device=device)).square().sum().backward()
            step()
        outcomes.append(list(model.parameters()))
    assert_same(*outcomes)
    assert graphs() > 0 or options.get("fused")  # which Dynamo leaves to eager mode


@pytest.mark.parametrize("sign", [1, -1])
def test_cond(sign):
    def program(x):
        return torch.cond(x.sum() > 0, lambda x: x.sin() * 2, lambda x: x.exp() - 1, (x,)) + x

    check_compiled(program, (torch.rand(4) * sign).requires_grad_())


def test_while_loop():
    def program(count, x):
        return torch.while_loop(lambda i, x: i < 5, lambda i, x: (i + 1, x.cos() * 2), (count, x))

    check_compiled(program, torch.tensor(0), torch.randn(3))


@pytest.mark.filterwarnings("ignore:flex_attention called without")
@pytest.mark.parametrize("way", [lambda x: x, torch.compile], ids=["eager", "compiled"])
def test_flex_attention(way):
    def biased(score, batch, head, row, column):
        return score + (column - row) * 0.1

    mask = create_block_mask(lambda b, h, row, column: row >= column, 1, 1, 8, 8, device="ponte")
    attend = way(lambda q, k, v: flex_attention(q, k, v, biased, mask))
    offsets = torch.arange(8) - torch.arange(8)[:, None]
    bias = (offsets * 0.1).masked_fill(offsets > 0, -torch.inf)
    operands = [leaf(1, 2, 8, 16) for _ in range(3)]
    expected = F.scaled_dot_product_attention(*operands, bias)
    gradients = torch.autograd.grad(expected.square().sum(), operands)
    for _ in range(CALLS):
        placed = [x.detach().to("ponte").requires_grad_() for x in operands]
        result = attend(*placed)
        assert_same(result, expected, strides=False)
        assert_same(torch.autograd.grad(result.square().sum(), placed), gradients, strides=False)


@pytest.mark.falls_back
@not_on_neuron("float64")
def test_an_operator_without_a_lowering_runs_on_the_cpu_each_time():
    check_compiled(
        lambda x: torch.linalg.ldl_factor_ex(x @ x.T).LD.sin() + 1, torch.randn(4, 4).double()
    )
    assert torch.ponte.stats()["fallbacks"] == {"aten::linalg_ldl_factor_ex": CALLS}


def test_a_custom_operator_runs_each_time():
    calls = []

    @torch.library.custom_op("ponte_tests::counted", mutates_args=())
    def counted(x: torch.Tensor) -> torch.Tensor:
        calls.append(x.device.type)
        return x * len(x)

    counted.register_fake(torch.empty_like)
    check_compiled(lambda x: counted(x + 1).sin(), torch.randn(3))
    assert calls.count("ponte") == CALLS


def test_shapes_that_depend_on_data():
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        program = compiled(lambda x: x[x > 0].square().sum() + x.nonzero().sum())
        for values, expected in [([1, -2, 3], 13), ([0, 0, 2], 6), ([1, 1, 1], 6), ([0, 5, 0], 26)]:
            assert program(torch.tensor(values, device="ponte")).item() == expected


@pytest.mark.devices(2)
def test_cpu_tensors_and_other_devices_in_a_graph():
    def program(x, scale, rows):
        doubled = scale * 2
        y = (x * doubled)[rows] + torch.tensor([1.0, 2.0], device=x.device)
        return (y.cpu() + rows[:, None]).to("ponte:1").cos(), doubled

    optimized = compiled(program)
    for i in [1, 1, 1, 2, 1]:
        args = torch.randn(3, 2).to("ponte"), torch.tensor(float(i)), torch.tensor([i, 0])
        torch.testing.assert_close(optimized(*args), program(*args))


def test_a_cpu_tensor_is_read_after_it_is_written():
    def program(x, count):
        y = x + count.to(x.device)
        count.add_(1)
        return y * count.to(x.device)

    optimized, count = compiled(program), torch.zeros(1)
    results = [optimized(torch.ones(1).to("ponte"), count).item() for _ in range(CALLS + 1)]
    assert results == [1, 4, 9, 16]


@pytest.mark.parametrize("switches", [False, True])
def test_streams(switches):
    side = torch.ponte.Stream()

    def program(x):
        current = torch.accelerator.current_stream()
        if switches:
            with side:
                x = x * 1
            current.wait_stream(side)
        return x + 1, current

    optimized = compiled(program)
    for _ in range(CALLS):
        y, stream = optimized(torch.ones(1).to("ponte"))
        assert (y.item(), stream) == (2, torch.ponte.default_stream())


def test_a_graph_that_is_all_on_the_cpu():
    x = leaf(3)
    (gradient,) = torch.autograd.grad(compiled(lambda x: x.sin().sum())(x), x)
    torch.testing.assert_close(gradient, x.cos())
    assert torch.ponte.stats()["ops"] == 0
