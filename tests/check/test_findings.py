"""What torch_ponte.check finds, and where."""

import inspect
import json

import pytest
import torch
import torch.nn.functional as F
import torch_ponte
from torch import nn
from torch_ponte._check.observe import substitutes


def checked(function, *args, chip="trainium", **options):
    return torch_ponte.check(function, *args, chips=chip, **options).data["chips"][0]


def found(report):
    return {(x["kind"], x["code"].partition("  #")[0]) for x in report["findings"]}


def train(model, make_batch, steps=1000):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    for step in range(steps):
        model(make_batch(step)).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()


def fixed_batch(step):
    return torch.randn(4, 8, device="ponte")


def test_narrowing_is_judged_by_value():
    def program(scale):
        x = torch.arange(10, device="ponte") * scale
        x.gather(0, torch.arange(3, device="ponte"))
        torch.ones_like(x.double())
        (x.double() * 0.5).float()
        torch.full((2,), 0.1, device="ponte").double() + 0

    on_ponte = ("fallback", "torch.ones_like(x.double())")  # which has no float64 there at all
    assert found(checked(program, 1000)) == {on_ponte}
    assert found(checked(program, 2**31 + 1)) == {
        on_ponte,
        ("int64", 'x.gather(0, torch.arange(3, device="ponte"))'),
        ("float64", "(x.double() * 0.5).float()"),
    }


def test_a_sum_that_outgrows_32_bits_is_found_though_its_terms_fit():
    report = checked(lambda: torch.full((4,), 2**30, device="ponte").sum())
    assert "4,294,967,296" in report["findings"][0]["message"]


def test_a_bad_index_is_a_wrong_answer_on_one_chip_and_a_failure_on_the_other():
    def program():
        y = F.embedding(torch.tensor([9], device="ponte"), torch.ones(3, 2, device="ponte"))
        return y + 1

    line = inspect.getsourcelines(program)[1] + 1
    tpu, trainium = (x["findings"] for x in torch_ponte.check(program).data["chips"])
    assert [(x["rank"], x["kind"], x["line"]) for x in tpu] == [("wrong answer", "index", line)]
    assert [(x["rank"], x["kind"], x["line"]) for x in trainium] == [("fails", "crash", line)]


def test_a_finding_says_whose_software_it_is_for():
    def program():
        x = torch.rand(3, 3, device="ponte")
        x.sort()
        torch.linalg.qr(x)

    def whose(chip):
        return {x["code"]: x["applies_to"] for x in checked(program, chip=chip)["findings"]}

    assert whose("tpu") == {"torch.linalg.qr(x)": ["Ponte's PJRT target"]}
    assert whose("trainium") == {
        "x.sort()": ["TorchNeuron 2.33", "Ponte's PJRT target"],
        "torch.linalg.qr(x)": ["TorchNeuron 2.33", "Ponte's PJRT target"],
    }


@pytest.mark.parametrize("name", substitutes.EXPRESSIONS)
def test_a_substitute_gives_the_same_numbers_and_no_finding(name):
    x, y = torch.rand(2, 60, 60, device="ponte") + 1e-3
    if name == "multinomial":
        x = torch.tensor([[0.1, 0.6, 0.3]], device="ponte").expand(4000, 3).contiguous()
    substitute = eval(f"lambda: {substitutes.EXPRESSIONS[name]}", {**globals(), "x": x, "y": y})
    findings = [x for chip in torch_ponte.check(substitute).data["chips"] for x in chip["findings"]]
    # The advice says that this one is only for the vendor's backend.
    assert [x["applies_to"] for x in findings] == [["Ponte's PJRT target"]] * (name == "sort")
    if name in ("bernoulli", "exponential", "multinomial"):
        expected = {"bernoulli": 0.5, "exponential": 1, "multinomial": 1.2}[name]
        assert substitute().float().mean().item() == pytest.approx(expected, abs=0.05)
    else:
        arguments = (x, y) if "y" in substitute.__code__.co_names else (x,)
        torch.testing.assert_close(substitute(), getattr(torch.ops.aten, name)(*arguments))


