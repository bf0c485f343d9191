"""Finding and loading plugins, and what the user sees when that or a compile goes wrong."""

import importlib.util
import os
import pty
import subprocess
import sys

import pytest
import torch
from support import TARGET, run_python


def test_each_failure_to_start_names_its_cause(shim, tmp_path):
    (tmp_path / "text.so").write_text("not a library, though long enough to be read as one" * 9)
    cases = {
        str(tmp_path / "missing.so"): "there is no PJRT plugin at .*missing.so",
        str(tmp_path / "text.so"): "does not load: .*invalid ELF header",
        torch._C.__file__: "is not a PJRT plugin: it does not export GetPjrtApi",
        shim["PONTE_TARGET"]: r"has PJRT API version 1\.\d+; Ponte needs 0\.54",
    }
    for name, package in {" TPU": "libtpu", "neuron": "libneuronxla"}.items():
        if importlib.util.find_spec(package) is None:
            cases[name] = f"is not installed: pip install {package}"
    run_python(
        f"""
        import os, pytest, torch
        for target, cause in {cases!r}.items():
            os.environ["PONTE_TARGET"] = target
            with pytest.raises(RuntimeError, match=cause):
                torch.ones(1, device="ponte")
        """,
        **shim,
        SHIM_VERSION="1",
    )


def test_a_compiler_error_is_raised_and_the_device_goes_on(shim):
    run_python(
        """
        import os, pytest, torch
        x = torch.arange(3.0).to("ponte")
        os.environ["SHIM_PROGRAM"] = "func.func @main() { stablehlo.abracadabra }"
        lost = x + 1
        with pytest.raises(RuntimeError, match="(?s)compiler rejected.*abracadabra"):
            lost.cpu()
        del os.environ["SHIM_PROGRAM"]
        tainted, clean = lost * x, x * x
        assert clean.tolist() == [0, 1, 4]
        with pytest.raises(RuntimeError, match="compiler rejected"):
            tainted.cpu()
        torch.ponte.synchronize()
        assert (x + 1).tolist() == [1, 2, 3]
        """,
        **shim,
    )


@pytest.mark.compiles_long
def test_a_long_compile_gives_one_notice_on_a_terminal_and_holds_up_no_python(shim):
    program = """if True:
        import os, threading, torch
        x = torch.ones(3).to("ponte")
        with torch.ponte.eager_mode("strict"):
            y = x + 1
        reader = threading.Thread(target=y.cpu)
        reader.start()
        reader.join(0.2)
        assert reader.is_alive() and x.tolist() == [1, 1, 1]
        reader.join()
        """
    screen, terminal = pty.openpty()
    environment = {**os.environ, **shim, "SHIM_DELAY": "5"}
    piped = subprocess.Popen(
        [sys.executable, "-c", program], env=environment, stderr=subprocess.PIPE
    )
    shown = subprocess.run([sys.executable, "-c", program], env=environment, stderr=terminal)
    assert (piped.communicate()[1], piped.returncode, shown.returncode) == (b"", 0, 0)
    os.set_blocking(screen, False)
    notice = b"ponte: compiling new graphs; they are cached for the next time"
    assert os.read(screen, 4096).splitlines() == [notice]


def test_the_plugin_logs_its_steps_only_if_asked(monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)  # importing JAX sets it
    program = """
        import ctypes, torch
        torch.ones(1, device="ponte").item()
        print(bool(ctypes.CDLL(None).getenv(b"TF_CPP_MIN_LOG_LEVEL")))
        """
    quiet, asked = run_python(program), run_python(program, TF_CPP_MIN_LOG_LEVEL="0")
    assert (quiet.stdout, quiet.stderr) == ("False\n", "")
    assert asked.stdout == "True\n"
    assert asked.stderr


def test_auto_is_the_chip_or_else_the_host():
    done = run_python("import torch; print(torch.ponte.get_device_name())", PONTE_TARGET="auto")
    assert done.stdout.startswith("host (" if TARGET == "xla-cpu" else f"{TARGET} (")


def test_random_bits_and_half_roundings_are_the_hosts():
    program = """
        import torch
        torch.manual_seed(2**40 + 5)
        generator = torch.Generator("ponte").manual_seed(1)
        generator.set_offset(4 * (2**32 - 3))
        x = torch.linspace(-3, 3, 300).bfloat16().to("ponte")
        print(
            torch.rand(7, 3, device="ponte").tolist(),
            torch.randint(2**62, (21,), device="ponte", generator=generator).tolist(),
            (((x * 1.37 + 0.3) * x - 0.77) * x).tolist(),
        )
        """
    assert run_python(program).stdout == run_python(program, PONTE_TARGET="host").stdout
