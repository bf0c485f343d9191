"""Padding to a few fixed sizes, for targets that compile each new shape."""

from collections.abc import Iterable

import torch


def pad_to_bucket(
    x: torch.Tensor, buckets: Iterable[int], dim: int = -1, value: float = 0
) -> torch.Tensor:
    """`x`, padded at the end of `dim` to the smallest of `buckets` that holds it.

    Pad on the CPU, before moving to the device, or the padding itself compiles for each size. The
    model must ignore the padding, so pad its attention mask too, and cut its result back.
    """
    size, sizes = x.size(dim), sorted(buckets)
    bucket = next((bucket for bucket in sizes if bucket >= size), None)
    if bucket is None:
        raise ValueError(f"dimension {dim} has size {size}, which fits none of the buckets {sizes}")
    if bucket == size:
        return x
    shape = list(x.shape)
    shape[dim] = bucket - size
    return torch.cat([x, x.new_full(shape, value)], dim)
