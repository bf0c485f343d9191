"""Softmax and its logarithm."""

import math

import pytest
import torch
from support import FLOATS, check, check_raises

aten = torch.ops.aten
each_function = pytest.mark.parametrize(
    "function", [torch.softmax, torch.log_softmax, aten._safe_softmax]
)


@each_function
@pytest.mark.parametrize("dim", [0, 1, -1])
def test_layouts(function, dim):
    x = torch.randn(3, 4, 10)
    for view in (x, x.permute(2, 0, 1), x[..., ::3], x[:, :1].expand(3, 5, 10), x[:, :0]):
        check(function, view.detach().requires_grad_(), dim)


@each_function
@pytest.mark.parametrize("dtype", FLOATS)
def test_dtypes(function, dtype):
    x = torch.randn(4, 33, dtype=torch.float64)
    check(function, x.to(dtype), 1)
    check(function, x, 1, dtype=dtype)
    check(function, x[0, 0].to(dtype), 0)


@pytest.mark.parametrize("backward", [aten._softmax_backward_data, aten._log_softmax_backward_data])
def test_half_gradients_are_rounded_once(backward):
    grad, output = torch.randn(2, 4, 33).bfloat16()
    wanted = backward(grad.float(), output.float(), 1, torch.float32).bfloat16()
    got = backward(grad.to("ponte"), output.to("ponte"), 1, torch.bfloat16)
    torch.testing.assert_close(got.cpu(), wanted)


@each_function
def test_extreme_logits(function):
    inf = math.inf
    rows = [[1e30, 1e30, 0], [-inf, 0, 1], [-inf, -inf, -inf], [inf, 0, 1], [math.nan, 0, 1]]
    check(function, torch.tensor(rows), 1)


@each_function
def test_errors(function):
    check_raises(function, torch.ones(2, 3), 2)
    check_raises(function, torch.ones(2, 3, dtype=torch.int64), 1)
