"""Time the host's matrix products beside PyTorch's, and beside the processor's own limits.

The three take turns, and each share is the median over those turns.
"""

import statistics
import time

import limits
import torch
import torch_ponte  # noqa: F401
from limits import Rate

ROUNDS = 15
# rows, depth, columns, and whether the right factor is transposed, as a linear layer's weight is
SHAPES = [
    (2048, 2048, 2048, False),
    (2048, 2048, 2048, True),
    (3001, 1023, 1537, True),
    (1, 8192, 16384, True),
    (1, 8192, 16384, False),
]


def product(a: torch.Tensor, b: torch.Tensor, work: int) -> Rate:
    def rate() -> float:
        start = time.perf_counter()
        (a @ b)[0, 0].item()
        return work / (time.perf_counter() - start)

    return rate


def compare(rows: int, depth: int, columns: int, transposed: bool) -> str:
    a = torch.randn(rows, depth)
    b = torch.randn(columns, depth).T if transposed else torch.randn(depth, columns)
    if rows == 1:
        work, unit, limit = b.nbytes, "GB/s", limits.memory(b.nbytes)
    else:
        work, unit, limit = 2 * rows * b.numel(), "GFLOP/s", limits.arithmetic()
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
    print(f"{'float32 product':34}{'limit':>7}{'Ponte':>16}{'PyTorch':>9}")
    for shape in SHAPES:
        print(compare(*shape), flush=True)


if __name__ == "__main__":
    main()
