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
