import importlib.util
import os
import subprocess
from pathlib import Path

import pytest
from support import TARGET

collect_ignore_glob = [] if TARGET == "xla-cpu" else ["test_*.py"]


@pytest.fixture(scope="session")
def real_plugin():
    package = importlib.util.find_spec("xla_plugins.xla_cpu_pjrt")
    return Path(package.origin).with_name("xla_cpu_pjrt.so")


@pytest.fixture(scope="session")
def shim_library(tmp_path_factory):
    here, library = Path(__file__).parent, tmp_path_factory.mktemp("shim") / "shim.so"
    includes = [f"-I{here.parents[1] / folder}" for folder in ("core", "include")]
    compiler = os.environ.get("CC", "cc")
    command = [compiler, "-shared", "-fPIC", *includes, here / "shim.c", "-o", library, "-ldl"]
    subprocess.run(command, check=True)
    return library


@pytest.fixture
def shim(shim_library, real_plugin, tmp_path):
    """The variables that select shim.c, with a cache of its own."""
    return {
        "PONTE_TARGET": str(shim_library),
        "SHIM_PLUGIN": str(real_plugin),
        "PONTE_CACHE_DIR": str(tmp_path),
    }
