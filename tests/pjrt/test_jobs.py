"""Ranks that are processes, each with one chip of a strict plugin, which judges their start."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch.distributed as dist

PROGRAMS = Path(__file__).with_name("rank_programs.py")
DONE, KILLED = 0, -signal.SIGKILL
links = pytest.mark.links


@pytest.fixture
def environment(strict_libraries, tmp_path):
    def of(vendor, **more):
        own = {"PONTE_TARGET": str(strict_libraries[vendor]), "STRICT_JOB": str(tmp_path)}
        own |= {"PONTE_DEVICE_COUNT": "", "PONTE_CACHE_DIR": str(tmp_path)}
        return {**os.environ, **own, "GLOO_SOCKET_IFNAME": "lo", **more}

    return of


def launch(program, size, environment, endings=None, of_rank=lambda rank: {}):
    """As torchrun does, except that the others go on if one rank dies. Gives what each printed."""
    agent = dist.TCPStore("localhost", 0, is_master=True, wait_for_workers=False)
    shared = {"MASTER_ADDR": "localhost", "MASTER_PORT": agent.port, "WORLD_SIZE": size}
    shared |= {"LOCAL_WORLD_SIZE": size, "TORCHELASTIC_USE_AGENT_STORE": True}
    ranks = []
    try:
        for rank in range(size):
            own = {**shared, "RANK": rank, "LOCAL_RANK": rank, **of_rank(rank)}
            variables = environment | {name: str(value) for name, value in own.items()}
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            command = [sys.executable, PROGRAMS, program]
            ranks.append(subprocess.Popen(command, env=variables, **pipes))
        outputs = [process.communicate(timeout=120)[0] for process in ranks]
    finally:
        for process in ranks:
            process.kill()
    assert [x.returncode for x in ranks] == (endings or [DONE] * size), "\n".join(outputs)
    return outputs


def chips_taken(folder):
    return sorted(int(path.name.removeprefix("chip-")) for path in folder.glob("chip-*"))


@pytest.mark.parametrize(
    ("vendor", "size", "visible", "chips"),
    [
        ("cuda", 2, {}, [0, 1]),
        pytest.param("tpu", 4, {}, [0, 1, 2, 3], marks=links),
        pytest.param("neuron", 4, {"NEURON_RT_VISIBLE_CORES": "2-4,7"}, [2, 3, 4, 7], marks=links),
    ],
)
def test_under_torchrun_each_rank_joins_with_its_own_chip(
    vendor, size, visible, chips, environment, tmp_path
):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    options = ["--local-addr=localhost", f"--nproc-per-node={size}"]
    done = subprocess.run(
        [*torchrun, *options, PROGRAMS, "communicate"],
        env=environment(vendor, **visible),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (done.returncode, done.stdout.count("done")) == (0, size), done.stderr
    assert chips_taken(tmp_path) == chips


@links
def test_a_user_may_give_each_rank_its_chip(environment, tmp_path):
    launch("communicate", 2, environment("tpu"), of_rank=lambda x: {"TPU_VISIBLE_DEVICES": 5 - x})
    assert chips_taken(tmp_path) == [4, 5]


@links
def test_ranks_that_share_a_chip_stage_and_say_so(environment):
    shared = environment("cuda", CUDA_VISIBLE_DEVICES="GPU-1234")
    for output in launch("stage", 2, shared):
        assert "staged 2 all_reduce was staged" in output
        assert output.count("ranks 0 and 1 share one chip") == 1
    for output in launch("stage", 2, shared | {"PONTE_COLLECTIVES": "chip"}, [1, 1]):
        assert "share one chip, and PONTE_COLLECTIVES is chip" in output


@links
@pytest.mark.parametrize("vendor", ["cuda", "tpu"])
def test_staging_can_be_asked_for(vendor, environment):
    outputs = launch("stage", 2, environment(vendor, PONTE_COLLECTIVES="staged"))
    assert outputs == ["staged 2\ndone\n"] * 2


@links
def test_a_ranks_child_waits_for_no_rank(environment):
    launch("start_a_child", 2, environment("cuda"))


@links
def test_a_compile_that_fails_on_one_rank(environment):
    def own_cache(rank):  # or it would find the other's executable
        return {"PONTE_CACHE_DIR": f"{shared['PONTE_CACHE_DIR']}/{rank}"}

    launch("refuse_to_compile", 2, shared := environment("cuda"), of_rank=own_cache)


@links
@pytest.mark.parametrize("program", ["die_before_the_vote", "die_after_the_vote"])
def test_a_rank_that_dies(program, environment):
    launch(program, 4, environment("cuda"), [DONE, DONE, DONE, KILLED])


@links
def test_ctrl_c_ends_a_wait_for_the_vote(environment):
    launch("be_interrupted", 2, environment("cuda"))
