"""Custom kernels: one operator, with a reference in PyTorch and a tuned body for each target."""

from ._jax import jax_op
from ._kernel import KERNELS, kernel

__all__ = ["KERNELS", "jax_op", "kernel"]