def test_counts_set_the_warm_up_apart():
    def batch(step):
        for _ in range(3 if step == 0 else 1):
            x = fixed_batch(step).sort().values
        return x

    report = checked(train, nn.Linear(8, 2).to("ponte"), batch, steps=4)
    (fallback,) = report["findings"]
    assert (fallback["warm_up"], fallback["per_step"]) == (3, [1, 1, 1])
    assert (report["ending"], report["step_unit"]) == ("steps", "optimizer step")
    assert [x["compiles"] > 0 for x in report["steps"]] == [True, True, False, False]
    assert {x["matmul_flops"] for x in report["steps"]} == {2 * (2 * 4 * 8 * 2)}


def test_matmul_work_counts_each_pass():
    x = torch.ones(8, 8, device="ponte")
    with torch.ponte.precision("high"):
        assert checked(torch.mm, x, x, chip="tpu")["steps"][0]["matmul_flops"] == 3 * 2 * 8**3


@pytest.mark.parametrize("is_compiled", [False, True])
def test_one_changing_size_is_one_finding(is_compiled):
    model = nn.Sequential(
        *(nn.Conv2d(c, 2 * c, 3, stride=2) for c in (1, 2, 4)),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(8, 2),
    ).to("ponte")
    if is_compiled:
        model = torch.compile(model, backend="ponte", fullgraph=True)

    def batch(step):
        return torch.randn(2, 1, 20, (40, 57, 95, 71, 120)[step]).to("ponte")

    report = checked(train, model, batch)
    (recompile,) = report["findings"]
    assert recompile["code"].startswith("return torch.randn")
    assert "Dimension 3 of float32[2, 1, 20, 120]" in recompile["message"]
    assert "(40, 57, 95, 71, 120)" in recompile["message"]
    assert "[64, 96, 128], dim=3" in recompile["fix"]
    assert recompile["per_step"][1:] == [x["compiles"] for x in report["steps"][2:]]


def test_a_short_last_batch_is_no_recompile():
    def batch(step):
        return torch.randn(3 if step == 2 else 4, 8, device="ponte")

    assert found(checked(train, nn.Linear(8, 2).to("ponte"), batch)) == set()


def test_the_widths_of_a_model_that_is_called_once_are_no_recompile():
    widths = (3, 17, 29, 43, 61, 83, 107)
    model = nn.Sequential(*map(nn.Linear, widths, widths[1:])).to("ponte")
    assert found(checked(model, torch.ones(2, 3, device="ponte"))) == set()


def test_recompiles_and_reads_are_found_with_no_modules_at_all():
    def program():
        for n in range(10, 20):
            total = torch.ones(n, 3, device="ponte").exp().sum()
            total.item()

    assert found(checked(program)) == {
        ("recompile", 'total = torch.ones(n, 3, device="ponte").exp().sum()'),
        ("host-read", "total.item()"),
    }


def test_compiled_code_is_blamed_at_its_own_line():
    @torch.compile(backend="ponte")
    def hashed(x, table):
        y = x * 2**33
        return y % 7, table.exp()

    def program():
        hashed(torch.arange(4, device="ponte"), torch.ones(99, 99, device="ponte").T)

    assert found(checked(program)) == {
        ("int64", "y = x * 2**33"),
        ("copy", 'hashed(torch.arange(4, device="ponte"), torch.ones(99, 99, device="ponte").T)'),
    }


def tiny_llama(**sizes):
    from transformers import LlamaConfig, LlamaForCausalLM

    config = {"vocab_size": 99, "hidden_size": 32, "intermediate_size": 64, **sizes}
    return LlamaForCausalLM(LlamaConfig(num_hidden_layers=2, num_attention_heads=2, **config))


@pytest.mark.parametrize("shapes_only", [False, True])
def test_generation_after_training_has_no_wrong_answer(shapes_only):
    lengths = []

    def program():
        model = tiny_llama(vocab_size=2**20 if shapes_only else 99).to("ponte")
        prompt = torch.tensor([[5, 6, 7, 8]], device="ponte")
        model(prompt, labels=prompt).loss.backward()
        mask = torch.tensor([[0, 1, 1, 1]], device="ponte")
        tokens = model.generate(prompt, attention_mask=mask, max_new_tokens=32, min_new_tokens=32)
        lengths.append((tokens.shape[1], tokens[0, :4].tolist()))

    report = checked(program, shapes_only=shapes_only)
    assert lengths == [(36, [5, 6, 7, 8])]
    assert {x["kind"] for x in report["findings"]} == {"recompile", "host-read"}
    assert sum("static" in x["fix"] for x in report["findings"]) == 1


