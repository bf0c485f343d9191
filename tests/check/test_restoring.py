"""torch_ponte.check leaves the model, the optimizer and the scheduler as they were."""

import copy
import gc
import random

import pytest
import torch
import torch_ponte
from torch import nn
from torch.optim import lr_scheduler
from torch.testing._internal.two_tensor import TwoTensor


class Warmup:
    """A scheduler with no base class and no state_dict."""

    def __init__(self, optimizer):
        self.optimizer, self.count = optimizer, 0

    def step(self):
        self.count += 1
        self.optimizer.param_groups[0]["lr"] = 0.01 * self.count


class Training:
    def __init__(self, device):
        torch.manual_seed(0)
        self.model = nn.Sequential(nn.Linear(1024, 512), nn.BatchNorm1d(512)).to(device)
        self.optimizer = optimizer = torch.optim.Adam(self.model.parameters())
        parts = [lr_scheduler.LinearLR(optimizer), lr_scheduler.StepLR(optimizer, 1)]
        self.schedulers = [lr_scheduler.ChainedScheduler(parts), Warmup(optimizer)]

    def run(self, steps):
        weight = self.model[0].weight
        for _ in range(steps):
            self.optimizer.zero_grad()
            self.model(torch.randn(4, 1024).to(weight)).square().mean().backward()
            self.optimizer.step()
            for scheduler in self.schedulers:
                scheduler.step()

    def state(self):
        tensors = self.model.state_dict(), [x.grad for x in self.model.parameters()]
        return tensors, self.optimizer.state_dict()["state"]

    def numbers(self):
        schedule = self.schedulers[0].state_dict(), self.schedulers[1].count
        return schedule, self.optimizer.state_dict()["param_groups"], self.model.training


@pytest.mark.parametrize("shapes_only", [False, True])
@pytest.mark.parametrize("device", ["cpu", "ponte"])
def test_training_goes_on_as_if_there_had_been_no_check(device, shapes_only):
    def program():
        checked.model.to("cpu").to("ponte", torch.bfloat16).eval()
        checked.optimizer.load_state_dict(checked.optimizer.state_dict())
        checked.model[1].requires_grad_(False)
        checked.run(9)

    plain = Training(device)
    plain.run(3)
    checked = Training(device)
    checked.run(1)
    parameters = list(checked.model.parameters())
    report = torch_ponte.check(program, steps=2, shapes_only=shapes_only)
    assert [x["ending"] for x in report.data["chips"]] == ["steps"] * 2
    assert list(map(id, checked.model.parameters())) == list(map(id, parameters))
    checked.run(2)
    torch.testing.assert_close(checked.state(), plain.state(), rtol=0, atol=0)
    assert checked.numbers() == plain.numbers()


@pytest.mark.parametrize("device", ["cpu", "ponte"])
def test_gradients_and_weights_written_in_place_come_back_even_after_a_crash(device):
    model = nn.Linear(4, 4).to(device)
    model(torch.ones(4, device=device)).sum().backward()
    before, batch = copy.deepcopy(model.state_dict()), torch.ones(4, device=device)

    def program(batch):
        model(batch.mul_(2)).sum().backward()
        model.weight.data.zero_()
        raise ValueError

    gc.freeze()
    try:
        torch_ponte.check(program, batch)
    finally:
        gc.unfreeze()
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert model.bias.grad.tolist() == batch.tolist() == [1] * 4


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_wrapped_and_scripted_weights_come_back():
    wrapped, ones = nn.Linear(2, 2, bias=False), torch.ones(1024, 1024)
    wrapped.weight = nn.Parameter(TwoTensor(ones.clone(), ones.clone()))
    scripted = getattr(torch.jit, "script", lambda module: module)(nn.BatchNorm1d(2))

    def program():
        wrapped.to("ponte"), scripted.to("ponte").weight.data.zero_()

    (chip,) = torch_ponte.check(program, chips="tpu", shapes_only=True).data["chips"]
    assert chip["ending"] == "finished"
    assert (wrapped.weight.device.type, wrapped.weight.requires_grad) == ("cpu", True)
    assert torch.equal(wrapped.weight.a, ones)
    assert torch.equal(scripted.weight, ones[0, :2])


def test_a_models_structure_comes_back():
    model = nn.Sequential(nn.LazyLinear(4), nn.Linear(4, 4))
    optimizer = torch.optim.SGD(model[1].parameters())
    state, names = random.getstate(), list(model.state_dict())

    def program():
        nn.utils.parametrizations.weight_norm(model[1])
        model.append(nn.Linear(4, 2)).to("ponte").register_forward_hook(lambda *_: random.random())
        optimizer.add_param_group({"params": model[2].parameters()})
        model(torch.ones(3, device="ponte"))

    assert torch_ponte.check(program).passed
    assert (list(model.state_dict()), len(optimizer.param_groups)) == (names, 1)
    assert random.getstate() == state
    assert model(torch.ones(7)).shape == (4,)
