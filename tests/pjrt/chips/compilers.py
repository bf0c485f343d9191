"""Each chip's real compiler, in a process of its own, since a compiler may crash."""

import dataclasses
import subprocess
from pathlib import Path

COMPILED = "compiled"

# A GpuTargetConfigProto, with the figures of an H100 SXM.
_H100 = """
    platform_name: "CUDA"
    runtime_version { major: 13 }
    device_description_str: "NVIDIA H100 80GB HBM3"
    gpu_device_info {
        cuda_compute_capability { major: 9 feature_extension: ACCELERATED_FEATURES }
        core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
        device_memory_size: 85000000000 memory_bandwidth: 3350000000000 l2_cache_size: 52428800
        threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
        thread_dim_limit_x: 1024 thread_dim_limit_y: 1024 thread_dim_limit_z: 64
        block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
        registers_per_block_limit: 65536 registers_per_core_limit: 65536
        shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
        shared_memory_per_core: 233472
    }
    """


@dataclasses.dataclass(frozen=True)
class Chip:
    vendor: str
    plugin: str  # below the folder that its packages are installed in
    topology: tuple  # as compile_ahead takes it


CHIPS = {
    "h100": Chip(
        "cuda",
        "jax_plugins/xla_cuda13/xla_cuda_plugin.so",
        ("", "topology=1x1x4", f"target_config={_H100}"),
    ),
    "tpu": Chip("tpu", "libtpu/libtpu.so", ("v5e:2x2",)),
}


class Compiler:
    """`program` is compile_ahead. What the plugin logs goes to `folder`."""

    def __init__(self, chip, program, packages, folder):
        self._command = [program, packages / chip.plugin, *chip.topology]
        if chip.vendor == "tpu":
            self._command[:0] = [Path(__file__).parents[1] / "isolate_libtpu.sh", folder / "logs"]
        self._log, self._process = folder / "compiler.log", None

    def _start(self):
        with self._log.open("w") as log:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(
                self._command, stdin=pipe, stdout=pipe, stderr=log, text=True, errors="replace"
            )
        if (answer := self._process.stdout.readline().strip()) != "ready":
            raise SystemExit(f"The compiler did not start: {answer}\n{self._log.read_text()}")

    def verdict_on(self, module):
        """COMPILED, or the reason why not."""
        if not self._process:
            self._start()
        print(module.with_suffix(""), file=self._process.stdin, flush=True)
        if answer := self._process.stdout.readline().strip():
            return answer
        status = self.close()
        fatal = [x for x in self._log.read_text(errors="replace").splitlines() if x[:1] == "F"]
        return f"crashed with status {status}. {' '.join(fatal[:1])}"

    def close(self):
        process, self._process = self._process, None
        if process:
            process.communicate()
        return process and process.returncode
