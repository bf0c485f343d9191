"""The strict plugins, which vendor.h describes."""

import importlib.resources
import os
import subprocess
from pathlib import Path

# Ponte knows a vendor by its plugin's file name.
FILE_NAMES = {"neuron": "libneuronpjrt.so", "tpu": "libtpu.so", "cuda": "xla_cuda_plugin.so"}


def build(vendor, folder):
    """Returns the library's path."""
    package = Path(str(importlib.resources.files("xla_plugins.xla_cpu_pjrt")))
    here, library = Path(__file__).parent, Path(folder).absolute() / FILE_NAMES[vendor]
    library.parent.mkdir(parents=True, exist_ok=True)
    sources = [here / f"{name}.c" for name in ("proxy", "compile", "cpu", "job", "module", vendor)]
    options = ["-shared", "-fPIC", "-fvisibility=hidden", "-D_GNU_SOURCE", f"-I{package}/include"]
    options.append(f'-DXLA_CPU_PLUGIN="{package}/xla_cpu_pjrt.so"')
    compiler = os.environ.get("CC", "cc")
    subprocess.run([compiler, *options, *sources, "-o", library, "-ldl"], check=True)
    return library
