"""A program that asks for no accelerator cannot tell that Ponte is installed."""

import re
from pathlib import Path

import pytest
import torch
from support import host_only, run_python

pytestmark = [
    host_only,
    pytest.mark.slow,
    pytest.mark.skipif(torch.cuda.is_available(), reason="beside a GPU, Ponte steps aside"),
]

PROGRAMS = sorted((Path(__file__).parent / "programs").glob("*.py"))
# Times and processes in PyTorch's logs.
STAMPS = re.compile(r"^[A-Z]\d{4} [\d:.]+ +\d+ |\d{4}-\d\d-\d\d [\d:]+ \d+:\d+", re.MULTILINE)


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_it_prints_the_same_and_never_starts_the_device(program, tmp_path):
    def run(is_installed):
        (folder := tmp_path / str(is_installed)).mkdir()
        done = run_python(
            f"""
            import runpy, sys
            sys.argv[1:] = [{str(folder)!r}]
            runpy.run_path({str(program)!r}, run_name="__main__")
            import torch
            assert hasattr(torch, "ponte") == {is_installed}
            assert not {is_installed} or not torch.ponte.is_initialized()
            """,
            PONTE_TARGET="",
            PONTE_DEVICE_COUNT="",
            TORCH_DEVICE_BACKEND_AUTOLOAD=str(int(is_installed)),
            TORCHINDUCTOR_CACHE_DIR=str(tmp_path / "inductor"),
            TORCHINDUCTOR_COMPILE_THREADS="1",
            GLOO_SOCKET_IFNAME="lo",
            HF_HUB_OFFLINE="1",
        )
        assert done.stdout
        return done.stdout, STAMPS.sub("", done.stderr)

    assert run(True) == run(False)
