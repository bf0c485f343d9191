import os
import subprocess
import sys
from pathlib import Path

import pytest
import strict
from support import TARGET

LIBRARIES = {
    "xla-cpu": "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so",
    "cuda": "jax_plugins/xla_cuda*/xla_cuda_plugin.so",
}

collect_ignore_glob = [] if TARGET in LIBRARIES else ["test_*.py"]


@pytest.fixture(scope="session")
def real_plugin():
    return next(found for folder in sys.path for found in Path(folder).glob(LIBRARIES[TARGET]))


@pytest.fixture(scope="session")
def shim_library(real_plugin, tmp_path_factory):
    """It has the real plugin's file name, so that it gets that vendor's table."""
    here, library = Path(__file__).parent, tmp_path_factory.mktemp("shim") / real_plugin.name
    includes = [f"-I{here.parents[1] / folder}" for folder in ("core", "include")]
    compiler = os.environ.get("CC", "cc")
    command = [compiler, "-shared", "-fPIC", *includes, here / "shim.c", "-o", library, "-ldl"]
    subprocess.run(command, check=True)
    return library


@pytest.fixture(scope="session")
def strict_libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("strict")
    return {vendor: strict.build(vendor, folder) for vendor in strict.FILE_NAMES}


@pytest.fixture
def shim(shim_library, real_plugin, tmp_path):
    """The variables that select shim.c, with a cache of its own."""
    return {
        "PONTE_TARGET": str(shim_library),
        "SHIM_PLUGIN": str(real_plugin),
        "PONTE_CACHE_DIR": str(tmp_path),
    }
