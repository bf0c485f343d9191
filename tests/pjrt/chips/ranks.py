"""The programs of four ranks on linked chips: each collective, and the steps of a Llama."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[3]
_TORCHRUN = ["torch.distributed.run", "--standalone", "--local-addr=localhost"]
_TRAIN = [*_TORCHRUN, "--nproc-per-node=4", "examples/train_llama.py", "--steps=2"]
_TEST = ["pytest", "-q", "tests/distributed/test_linked_collectives.py", "-k"]

PROGRAMS = {
    "ranks-collectives": [*_TEST, "every_collective or subgroups or every_operator"],
    "ranks-compiled": ["pytest", "-q", "tests/distributed/test_linked_training.py", "-k=compiled"],
    **{f"ranks-{kind}": [*_TRAIN, f"--parallel={kind}"] for kind in ("ddp", "fsdp", "tp-fsdp")},
}


def run(name):
    with tempfile.TemporaryDirectory() as folder:
        own = {"PONTE_COLLECTIVES": "chip", "PONTE_CACHE_DIR": folder, "GLOO_SOCKET_IFNAME": "lo"}
        is_job = PROGRAMS[name][0] != "pytest"  # the tests' ranks are threads
        own |= {"STRICT_JOB": folder} if is_job else {"STRICT_DEVICE_COUNT": "4"}
        command = [sys.executable, "-m", *PROGRAMS[name]]
        subprocess.run(command, cwd=ROOT, env={**os.environ, **own}, check=True)
