"""The fused cells have no CPU kernel, so they are compared through the modules that call them."""

import copy

import pytest
import torch
from support import assert_same
from torch import nn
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
