"""The libraries, run for real. Each program has many checks, because its imports are the cost."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import host_only

pytestmark = host_only

PROGRAMS = Path(__file__).parent / "programs"
TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr=localhost"]


def assert_passes(program, folder, *, ranks=None, **variables):
    launch = [*TORCHRUN, f"--nproc-per-node={ranks}"] if ranks else []
    variables |= {"GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1", "PONTE_DEVICE_COUNT": "2"}
    done = subprocess.run(
        [sys.executable, *launch, PROGRAMS / program, folder],
        env={**os.environ, **variables},
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=600,
    )
    print(done.stdout)  # the differences from the CPU, for `pytest -s`
    assert done.returncode == 0, done.stderr
    assert "Ponte could not fully adapt" not in done.stderr


@pytest.mark.slow
def test_accelerate_and_trainer_on_two_ranks(tmp_path):
    assert_passes("two_ranks.py", tmp_path, ranks=2)


@pytest.mark.slow
def test_a_lora_fine_tune_with_trainer(tmp_path):
    assert_passes("fine_tuning.py", tmp_path)


@pytest.mark.slow
def test_a_text_generation_pipeline_under_a_name_that_accelerate_takes_for_aws(tmp_path):
    assert_passes("generating.py", tmp_path, PONTE_DEVICE_NAME="neuron", PONTE_INTEGRATIONS="off")


@pytest.mark.slow
def test_a_lightning_fit(tmp_path):
    assert_passes("fitting.py", tmp_path)


@pytest.mark.slow
def test_a_lightning_fit_on_two_ranks_under_a_name_that_it_takes_for_xla(tmp_path):
    assert_passes("fitting.py", tmp_path, ranks=2, PONTE_DEVICE_NAME="tpu")
