"""Time the host's matrix products beside PyTorch's, and beside the processor's own limits.

A limit is a loop of bench/limits.c on every thread: multiply-adds in registers, or a read of as
many bytes as the matrix has. The three take turns, and each share is the median over those turns.
"""

import ctypes
import mmap
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
import torch_ponte  # noqa: F401

ROUNDS = 15
THREADS = torch.get_num_threads()
# rows, depth, columns, and whether the right factor is transposed, as a linear layer's weight is
SHAPES = [
    (2048, 2048, 2048, False),
    (2048, 2048, 2048, True),
    (3001, 1023, 1537, True),
    (1, 8192, 16384, True),
    (1, 8192, 16384, False),
]

Rate = Callable[[], float]


def load_limits(folder: str) -> ctypes.CDLL:
    source, library = Path(__file__).with_name("limits.c"), Path(folder, "limits.so")
    flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, source, "-o", library], check=True)
    limits = ctypes.CDLL(str(library))
    limits.multiply_add.restype = limits.read_all.restype = ctypes.c_double
    return limits


def on_every_thread(loop: Callable[[int], float]) -> Rate:
    pool = ThreadPoolExecutor(THREADS)

    def rate() -> float:
        start = time.perf_counter()
        return sum(pool.map(loop, range(THREADS))) / (time.perf_counter() - start)

    return rate


def arithmetic_limit(limits: ctypes.CDLL) -> Rate:
    rounds = ctypes.c_int64(10_000_000)
    return on_every_thread(lambda _: limits.multiply_add(rounds, ctypes.byref(ctypes.c_float())))


def memory_limit(limits: ctypes.CDLL, count: int) -> Rate:
    pages = mmap.mmap(-1, 4 * count, mmap.MAP_PRIVATE)
    pages.madvise(mmap.MADV_HUGEPAGE)  # as Ponte asks for its own
    parts = torch.frombuffer(pages, dtype=torch.float32).fill_(1).chunk(THREADS)

    def read(i: int) -> float:
        data, length = ctypes.c_void_p(parts[i].data_ptr()), ctypes.c_int64(len(parts[i]))
        return float(limits.read_all(data, length, ctypes.byref(ctypes.c_float())))

    return on_every_thread(read)


def product(a: torch.Tensor, b: torch.Tensor, work: int) -> Rate:
    def rate() -> float:
        start = time.perf_counter()
        (a @ b)[0, 0].item()
        return work / (time.perf_counter() - start)

    return rate


def compare(limits: ctypes.CDLL, rows: int, depth: int, columns: int, transposed: bool) -> str:
    a = torch.randn(rows, depth)
    b = torch.randn(columns, depth).T if transposed else torch.randn(depth, columns)
    if rows == 1:
        work, unit, limit = 4 * b.numel(), "GB/s", memory_limit(limits, b.numel())
    else:
        work, unit, limit = 2 * rows * b.numel(), "GFLOP/s", arithmetic_limit(limits)
    runners = [limit, product(a.to("ponte"), b.to("ponte"), work), product(a, b, work)]

    def take_turn(runner: Rate) -> float:
        time.sleep(0.05)  # lets the last runner's threads stop spinning
        runner()
        return runner()

    turns = [[take_turn(runner) for runner in runners] for _ in range(ROUNDS)]
    shares = [statistics.median(turn[i] / turn[0] for turn in turns) for i in (1, 2)]
    name = f"{rows} x {depth} x {columns}{', transposed' if transposed else ''}"
    best = statistics.median(turn[0] for turn in turns) / 1e9
    return f"{name:34}{best:7.0f} {unit:8}{shares[0]:7.0%}{shares[1]:9.0%}"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        limits = load_limits(folder)
    print(f"{'float32 product':34}{'limit':>7}{'Ponte':>16}{'PyTorch':>9}")
    for shape in SHAPES:
        print(compare(limits, *shape), flush=True)


if __name__ == "__main__":
    main()
