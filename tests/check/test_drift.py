"""Drift and the advice on it, against runs that the tests make themselves."""

import copy

import pytest
import torch
import torch.nn.functional as F
import torch_ponte
from torch import nn


def checked(function, *args, chip="tpu", **options):
    return torch_ponte.check(function, *args, chips=chip, **options).data["chips"][0]


def by_name(entries):
    return {x["name"]: x for x in entries}


def error(x, exact):
    return float((x.detach().cpu().double() - exact.detach()).norm() / exact.detach().norm())


def gradients(model):
    return torch.cat([x.grad.flatten().cpu() for x in model.parameters()])


def test_errors_are_those_against_float64_on_the_cpu():
    model = nn.Sequential(nn.Linear(32, 64), nn.Tanh(), nn.Linear(64, 8))
    exact, x = copy.deepcopy(model).double(), torch.randn(16, 32)
    model.to("ponte")

    def step(model, x):
        y = model(x)
        loss = y.square().mean()
        loss.backward()
        return y, loss

    drift = checked(step, model, x.to("ponte"))["drift"]
    wanted, hidden = step(exact, x.double()), exact[:2](x.double())
    with torch.ponte.emulate("tpu"):
        got = step(model, x.to("ponte"))
        alone = model[2](hidden.float().to("ponte"))
    results, last = by_name(drift["results"]), by_name(drift["modules"])["2"]
    measured = {
        results["output"]["error"]: error(got[0], wanted[0]),
        results["loss"]["error"]: error(got[1], wanted[1]),
        results["gradients"]["error"]: error(gradients(model), gradients(exact)),
        last["own"]: error(alone, wanted[0]),
        last["inherited"]: float(
            (got[0] - alone).detach().cpu().norm() / wanted[0].detach().norm()
        ),
        last["gradient"]: error(gradients(model[2]), gradients(exact[2])),
    }
    assert list(measured) == pytest.approx(list(measured.values()), rel=1e-3)
    assert len(measured) == 6
    in_bfloat16 = error(copy.deepcopy(exact).bfloat16()(x.bfloat16()), wanted[0])
    assert results["output"]["bfloat16"] == pytest.approx(in_bfloat16, rel=0.05)
    activation = by_name(drift["modules"])["1"]
    assert activation["own"] < 1e-6 < 1e-3 < activation["inherited"]


class Mixed(nn.Module):
    """Random draws, writes through views, a shape that depends on data, and reinterpreted bits."""

    def __init__(self):
        super().__init__()
        self.first, self.norm, self.last = nn.Linear(16, 16), nn.BatchNorm1d(16), nn.Linear(8, 4)
        self.generator = torch.Generator("ponte")

    def forward(self, x):
        x = F.dropout(self.norm(self.first(x))).relu_()
        x = x + torch.randn(x.shape, device="ponte", generator=self.generator)
        x[:, :4] *= torch.tensor([1.0, 2, 3, 4]).to("ponte")
        scale = torch.ones(1, device="ponte").view(torch.int32).add(1 << 23).view(torch.float32)
        x = torch.view_as_complex(x.view(-1, 8, 2)).conj().mul(1j).real * scale
        return self.last(x[x[:, 0] > 0])


@pytest.mark.parametrize("is_checkpointed", [False, True])
def test_a_rerun_repeats_the_very_step(is_checkpointed):
    model = Mixed().to("ponte")
    if is_checkpointed:
        forward = model.first.forward
        model.first.forward = lambda x: torch.utils.checkpoint.checkpoint(
            forward, x, use_reentrant=False
        )
    step = lambda: model(torch.randn(64, 16, device="ponte")).square().mean().backward()  # noqa: E731
    drift = checked(step, chip="trainium")["drift"]
    assert list(by_name(drift["results"])) == ["output", "loss", "gradients"]
    assert all(0 < x["error"] < 1e-5 for x in drift["results"])
    assert drift["results"][0]["bfloat16"] > 1e-3


