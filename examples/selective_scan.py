"""A recurrence, which fusion cannot help: Mamba's selective scan, with its body in a C file.

It verifies the body, and times it against the reference. The gradient is the reference's.
"""

from pathlib import Path
from typing import Any

import torch
import torch_ponte
from torch import Tensor

TILE_CHANNELS = 32  # as in the C file


def result_of(u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """Checks the shapes, which the body trusts. Tracing this is quicker than tracing the loop."""
    (batch, length, channels), states = u.shape, a.shape[-1]
    shapes = [u.shape, (channels, states), (batch, length, states), (batch, length, states)]
    if [x.shape for x in (delta, a, b, c)] != shapes:
        raise ValueError(f"delta, a, b and c must have the shapes {shapes}")
    return u.new_empty(u.shape)


@torch_ponte.kernel("example::selective_scan")
def selective_scan(u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    result_of(u, delta, a, b, c)
    state, outputs = u.new_zeros(u.shape[0], *a.shape), []
    for t in range(u.shape[1]):
        step = delta[:, t, :, None]
        state = (step * a).exp() * state + step * u[:, t, :, None] * b[:, t, None]
        outputs.append((state * c[:, t, None]).sum(-1))
    return torch.stack(outputs, 1)


def grid(u: Tensor, *_: Any) -> tuple[int, int]:
    return u.shape[0], -(-u.shape[2] // TILE_CHANNELS)


selective_scan.register_fake(result_of)
selective_scan.register_c(
    Path(__file__).with_suffix(".c"),
    grid=grid,
    scratch_bytes=lambda u, delta, a, *_: 2 * TILE_CHANNELS * a.shape[1] * 8,
    dtypes=[torch.float32, torch.float64, torch.bfloat16],
)


def example(batch: int, length: int, channels: int, states: int) -> list[Tensor]:
    u, (b, c) = torch.randn(batch, length, channels), torch.randn(2, batch, length, states)
    return [u, torch.rand_like(u) / 4, -torch.rand(channels, states) * 4, b, c]


def main() -> None:
    torch.manual_seed(0)
    print("Cases verified:", selective_scan.verify(*example(2, 9, 40, 4)))
    for sizes in [(1, 1024, 256, 16), (4, 512, 1536, 16)]:
        seconds = selective_scan.benchmark(*example(*sizes))
        times = ", ".join(f"{name} {value * 1e3:.1f} ms" for name, value in seconds.items())
        speedup = seconds["reference"] / seconds["c"]
        print(f"Batch, length, channels, states {sizes}: {times}; {speedup:.1f} times as fast")


if __name__ == "__main__":
    main()
