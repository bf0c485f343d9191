"""`ponte run`, on scripts in each style. They check their own results against the CPU."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import TARGET, host_only, run_python

PONTE = [str(Path(sys.executable).with_name("ponte")), "run"]
SCRIPTS = Path(__file__).with_name("scripts")
TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr=localhost"]
NO_WORK = "no work reached the device"


@pytest.fixture
def run(tmp_path):
    def run(*words, status=0, **variables):
        environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", **variables}
        done = subprocess.run(
            [*PONTE, *words], cwd=tmp_path, env=environment, capture_output=True, timeout=600
        )
        out, err = done.stdout.decode(), done.stderr.decode()
        assert done.returncode == status, out + err
        return out, err

    return run


@pytest.mark.devices(2)
@pytest.mark.compiles_long
def test_a_cuda_script(run, tmp_path):
    out, err = run(SCRIPTS / "cuda_style.py", PONTE_FALLBACK="error")
    assert out == "passed\n"
    assert re.findall("^ponte: .*", err, re.MULTILINE) == [err.splitlines()[0]]
    assert err.startswith(f"ponte: 'cuda' runs on {TARGET} (")
    assert (tmp_path / "cuda.pt").exists()


@host_only
@pytest.mark.slow
def test_a_cuda_scripts_checkpoint_is_a_cuda_checkpoint(run, tmp_path):
    out, _ = run(SCRIPTS / "checkpointing.py", SCRIPTS / "saved_by_0.1.pt")
    assert out == "passed\n"
    run_python(
        f"""
        import os, pickle, sys, torch
        os.chdir({str(tmp_path)!r})
        first = torch.device("cuda:0")
        for name in ("new.pt", "legacy.pt"):
            places = set()
            note_place = lambda storage, place: places.add(place) or storage
            state = torch.load(name, note_place, weights_only=name == "new.pt")
            assert places == {{"cpu", "cuda:0"}}
            assert state["devices"] == [first, first, torch.device("cuda")]
            assert state["model"]["weight"].tolist() == state["values"]
            model = torch.nn.Linear(3, 2)
            torch.optim.AdamW(model.parameters()).load_state_dict(state["optimizer"])
            seed, offset = state["random"].view(torch.int64).tolist()
            assert (seed, offset > 0, offset % 4) == (1, True, 0)  # as CUDA's generator demands
        assert pickle.load(open("arguments.pickle", "rb")).device == first
        if hasattr(torch.jit, "load"):
            assert torch.jit.load("scripted.pt", "cpu").weight.tolist() == state["values"]
            assert 'torch.device("cuda:0")' in torch.jit.load("traced.pt", "cpu").code
        assert "torch_ponte" not in sys.modules
        """,
        TORCH_DEVICE_BACKEND_AUTOLOAD="0",
    )


@host_only
@pytest.mark.slow
def test_lightning_loads_a_cuda_checkpoint_onto_the_device(run):
    assert run(SCRIPTS / "lightning_style.py")[0] == "True True cuda:0\n"


VENDORS = {
    "tpu": ("TORCH_TPU_LAUNCH_BLOCKING", "TORCH_TPU_TIER3_COMPILATION_CACHE_ROOT"),
    "neuron": ("NEURON_LAUNCH_BLOCKING", "TORCH_NEURONX_NEFF_CACHE_DIR"),
}


@host_only
@pytest.mark.parametrize("style", VENDORS)
def test_a_vendors_script(run, style):
    variables = dict(zip(VENDORS[style], ("1", "vendor cache"), strict=True))
    script = SCRIPTS / f"{style}_style.py"
    out, err = run("--as", style.upper(), script, PONTE_CACHE_DIR="", **variables)
    assert out == "passed\n"
    assert NO_WORK not in err


@host_only
def test_torchtpus_launch_variables_are_printed_for_a_shell(run):
    out, err = run("--as", "tpu", "-m", "torch.tpu.distributed", PONTE_DEVICE_COUNT="3")
    assert out == "WORLD_SIZE=3\nNODE_RANK=0\n"
    assert "Warning" not in err


@host_only
@pytest.mark.parametrize(("style", "backend"), [("cuda", "nccl"), ("tpu", "tpu_dist")])
@pytest.mark.slow
def test_torchruns_workers(run, style, backend):
    script = SCRIPTS / "ranks_style.py"
    out, err = run(f"--as={style}", *TORCHRUN, "--nproc-per-node=2", script, style, backend)
    assert out == "passed\n" * 2
    assert NO_WORK not in err


@host_only
def test_an_installed_vendor_package_is_not_shadowed(run, tmp_path):
    (tmp_path / "torch_neuronx.py").write_text("print('the real one')")
    (tmp_path / "idle.py").write_text("import torch, torch_neuronx; torch.neuron.get_device_name()")
    out, err = run("--as", "neuron", "idle.py")
    assert out == "the real one\n"
    assert NO_WORK in err


@host_only
def test_arguments_and_the_exit_status_pass_through(run, tmp_path):
    (tmp_path / "-echo.py").write_text("import sys; print(sys.argv, __name__); sys.exit(7)")
    words = ["-echo.py", "--as", "tpu", "-h", "--", "a b", "$HOME", "-m"]
    out, err = run("--", *words, status=7)
    assert out == f"{words} __main__\n"
    assert NO_WORK not in err


@host_only
def test_signals_pass_through(tmp_path):
    (script := tmp_path / "waiting.py").write_text(
        """
import signal, time
signal.signal(signal.SIGINT, lambda *_: print("interrupted", flush=True))
print("ready", flush=True)
time.sleep(100)
"""
    )
    with subprocess.Popen([*PONTE, script], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "interrupted\n"
        process.terminate()
        assert (process.wait(60), process.stdout.read()) == (-signal.SIGTERM, "")


@host_only
def test_what_cannot_start_says_why(run):
    assert "there is no script 'no\\x1bne.py'" in run("no\x1bne.py", status=1)[1]
    _, err = run("-m", "this", status=1, PONTE_TARGET="abacus")
    assert err.startswith('ponte: PONTE_TARGET is "abacus"')


def test_nothing_is_remapped_outside_it():
    assert "torch_neuronx" not in sys.modules
    assert not hasattr(torch, "tpu")
    assert not torch.ones(1).to("ponte").is_cuda
    assert torch.zeros is torch._C._VariableFunctions.zeros
