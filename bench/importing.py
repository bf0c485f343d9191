"""What Ponte adds to `import torch`: the time of its autoload, in a new process each round."""

import os
import statistics
import subprocess
import sys

ROUNDS = 15
PROGRAM = """
import os, time
start = time.perf_counter()
import torch
loaded, threads = time.perf_counter(), len(os.listdir("/proc/self/task"))
import _torch_ponte_autoload
_torch_ponte_autoload.autoload()
end = time.perf_counter()
assert hasattr(torch, "ponte")
print(loaded - start, end - loaded, len(os.listdir("/proc/self/task")) - threads)
"""


def measure() -> list[float]:
    environment = {**os.environ, "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment)
    return [float(word) for word in output.split()]


def main() -> None:
    own, added, threads = zip(*(measure() for _ in range(ROUNDS)), strict=True)
    torch_ms, ponte_ms = 1000 * statistics.median(own), 1000 * statistics.median(added)
    print(
        f"PyTorch takes {torch_ms:.0f} ms. Ponte adds {ponte_ms:.0f} ms ({ponte_ms / torch_ms:.1%};"
        f" from {1000 * min(added):.0f} to {1000 * max(added):.0f}) and {max(threads):.0f} threads."
    )


if __name__ == "__main__":
    main()
