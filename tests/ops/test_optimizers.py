"""PyTorch's optimizers take the CPU's steps, plain, with _foreach_ operators and fused."""

import pytest
import torch
from support import assert_same, check, check_raises, host_only
from torch import optim

OPTIMIZERS = [
    (optim.SGD, {}),
    (optim.SGD, {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
    (optim.SGD, {"momentum": 0.9, "dampening": 0.1, "maximize": True}),
    (optim.Adam, {}),
    (optim.Adam, {"amsgrad": True, "weight_decay": 0.1}),
    (optim.AdamW, {}),
    (optim.Adamax, {}),
    (optim.NAdam, {}),
    (optim.RAdam, {}),
    (optim.RMSprop, {}),
    (optim.RMSprop, {"centered": True, "momentum": 0.5}),
    (optim.Adagrad, {"lr_decay": 0.1}),
    (optim.Adadelta, {}),
    (optim.Adafactor, {}),
    (optim.ASGD, {"t0": 2}),
    (optim.Rprop, {}),
]


@pytest.mark.parametrize("foreach", [False, True])
@pytest.mark.parametrize(("kind", "options"), OPTIMIZERS)
def test_steps(kind, options, foreach):
    def train(parameters, gradients):
        optimizer = kind(parameters, lr=0.05, foreach=foreach, **options)
        for step in gradients:
            for parameter, gradient in zip(parameters, step, strict=True):
                parameter.grad = gradient
            optimizer.step()

    parameters = [torch.randn(5, 3).t(), torch.randn(7, dtype=torch.float64), torch.randn(())]
    check(train, parameters, [[torch.randn_like(x) for x in parameters] for _ in range(8)])


@pytest.mark.parametrize("fused", [False, True])
def test_a_changing_learning_rate_compiles_nothing(fused):
    parameter = torch.ones(4, device="ponte")
    parameter.grad = torch.ones(4, device="ponte")
    optimizer = optim.AdamW([parameter], fused=fused)
    for step in range(8):
        if step == 3:
            torch.ponte.reset_stats()
        optimizer.param_groups[0]["lr"] = 0.1 / (step + 1)
        optimizer.step()
        torch.ponte.synchronize()
    assert torch.ponte.stats()["compilations"] == 0


FUSED = [
    (optim.SGD, {}),
    (optim.SGD, {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
    (optim.SGD, {"momentum": 0.9, "dampening": 0.1, "maximize": True}),
    (optim.Adam, {"amsgrad": True, "weight_decay": 0.1, "betas": (0.0, 0.9999)}),
    (optim.AdamW, {"maximize": True}),
    (optim.Adagrad, {"lr_decay": 0.1, "weight_decay": 0.1}),
]


@pytest.mark.parametrize(("kind", "options"), FUSED)
def test_fused_steps_unscale_and_skip(kind, options):
    def train(parameters, gradients, lr, scale, overflows):
        optimizer = kind(parameters, lr=lr, fused=True, **options)
        for step, overflow in zip(gradients, overflows, strict=True):
            for parameter, gradient in zip(parameters, step, strict=True):
                parameter.grad = gradient
            optimizer.grad_scale, optimizer.found_inf = scale, overflow
            optimizer.step()
        return [list(state.values()) for state in optimizer.state.values()]

    parameters = [torch.randn(5, 3).t(), torch.randn(7, dtype=torch.float64)]
    gradients = [[torch.randn_like(x) for x in parameters] for _ in range(3)]
    gradients[1][0][0, 0] = torch.inf
    overflows = [torch.tensor(flag) for flag in (0.0, 1.0, 0.0)]
    check(train, parameters, gradients, torch.tensor(0.0625), torch.tensor(4.0), overflows)


def test_a_fused_step_rounds_bfloat16_once():
    wide = torch.randn(100).bfloat16().float()
    wide.grad = torch.randn(100).bfloat16().float()
    narrow = wide.to("ponte", torch.bfloat16)
    narrow.grad = wide.grad.to(narrow)
    for parameter in (wide, narrow):
        optim.SGD([parameter], lr=0.25, weight_decay=0.5, fused=True).step()
    assert_same(narrow, wide.bfloat16(), rtol=0, atol=0)


def test_momentum_starts_at_rest_after_a_skipped_first_step():
    parameter = torch.ones(3, device="ponte")
    parameter.grad = torch.full((3,), torch.inf, device="ponte")
    optimizer = optim.SGD([parameter], momentum=0.9, fused=True)
    optimizer.found_inf = torch.ones((), device="ponte")
    optimizer.step()
    assert parameter.tolist() == [1, 1, 1]
    assert optimizer.state[parameter]["momentum_buffer"].tolist() == [0, 0, 0]


@host_only
@pytest.mark.parametrize("foreach", [False, True])
@pytest.mark.parametrize("order", [1.0, 2.0, 3.0, torch.inf])
def test_clipping_reads_nothing(foreach, order):
    def clip(gradients):
        parameters = [torch.zeros_like(gradient) for gradient in gradients]
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient
        norm = torch.nn.utils.clip_grad_norm_(parameters, 1.5, order, foreach=foreach)
        torch.nn.utils.clip_grad_value_(parameters, 0.2, foreach=foreach)
        assert torch.ponte.stats()["host_reads"] == 0
        return norm

    check(clip, [torch.randn(5, 3).t(), torch.randn(7), torch.randn(())])


def test_a_gradient_without_a_parameter():
    options = {
        "weight_decay": 0,
        "momentum": 0,
        "lr": 1,
        "dampening": 0,
        "nesterov": False,
        "maximize": False,
    }
    check_raises(torch._fused_sgd_, [], [torch.ones(3)], [], is_first_step=False, **options)
