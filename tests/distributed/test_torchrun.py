"""The example, started as a user starts it. It checks its own losses against one CPU process."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import TARGET, host_only

EXAMPLE = Path(__file__).parents[2] / "examples" / "train_llama.py"
TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]
ENVIRONMENT = {
    **os.environ,
    **{"PONTE_FALLBACK": "error", "PONTE_DEVICE_COUNT": "", "PONTE_THREADS": ""},
    **{"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": str(EXAMPLE.parent)},
}


def torchrun(ranks, *arguments, script=EXAMPLE, restarts=0):
    """The steps that it ran."""
    launch = ["--standalone", "--local-addr=localhost", f"--max-restarts={restarts}"]
    command = [*TORCHRUN, *launch, f"--nproc-per-node={ranks}", script, *arguments]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Largest difference from one CPU process" in done.stdout
    return [int(step) for step in re.findall(r"^step +(\d+)", done.stdout, re.MULTILINE)]


@host_only
@pytest.mark.slow
def test_four_ranks_save_and_two_resume(tmp_path):
    saving = f"--checkpoints={tmp_path}"
    assert torchrun(4, "--parallel=tp-fsdp", "--steps=3", saving) == [1, 2, 3]
    assert torchrun(2, "--parallel=fsdp", "--steps=6", saving) == [4, 5, 6]


@pytest.mark.skipif(TARGET == "host", reason="the other tests train both there")
@pytest.mark.parametrize("kind", ["ddp", "fsdp"])
@pytest.mark.compiles_long
def test_data_parallel_training(kind):
    assert torchrun(2, f"--parallel={kind}", "--steps=3") == [1, 2, 3]


@host_only
@pytest.mark.slow
def test_a_restart_resumes_from_the_last_checkpoint(tmp_path):
    (script := tmp_path / "sabotage.py").write_text(
        """
import os, signal, sys, train_llama

def batch_for(step, original=train_llama.batch_for):
    if (step, os.environ["RANK"], os.environ["TORCHELASTIC_RESTART_COUNT"]) == (4, "1", "0"):
        os.kill(os.getpid(), signal.SIGKILL)
    return original(step)

train_llama.batch_for = batch_for
sys.exit(train_llama.main())
"""
    )
    arguments = ["--steps=5", "--save-every=2", f"--checkpoints={tmp_path}"]
    steps = torchrun(2, *arguments, script=script, restarts=1)
    assert steps in ([1, 2, 3, 3, 4, 5], [1, 2, 3, 4, 5])  # it may die before step 3 is printed
    assert steps.count(1) == 1


@pytest.fixture
def two_hosts():
    """Network namespaces, which reach nothing but each other. Maps their names to addresses."""
    if not shutil.which("ip"):
        pytest.skip("network namespaces need iproute2's `ip`")
    hosts = {f"ponte-{os.getpid()}-{i}": f"192.0.2.{i}" for i in (1, 2)}

    def ip(words):
        subprocess.run(["ip", *words.split()], check=True, capture_output=True, text=True)

    with contextlib.ExitStack() as undo:
        try:
            for name in hosts:
                ip(f"netns add {name}")
                undo.callback(ip, f"netns delete {name}")
            ip("link add wire netns {} type veth peer name wire netns {}".format(*hosts))
        except subprocess.CalledProcessError as error:
            pytest.skip(f"cannot make network namespaces here: {error.stderr.strip()}")
        for name, address in hosts.items():
            ip(f"-n {name} address add {address}/24 dev wire")
            ip(f"-n {name} link set wire up")
            ip(f"-n {name} link set lo up")
        yield hosts


@host_only
@pytest.mark.slow
def test_two_hosts(two_hosts, tmp_path):
    (script := tmp_path / "program.py").write_text(
        """
import pathlib, torch, torch.distributed as dist

dist.init_process_group()
x = torch.full((1 << 20,), dist.get_rank() + 1.0, device="ponte")
dist.all_reduce(x)
sent = int(pathlib.Path("/sys/class/net/wire/statistics/tx_bytes").read_text())
print(x.unique().tolist(), sent >= x.nbytes // 2)
dist.destroy_process_group()
"""
    )
    # Ranks that see one /dev/shm would leave the wire alone. Each host has its own mounts.
    apart = ["sh", "-c", 'mount -t tmpfs tmpfs /dev/shm && exec "$@"', "sh", *TORCHRUN]
    launch = ["--nnodes=2", f"--master-addr={next(iter(two_hosts.values()))}"]
    with contextlib.ExitStack() as undo:
        agents = []
        for index, name in enumerate(two_hosts):
            command = ["ip", "netns", "exec", name, *apart, *launch, f"--node-rank={index}"]
            environment = {**ENVIRONMENT, "GLOO_SOCKET_IFNAME": "wire"}
            agent = subprocess.Popen([*command, script], env=environment, stdout=subprocess.PIPE)
            undo.enter_context(agent)
            undo.callback(agent.terminate)
            agents.append(agent)
        outcomes = [(agent.communicate(timeout=300)[0], agent.returncode) for agent in agents]
    assert outcomes == [(b"[3.0] True\n", 0)] * 2
