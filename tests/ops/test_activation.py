"""Activation functions and their gradients."""

import pytest
import torch
from operands import check_operator, each, sample
from support import check, check_raises
from torch.nn import functional

ACTIVATIONS = [
    "x.relu()", "F.relu6(x)", "F.threshold(x, 1, 3)", "F.leaky_relu(x, 0.2)", "F.hardtanh(x)",
    "F.hardsigmoid(x)", "F.hardswish(x)", "F.hardshrink(x)", "F.softshrink(x)", "x.sigmoid()",
    "F.elu(x, 0.7)", "F.selu(x)", "F.celu(x, 2)", "F.softplus(x)", "F.softplus(x, 2, 3)",
    "F.mish(x)", "F.logsigmoid(x)", "F.silu(x)", "F.gelu(x, approximate='tanh')",
]  # fmt: skip


@each(*ACTIVATIONS)
def test_agrees_with_the_cpu(function, arity):
    check_operator(function, arity)


def test_exact_gelu():
    # What the CPU makes of infinity depends on whether oneDNN takes the call.
    check_operator(functional.gelu, 1, at_edges=False)


@each(*ACTIVATIONS, "F.gelu(x)", "x.tanh()")
def test_gradients_at_the_corners(function, arity):
    corners = torch.tensor([-60, -6, -3, -1, -0.5, 0, 0.5, 1, 1.5, 3, 6, 60])
    check(function, corners.requires_grad_())
    check(function, corners.detach().bfloat16().requires_grad_())


@each(
    "x.relu_()", "F.leaky_relu_(x, 0.2)", "F.elu_(x, 0.7)", "F.selu_(x)", "F.hardtanh_(x)",
    "F.threshold_(x, 1, 0)", "F.silu(x, inplace=True)", "x.sigmoid_()",
)  # fmt: skip
def test_gradients_in_place(function, arity):
    check(lambda x: function(x * 2), torch.randn(5, 7, requires_grad=True))


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_glu(dim):
    check(functional.glu, torch.randn(4, 6, 2, requires_grad=True), dim)
    check(functional.glu, sample(torch.bfloat16, 4, 6, 2).permute(2, 0, 1), dim)
    check(functional.glu, torch.randn(0, 2, requires_grad=True), dim)


def test_glu_tangents():
    def function(x, dx, grad, d_grad):
        y, grad_x = functional.glu(x, 1), torch.ops.aten.glu_backward(grad, x, 1)
        forward = torch.ops.aten.glu_jvp(y, x, dx, 1)
        return forward, torch.ops.aten.glu_backward_jvp(grad_x, grad, x, d_grad, dx, 1)

    check(function, *torch.randn(2, 3, 4, 5), *torch.randn(2, 3, 2, 5))


@pytest.mark.parametrize("slopes", [1, 3])
def test_prelu(slopes):
    x = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last).requires_grad_()
    check(functional.prelu, x, torch.randn(slopes, requires_grad=True))


@each(
    "F.gelu(x, approximate='cubic')", "F.softshrink(x, -1)", "F.glu(x)", "F.glu(x[:2], 1)",
    "F.glu(x[:2].long())", "F.prelu(x, x[:1].double())", "F.hardtanh(x.byte(), -3, -1)",
    "torch.ops.aten.leaky_relu_backward(x, x, -1, True)",
    "torch.ops.aten.elu_backward(x, -1, 1, 1, True, x)",
)  # fmt: skip
def test_errors(function, arity):
    check_raises(function, torch.ones(3))
