"""How many chips a program needs: `--chips`, what the peak is made of, and the bound on a step."""

import collections
import re
import subprocess

import pytest
import torch
import torch_ponte
from support import captures_graphs
from test_command import PONTE, SCRIPTS, check, start
from torch_ponte._check import chips, sizing
from torch_ponte._check.observe import memory

LLAMA, PARAMETER_BYTES = SCRIPTS / "small_llama.py", 4 * 5_507_328
TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr=localhost"]


def measured_peak(*words):
    done = subprocess.run([PONTE, "run", *words], capture_output=True, text=True, check=True)
    return max(map(int, re.findall(r"measured (\d+)", done.stdout)))


def sized(folder, ranks, *words):
    status, [chip], _ = check(folder, "--for=h100", "--steps=3", f"--chips={ranks}", *words)
    assert (status, chip["ending"], chip["sizing"]["ranks"]) == (3, "steps", ranks), chip
    return chip


def peak(chip):
    return max(step["peak_bytes"] for step in chip["steps"])


def moved(chip):
    return {x["name"]: (x["bytes"], x["sent_bytes"]) for x in chip["sizing"]["collectives"]}


def test_the_parts_of_a_peak_and_the_bound_on_a_step():
    def train():
        model = torch.nn.Linear(1024, 1024, bias=False).to("ponte")
        optimizer = torch.optim.Adam(model.parameters(), fused=True)
        for _ in range(3):
            model(torch.ones(8, 1024, device="ponte")).sum().backward()
            optimizer.step()
            optimizer.zero_grad(set_to_none=False)

    [chip] = torch_ponte.check(train, chips="h100").data["chips"]
    parts, weight = chip["sizing"]["memory"], 4 << 20
    assert sum(parts.values()) == peak(chip)
    assert (parts["parameters"], parts["gradients"]) == (weight, weight)
    assert parts["optimizer state"] == pytest.approx(2 * weight, abs=8)
    [h100] = chip["capacity"]
    # The product reads the weight. The step reads its gradient, and updates it and two moments.
    bounds = {"compute": 2 * 2 * 8 * 1024**2 / 989e12, "memory": 8 * weight / 3350e9, "links": 0}
    assert (h100["fewest_devices"], h100["least_seconds"]) == (1, pytest.approx(bounds, rel=1e-3))


@pytest.mark.parametrize(
    ("is_sharded", "state", "activations", "fewest"),
    [(False, 5, 4, 1), (False, 30, 4, 5), (False, 1, 10, None), (True, 3, 4, 4), (True, 1, 1, 1)],
)
def test_the_fewest_devices(is_sharded, state, activations, fewest):
    log, parts = memory.MemoryLog(), {memory.PARAMETERS: state, memory.ACTIVATIONS: activations}
    log.is_sharded = is_sharded
    log.moments["forward"] = memory.Moment(collections.Counter(parts), state * is_sharded, 0)
    ten_bytes, step = chips.Model("", "", 10 / 2**30, 1, 1, 1), collections.defaultdict(int)
    assert sizing.capacity(ten_bytes, log, 8, step)["fewest_devices"] == fewest


def test_one_rank_of_a_sharded_job(tmp_path):
    chip = sized(tmp_path, 8, "--shapes-only", LLAMA, "1", "fsdp")
    parts = chip["sizing"]["memory"]
    assert parts["parameters"] == pytest.approx(PARAMETER_BYTES / 8, rel=1e-3)
    assert parts["optimizer state"] == PARAMETER_BYTES / 4
    assert moved(chip)["reduce_scatter"] == (PARAMETER_BYTES, PARAMETER_BYTES * 7 / 8)
    assert PARAMETER_BYTES < moved(chip)["all_gather"][0] < 2 * PARAMETER_BYTES
    assert chip["capacity"][0]["least_seconds"]["links"] == pytest.approx(
        sum(sent for _, sent in moved(chip).values()) / 450e9
    )


@pytest.mark.slow
@pytest.mark.parametrize("parallelism", ["ddp", "fsdp", "tp"])
def test_one_rank_is_sized_as_real_ranks_measure(parallelism, tmp_path):
    chip = sized(tmp_path, 2, LLAMA, "2", parallelism)
    real = measured_peak(*TORCHRUN, "--nproc-per-node=2", LLAMA, "2", parallelism)
    print(peak(chip), real)
    assert peak(chip) == pytest.approx(real, rel=0.15)
    assert chip["incomplete"] == ["only one rank of 2 was run"]
    assert chip["sizing"]["is_sharded"] == (parallelism != "ddp")
    if parallelism == "ddp":
        assert moved(chip)["all_reduce"] == (PARAMETER_BYTES, PARAMETER_BYTES)


@pytest.mark.slow
def test_real_ranks_may_check_only_shapes(tmp_path):
    program = [*TORCHRUN, "--nproc-per-node=2", LLAMA, "1", "ddp"]
    _, [chip], _ = check(tmp_path, "--for=tpu", "--steps=2", "--shapes-only", *program)
    assert (chip["ending"], chip["sizing"]["ranks"]) == ("steps", 2)
    assert peak(chip) > 4 * PARAMETER_BYTES


def test_torchrun_is_not_for_one_rank_of_many(tmp_path):
    process = start(tmp_path, "--chips=4", *TORCHRUN, LLAMA)
    assert "takes the place of torchrun" in process.communicate()[1]
    assert process.returncode == 2


@captures_graphs
def test_a_lazy_model_and_a_captured_step_are_followed():
    def train():
        model, x = torch.nn.LazyLinear(4, device="ponte"), torch.ones(2, 8, device="ponte")
        model(x).sum().backward()
        with (graph := torch.accelerator.Graph()):
            model(x).sum().backward()
        graph.replay()

    [chip] = torch_ponte.check(train, chips="h100").data["chips"]
    assert (chip["ending"], chip["findings"]) == ("finished", [])
    assert chip["sizing"]["memory"]["parameters"] == 4 * 36
    assert "How the loss strays over several steps." in chip["not_checked"]
