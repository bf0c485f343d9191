"""The fused cells have no CPU kernel, so they are compared through the modules that call them."""

import copy

import pytest
import torch
from support import assert_same, check, host_only
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.utils._pytree import tree_leaves


def compare(module, x, chosen=slice(None), **tolerances):
    """Compare the results, and the gradients of those that are chosen."""
    outcomes = []
    for device in ("ponte", "cpu"):
        moved, given = copy.deepcopy(module).to(device), x.detach().to(device).requires_grad_()
        results = tree_leaves(moved(given))
        seeded = torch.Generator().manual_seed(1)
        seeds = [torch.randn(y.shape, generator=seeded).to(y) for y in results[chosen]]
        grads = torch.autograd.grad(results[chosen], [given, *moved.parameters()], seeds)
        outcomes.append((results, grads))
    assert_same(*outcomes, strides=False, **tolerances)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
@pytest.mark.parametrize("options", [{}, {"bias": False}, {"num_layers": 2, "bidirectional": True}])
def test_sequences(kind, options):
    compare(kind(3, 5, **options).double(), torch.randn(4, 2, 3).double())


class Packed(nn.Sequential):
    def forward(self, x):
        packed, state = self[0](pack_padded_sequence(x, [2, 3, 1], enforce_sorted=False))
        return pad_packed_sequence(packed)[0], state


@host_only
@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize(
    ("kind", "options"), [(nn.LSTM, {"proj_size": 2}), (nn.GRU, {}), (nn.RNN, {})]
)
def test_packed_sequences(kind, options):
    compare(Packed(kind(3, 5, bidirectional=True, **options)), torch.randn(3, 3, 3))


@host_only
def test_dropout_falls_between_the_layers():
    compare(nn.LSTM(3, 5, num_layers=2, dropout=1.0), torch.randn(2, 2, 3))


@pytest.mark.parametrize("chosen", [slice(0, 1), slice(1, 2)])
def test_one_of_the_lstm_states_has_no_gradient(chosen):
    compare(nn.LSTMCell(3, 5), torch.randn(2, 3), chosen)


@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell])
def test_bfloat16(kind):
    compare(kind(3, 5).bfloat16(), torch.randn(2, 3).bfloat16(), rtol=0.03, atol=0.03)


def test_gates_must_match_the_state():
    gates, state = torch.ones(2, 12, device="ponte"), torch.ones(2, 4, device="ponte")
    with pytest.raises(RuntimeError):
        torch.ops.aten._thnn_fused_lstm_cell(gates, gates, state)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("kind", [nn.GRUCell, nn.LSTMCell, nn.GRU, nn.LSTM])
@pytest.mark.parametrize("bias", [False, True])
def test_forward_mode(kind, bias):
    layer = kind(3, 2, bias=bias).double()  # in float32, the CPU's LSTM has no such derivative

    def derivatives(x):
        run = copy.deepcopy(layer).to(x.device).requires_grad_(False)
        total = torch.func.hessian(lambda x: tree_leaves(run(x))[0].square().sum())
        return torch.func.jvp(run, (x,), (x.cos(),)), total(x)

    check(derivatives, torch.randn(2, 3, dtype=torch.float64), strides=False)


class WithStates(nn.Sequential):
    def forward(self, x):
        layer = self[0]
        shape = (
            layer.num_layers * (1 + layer.bidirectional),
            x.size(0 if layer.batch_first else 1),
            layer.hidden_size,
        )
        output, states = layer(x, (x.mean().expand(shape), x.std().expand(shape)))
        return output.relu_(), states


@host_only
@pytest.mark.parametrize("shape", [(1, 1, 3), (9, 13, 3)])
@pytest.mark.parametrize("units", [5, 83])
@pytest.mark.parametrize(
    "options", [{"bias": False}, {"num_layers": 2, "bidirectional": True, "batch_first": True}]
)
def test_a_whole_lstm_layer(shape, units, options):
    with torch.backends.mkldnn.flags(
        enabled=False, allow_tf32=None
    ):  # whose output may not be written to
        compare(WithStates(nn.LSTM(3, units, **options)), torch.randn(shape), rtol=1e-4, atol=1e-4)


@host_only
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_longer_sequence_takes_no_more_operators(mode):
    layer, counts = nn.LSTM(3, 5).to("ponte"), []
    for length in (2, 50):
        torch.ponte.reset_stats()
        with mode():
            y = layer(torch.ones(length, 1, 3, device="ponte"))[0]
        if y.requires_grad:
            torch.autograd.grad(y.sum(), list(layer.parameters()))
        counts.append(torch.ponte.stats()["ops"])
    assert counts[0] == counts[1]


@host_only
def test_second_derivatives_and_transforms_of_an_lstm():
    layer = nn.LSTM(3, 4, bidirectional=True)

    def derivatives(x):
        run, x = copy.deepcopy(layer).to(x.device), x.detach().requires_grad_()
        (slope,) = torch.autograd.grad(run(x)[0].square().sum(), x, create_graph=True)
        second = torch.autograd.grad(slope.square().sum(), [x, *run.parameters()])
        return second, torch.func.grad(lambda x: run(x)[1][1].sum())(x).detach()

    check(derivatives, torch.randn(4, 2, 3), strides=False, rtol=1e-4, atol=1e-5)


@host_only
def test_an_lstm_in_bfloat16():
    compare(nn.LSTM(3, 5).bfloat16(), torch.randn(4, 2, 3).bfloat16(), rtol=0.05, atol=0.05)
