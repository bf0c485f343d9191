"""PyTorch's optimizers take the CPU's steps, with and without _foreach_ operators."""

import pytest
import torch
from support import check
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


def test_a_changing_learning_rate_compiles_nothing():
    parameter = torch.ones(4, device="ponte")
    parameter.grad = torch.ones(4, device="ponte")
    optimizer = optim.AdamW([parameter])
    for step in range(8):
        if step == 3:
            torch.ponte.reset_stats()
        optimizer.param_groups[0]["lr"] = 0.1 / (step + 1)
        optimizer.step()
        torch.ponte.synchronize()
    assert torch.ponte.stats()["compilations"] == 0
