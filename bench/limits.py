"""The processor's own limits, measured when asked: on a shared machine they keep changing."""

import ctypes
import functools
import mmap
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

Rate = Callable[[], float]
THREADS = torch.get_num_threads()


@functools.cache
def _loops() -> ctypes.CDLL:
    flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "limits.so")
        subprocess.run(["cc", *flags, Path(__file__).with_suffix(".c"), "-o", library], check=True)
        loops = ctypes.CDLL(str(library))
    loops.multiply_add.restype = loops.read_all.restype = ctypes.c_double
    return loops


def _on_every_thread(loop: Callable[[int], float]) -> Rate:
    pool = ThreadPoolExecutor(THREADS)

    def rate() -> float:
        start = time.perf_counter()
        return sum(pool.map(loop, range(THREADS))) / (time.perf_counter() - start)

    return rate


def arithmetic() -> Rate:
    """float32 operations a second, of multiply-adds in registers."""
    loop, rounds = _loops().multiply_add, ctypes.c_int64(10_000_000)
    return _on_every_thread(lambda _: loop(rounds, ctypes.byref(ctypes.c_float())))


def memory(size: int) -> Rate:
    """Bytes a second, of reading `size` of them."""
    pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    pages.madvise(mmap.MADV_HUGEPAGE)  # as Ponte asks for its own
    parts = torch.frombuffer(pages, dtype=torch.float32).fill_(1).chunk(THREADS)
    loop = _loops().read_all

    def read(i: int) -> float:
        data, length = ctypes.c_void_p(parts[i].data_ptr()), ctypes.c_int64(len(parts[i]))
        return float(loop(data, length, ctypes.byref(ctypes.c_float())))

    return _on_every_thread(read)


class _WeightCounter(TorchDispatchMode):  # type: ignore[no-untyped-call]
    size = 0

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op in (torch.ops.aten.mm.default, torch.ops.aten.addmm.default):
            self.size += args[-1].nbytes
        return op(*args, **(kwargs or {}))


def least_seconds_for(step: Callable[[], Any]) -> Callable[[], float]:
    """The time to do a step's products, or to read their right factors, whichever is longer."""
    weights = _WeightCounter()  # type: ignore[no-untyped-call]
    with FlopCounterMode(display=False) as products, weights:
        step()
    flops, compute, read = products.get_total_flops(), arithmetic(), memory(512 << 20)

    def warm(rate: Rate) -> float:
        rate()
        return rate()

    return lambda: max(flops / warm(compute), weights.size / warm(read))
