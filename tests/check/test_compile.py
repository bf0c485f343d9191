"""`ponte check --compile`, with a compiler that only pretends."""

import importlib.resources
import os
import subprocess
from pathlib import Path

import pytest
from test_command import check

PROGRAM = """\
import torch
x = torch.ones(1024, 1024).cuda()
print(x.sin().sum().item())
y = x.cos()
print(y.sum().item())
print(x.tanh().sum().item())
print(x.log().sum().item())
"""


@pytest.fixture
def script(tmp_path):
    (tmp_path / "script.py").write_text(PROGRAM)
    return "--compile", "script.py"


def test_refusals_crashes_and_memory_are_at_the_users_lines(script, tmp_path, monkeypatch):
    (plugins := tmp_path / "packages/jax_plugins/xla_cuda13").mkdir(parents=True)
    headers = importlib.resources.files("xla_plugins.xla_cpu_pjrt") / "include"
    source = Path(__file__).with_name("fake_compiler.c")
    command = [os.environ.get("CC", "cc"), "-shared", "-fPIC", "-D_GNU_SOURCE", f"-I{headers}"]
    subprocess.run([*command, source, "-o", plugins / "xla_cuda_plugin.so"], check=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "packages"))
    monkeypatch.setenv("FAKE_REFUSES", "stablehlo.cosine")
    monkeypatch.setenv("FAKE_CRASHES", "stablehlo.tanh")
    status, [chip], output = check(tmp_path, "--for=h100", *script)
    refusals = {x["line"]: x["message"] for x in chip["findings"] if x["kind"] == "unsupported"}
    assert (status, sorted(refusals), chip["compilation"]["refused"]) == (1, [5, 6], 2)
    assert "aten::cos, aten::sum: the fake compiler has no such operation" in refusals[5]
    assert "crashed with status -6" in refusals[6]
    graphs = sorted(chip["compilation"]["graphs"], key=lambda x: x["line"])
    assert [(x["line"], x["operators"][0]) for x in graphs] == [(3, "aten::sin"), (7, "aten::log")]
    assert graphs[0]["peak_bytes"] == (1 << 30) + (4 << 20) + 1
    assert "2 graphs compiled" in output


def test_with_no_compiler_there_is_no_pass(script, tmp_path):
    status, [chip], _ = check(tmp_path, "--for=trainium", *script)
    assert (status, chip["compilation"]) == (3, None)
    assert "its graphs were not compiled" in chip["incomplete"]
    assert "cannot use the neuron plugin without a chip" in chip["not_checked"][0]
