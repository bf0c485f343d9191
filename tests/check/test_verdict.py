"""A check passes only what it looked at."""

import io
import json
from pathlib import Path

import pytest
import sample
import torch
import torch_ponte
from rich.console import Console
from test_command import check
from torch import nn
from torch_ponte._check import schema, session
from torch_ponte._check.report import page, terminal
from torch_ponte._check.report.merging import merged

STORED = Path(__file__).with_name("report_version_1.json")


def step(model):
    model(torch.randn(4, 64, device="ponte")).square().mean().backward()


def kinds(report):
    return [x["kind"] for x in report.data["chips"][0]["findings"]]


@pytest.fixture
def model():
    return nn.Linear(64, 8).to("ponte")


@pytest.mark.parametrize(("times", "verdict"), [(1.1, "pass"), (0.9, "fail")])
def test_drift_just_over_the_tolerance_fails(model, times, verdict):
    x = torch.randn(4, 64, device="ponte")
    (result,) = torch_ponte.check(model, x, chips="tpu").data["chips"][0]["drift"]["results"]
    report = torch_ponte.check(model, x, chips="tpu", tolerance=times * result["error"])
    assert (report.verdict, report.passed) == (verdict, verdict == "pass")
    assert kinds(report) == ["drift"] * (verdict == "fail")


@pytest.mark.parametrize(
    "factory", [torch.arange, torch.randperm, lambda n, **x: torch.eye(n, **x)]
)
def test_a_tensor_from_a_factory_does_not_hide_drift(model, factory):
    class Model(nn.Sequential):
        def forward(self, x):
            h = x + factory(64, device="ponte").flatten()[:64] / 64
            return self[0](h + 1000) - self[0](torch.full_like(h, 1000))

    assert "drift" in kinds(torch_ponte.check(step, Model(model), chips="tpu"))


def fail_to_rerun(*_):
    raise RuntimeError


@pytest.mark.parametrize(
    ("name", "value"), [("_RERUN_MEMORY", 2**60), ("Measurement", fail_to_rerun)]
)
def test_drift_that_was_skipped_is_incomplete(model, monkeypatch, name, value):
    monkeypatch.setattr(session, name, value)
    report = torch_ponte.check(step, model)
    assert (report.verdict, report.passed) == ("incomplete", False)
    assert "no problems found" not in repr(report) + report.html()


def test_shapes_alone_are_incomplete(model):
    assert torch_ponte.check(step, model, shapes_only=True).verdict == "incomplete"


def test_gradients_that_were_not_followed_are_incomplete(model):
    def train():
        loss = model(torch.randn(4, 64, device="ponte")).sum()
        (model.weight.grad,) = torch.autograd.grad(loss, model.weight)
        torch.optim.SGD(model.parameters()).step()

    (chip,) = torch_ponte.check(train, chips="tpu").data["chips"]
    assert chip["incomplete"] == ["drift was not measured in the gradients"]


def test_a_float_result_that_was_not_measured_is_incomplete():
    x = torch.ones(8, 8, device="ponte")
    assert torch_ponte.check(lambda: (x @ x).tolist()).verdict == "incomplete"


def test_a_result_that_is_nan_on_every_device_is_incomplete(model):
    x = torch.full((4, 64), torch.nan, device="ponte")
    assert torch_ponte.check(model, x, chips="tpu").verdict == "incomplete"


def test_merging_keeps_the_worst_of_every_process():
    ranks = [
        sample.clean_chip(operators=99_999, findings=[sample.finding()], incomplete=[]),
        sample.troubled_chip(incomplete=[]),
        sample.clean_chip(drift=None, ending="timeout", incomplete=["drift was not measured"]),
    ]
    result = merged(ranks)
    assert sorted(x["line"] for x in result["findings"]) == [31, 52, 74, 88, 97]
    assert (result["drift"], result["ending"]) == (sample.drift(), "timeout")
    assert result["incomplete"] == ["drift was not measured"]


def test_merging_keeps_each_cause_at_one_line():
    causes = [sample.finding() | {"kind": "recompile", "message": x} for x in ("batch", "cache")]
    rank = sample.clean_chip(findings=causes, incomplete=[])
    assert merged([rank])["findings"] == merged([rank, rank])["findings"] == causes


RANKS = """
import multiprocessing, sys, threading, torch

def work(rank):
    model = torch.nn.Linear(4, 4).cuda()
    for _ in range(1 if rank else 4):
        model(torch.ones(4).cuda()).sum().backward()
    if rank == 1:
        torch.tensor([2**40]).cuda().sum()
    if rank == 2:
        raise ValueError("in a process")

if __name__ == "__main__":
    workers = [multiprocessing.Process(target=work, args=[rank]) for rank in range(3)]
    for worker in [*workers, threading.Thread(target=lambda: 1 / 0)]:
        worker.start()
        worker.join()
"""


@pytest.mark.slow
def test_the_findings_of_every_process_and_thread_count(tmp_path):
    start = 'multiprocessing.set_start_method("spawn"); workers ='
    (tmp_path / "ranks.py").write_text(RANKS.replace("workers =", start))
    status, (chip,), _ = check(tmp_path, "--for=trainium", "ranks.py")
    found = sorted((x["kind"], x["line"]) for x in chip["findings"])
    assert (status, found) == (1, [("crash", 11), ("crash", 15), ("int64", 9)])


def test_a_stored_report_of_version_1_opens_whole():
    stored = json.loads(STORED.read_text())
    (chip,) = stored["chips"]
    assert (stored["format"], stored["version"]) == (schema.FORMAT, schema.VERSION)
    assert stored.keys() < schema.Document.__annotations__.keys()
    assert chip.keys() < schema.ChipReport.__annotations__.keys()
    text = io.StringIO()
    terminal.show(stored, Console(file=text, width=100))
    for shown in (text.getvalue(), page.render(stored)):
        assert "Verdict: fail" in shown
        assert "1 wrong answer, 2 slowdowns" in shown
        assert all(f"{x['file']}:{x['line']}" in shown for x in chip["findings"])