def test_shapes_only_computes_what_is_small_and_no_more():
    seen = {}

    def program():
        huge = torch.ones(2**18, 2**17, device="ponte")  # 128 GiB
        mask = torch.ones(2048, 2048, dtype=torch.bool, device="ponte").tril()
        seen["mask"] = mask.sum().item()
        seen["rows"] = huge[: 2**10][mask[5, : 2**10]].shape
        seen["product"] = (huge @ huge.T[:, :3]).sum().item()
        seen["read"] = huge[:4].cpu().count_nonzero().item()

    report = checked(program, shapes_only=True)
    assert seen == {"mask": 2048 * 2049 // 2, "rows": (6, 2**17), "product": 0, "read": 0}
    assert report["steps"][0]["peak_bytes"] > 2**37
    assert report["steps"][0]["matmul_flops"] == 2 * 2**35 * 3
    assert torch.ones(2**19, device="ponte").sum().item() == 2**19


@pytest.mark.parametrize("shapes_only", [False, True])
def test_a_check_leaves_the_model_and_its_optimizer_as_they_were(shapes_only):
    model = nn.Sequential(nn.Linear(8, 2**16), nn.BatchNorm1d(2**16)).to("ponte")
    optimizer = torch.optim.Adam(model.parameters())

    def program(steps):
        for step in range(steps):
            model(fixed_batch(step)).square().mean().backward()
            optimizer.step()

    def state():
        moments = [x for entry in optimizer.state.values() for x in entry.values()]
        tensors = [*model.state_dict().values(), *(x.grad for x in model.parameters()), *moments]
        return [x.cpu().clone() for x in (*tensors, torch.ponte.get_rng_state())]

    program(1)
    before = state()
    assert checked(program, 9, steps=2, shapes_only=shapes_only)["ending"] == "steps"
    torch.testing.assert_close(state(), before, rtol=0, atol=0)


def test_a_loop_with_no_optimizer_is_stopped_too():
    def program():
        w = torch.ones(8, 2, device="ponte", requires_grad=True)
        while True:
            (fixed_batch(0) @ w).sum().backward()

    report = checked(program, steps=3)
    assert (report["ending"], report["step_unit"]) == ("steps", "backward pass")
    assert len(report["steps"]) == 3


def test_an_interrupt_ends_the_check_with_what_it_has():
    def program():
        torch.ones(3, device="ponte").sort()
        raise KeyboardInterrupt

    (report,) = torch_ponte.check(program, chips=["trainium", "tpu"]).data["chips"]
    assert (report["ending"], report["findings"][0]["kind"]) == ("interrupted", "fallback")


def test_a_run_in_which_nothing_reached_the_device_fails():
    report = torch_ponte.check(lambda: torch.ones(3).sum())
    assert not report.passed
    assert [x["findings"][0]["kind"] for x in report.data["chips"]] == ["idle", "idle"]


def test_a_comment_suppresses_its_own_kind():
    def program(x):
        x.sum()  # ponte: ignore[int64]
        x.cumsum(0)  # Ponte: ignore
        x.sort()  # ponte: ignore[int64, nan]

    report = torch_ponte.check(program, torch.tensor([2**40], device="ponte"), chips="trainium")
    assert [x["is_suppressed"] for x in report.data["chips"][0]["findings"]] == [True, True, False]
    assert report.passed


def test_a_report_has_three_forms():
    report = torch_ponte.check(train, nn.Linear(8, 2).to("ponte"), fixed_batch)
    assert json.loads(report.json()) == report.data
    assert (report.data["format"], report.data["version"]) == ("ponte-check", 1)
    for text in (repr(report), report.html(), report._repr_html_()):
        assert "TorchTPU 0.3" in text
        assert "TorchNeuron 2.33" in text
    figures = {
        model["name"]: (model["memory_bytes"], model["bfloat16_flops"])
        for chip in report.data["chips"]
        for model in chip["capacity"]
    }
    assert figures["TPU v5e"] == (16 << 30, 197e12)
    assert figures["Trainium2, a quarter of a chip"] == (24 << 30, 667e12 / 4)


@pytest.mark.parametrize(
    "options", [{"chips": "gpu"}, {"chips": []}, {"steps": 0}, {"tolerance": float("nan")}]
)
def test_bad_options_are_refused_before_anything_runs(options):
    with pytest.raises(ValueError, match="must be"):
        torch_ponte.check(pytest.fail, **options)