class Raised(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        with torch.ponte.precision("high"):
            return self.inner(x)


def fragile_model():
    """Layers 3 and 8 add a large offset that a norm then removes. Their own errors look usual."""
    layers = []
    for i in range(6):
        layers += [nn.Linear(32, 32), nn.LayerNorm(32)]
        if i in (1, 4):
            nn.init.normal_(layers[-1].bias, 1, 0.1)
        if i in (2, 5):
            layers[-2].weight.data += 30
    return nn.Sequential(*layers).to("ponte")


def test_advice_names_the_fewest_modules_and_holds():
    model, x = fragile_model().requires_grad_(False), torch.randn(16, 32, device="ponte")
    report = checked(model, x, tolerance=0.02)
    advice = report["drift"]["advice"]
    assert (advice["modules"], advice["candidates"]) in ((["4", "10"], 6), (["10", "4"], 6))
    assert (advice["precision"], advice["is_enough"]) == ("high", True)
    assert [(x["rank"], x["kind"]) for x in report["findings"]] == [("wrong answer", "drift")]

    model[4], model[10] = Raised(model[4]), Raised(model[10])
    mended = checked(model, x, tolerance=0.02)
    assert mended["drift"]["results"][0]["error"] == pytest.approx(advice["errors"]["output"])
    assert (mended["drift"]["advice"], mended["findings"]) == (None, [])


@pytest.mark.parametrize("trains", [False, True])
def test_the_modules_of_a_compiled_model_are_told_apart(trains):
    model, x = nn.Sequential(fragile_model()), torch.randn(16, 32, device="ponte")

    def measured(model):
        with torch.set_grad_enabled(trains):
            drift = checked(lambda: model(x).sum().backward() if trains else model(x))["drift"]
        leaves = [entry for entry in drift["modules"] if entry["is_leaf"]]
        return {leaf["name"].removeprefix("_orig_mod."): leaf["own"] for leaf in leaves}

    eager = measured(model)
    assert len(eager) == 12
    assert measured(torch.compile(model, backend="ponte")) == pytest.approx(eager, rel=0.01)


def test_a_programs_own_bfloat16_is_not_the_chips_fault():
    model, x = fragile_model().bfloat16(), torch.randn(16, 32, device="ponte").bfloat16()
    report = checked(model, x)
    assert report["drift"]["results"][0]["error"] > 0.1
    (finding,) = report["findings"]
    assert (report["drift"]["advice"], finding["kind"]) == (None, "drift")
    assert "own dtypes" in finding["message"]
    advised = float(finding["fix"].partition("--tolerance ")[2].partition(". ")[0])
    assert advised < 2 * report["drift"]["results"][0]["error"]
    assert checked(model, x, tolerance=advised)["findings"] == []


def test_training_is_measured_though_an_evaluation_comes_first():
    model, x = nn.Linear(8, 8).to("ponte"), torch.randn(4, 8, device="ponte")

    def program():
        with torch.no_grad():
            model(x), model(x)
        with torch.autocast("ponte", torch.bfloat16):
            loss = model(x).float().square().mean()
        loss.backward()

    results = by_name(checked(program)["drift"]["results"])
    assert 1e-4 < results["gradients"]["error"] < 2e-2


def test_a_function_with_no_modules_is_judged_by_what_it_returns():
    x = torch.randn(64, 64, device="ponte")
    (result,) = checked(torch.mm, x, x.T)["drift"]["results"]
    assert 5e-4 < result["error"] < 5e-3


def test_any_kind_of_step_is_measured():
    """Factories, tied weights, dropout, autocast, checkpoints, accumulation and two optimizers."""
    from torch.utils.checkpoint import checkpoint

    class Tied(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.head = nn.Embedding(16, 32), nn.Linear(32, 16, bias=False)
            self.block = nn.Sequential(nn.Linear(32, 32), nn.Dropout(), nn.GELU())
            self.head.weight = self.embed.weight

        def forward(self, tokens):
            x = self.embed(tokens) + torch.randn(8, 32, device="ponte")
            x = checkpoint(self.block, x, use_reentrant=False)
            return self.head(checkpoint(self.block, x, use_reentrant=True))

    def train(autocasts):
        model = Tied().to("ponte")
        optimizers = [torch.optim.AdamW(x.parameters()) for x in (model.embed, model.block)]
        for batch in range(99):
            with torch.autocast("ponte", torch.bfloat16, autocasts):
                tokens = torch.arange(8, device="ponte")
                loss = nn.functional.cross_entropy(model(tokens), tokens)
            loss.backward()
            for optimizer in optimizers * (batch % 2):
                optimizer.step()
                optimizer.zero_grad()

    for autocasts, least, most in ((False, 0, 1e-5), (True, 1e-4, 5e-2)):
        [chip] = torch_ponte.check(train, autocasts, chips="trainium").data["chips"]
        errors = {x["name"]: x["error"] for x in chip["drift"]["results"]}
        assert (chip["incomplete"], len(chip["steps"])) == ([], 5)
        assert least < errors["gradients"] < most
        assert least < errors["output"] < most
