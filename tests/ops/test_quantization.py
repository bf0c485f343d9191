"""Fake quantization."""

import pytest
import torch
from operands import edges
from support import FLOATS, TARGET, check, check_raises

EXACT = {"rtol": 0, "atol": 0}


@pytest.mark.parametrize("dtype", FLOATS if TARGET == "host" else [torch.float32])
def test_levels_and_gradients_are_exact(dtype):
    def program(x, scales, zeros):
        return (
            torch.fake_quantize_per_tensor_affine(x, 0.1, 3, -8, 15),
            torch.fake_quantize_per_tensor_affine(x, scales[:1], zeros[:1], -8, 15),
            torch.fake_quantize_per_channel_affine(x, scales, zeros, 1, -8, 15),
        )

    x = torch.randn(50, 4, 3).to(dtype).permute(1, 2, 0).requires_grad_()
    check(program, x, torch.tensor([0.5, 0.07, 0.3]), torch.tensor([0, -2, 9]).int(), **EXACT)


def test_ties_infinities_and_nan():
    check(torch.fake_quantize_per_tensor_affine, *edges(torch.float32, 1), 1.0, 1, -4, 7, **EXACT)


def test_a_disabled_quantizer_changes_nothing():
    quantize = torch._fake_quantize_per_tensor_affine_cachemask_tensor_qparams
    check(quantize, torch.randn(9), torch.ones(1), torch.zeros(1).int(), torch.tensor(0), 0, 1)


def test_a_zero_point_must_be_a_level():
    check_raises(torch.fake_quantize_per_tensor_affine, torch.ones(3), 0.1, 16, 0, 15)
    x = torch.ones(3, device="ponte")
    with pytest.raises(RuntimeError, match="`zero_point` 16 must be between"):
        torch.fake_quantize_per_channel_affine(x, x, 16 * x.int(), 0, 0, 15).cpu()


@pytest.mark.parametrize("symmetric", [False, True] if TARGET == "host" else [False])
@pytest.mark.parametrize("per_row", [False, True] if TARGET == "host" else [True])
def test_an_observer_follows_the_data(per_row, symmetric):
    def program(x, switches, low, high, scale, zero):
        state = (low, high, scale, zero, 0.1, -128, 127, 0, per_row, symmetric)
        return [
            torch.fused_moving_avg_obs_fake_quant(x * (step + 1), observes, quantizes, *state)
            for step, (observes, quantizes) in enumerate(switches)
        ]

    x = torch.randn(7, 2, 3)
    x[0], x[1], x[2], x[3] = x[0].abs(), -x[1].abs(), 0, x[3] * 1e-5
    x[4, 0, :2] = torch.tensor([-9, 9])
    start = torch.full((7 if per_row else 1,), torch.inf)
    switches = torch.tensor([[0, 0], [1, 1], [1, 0], [0, 1], [1, 1]])
    state = (start, -start, torch.ones_like(start), torch.zeros_like(start).int())
    check(program, x.requires_grad_(), switches, *state)
