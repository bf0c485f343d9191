"""Kernels for the tests."""

import itertools

import torch
import torch_ponte
from support import TARGET
from torch import Tensor

_numbers = itertools.count()

AXPY_C = """
#include <ponte/kernel.h>

void axpy(const pn_tile *tile, pn_in x, pn_in y, double alpha, pn_out z) {
    const pn_element *xs = pn_row(x, tile->index[0]), *ys = pn_row(y, tile->index[0]);
    pn_element *zs = pn_row(z, tile->index[0]);
    for (int64_t j = 0; j < pn_columns(x); j++)
        pn_set(zs + j, alpha * pn_get(xs + j * pn_step(x)) + pn_get(ys + j * pn_step(y)));
}
"""
AXPY_STABLEHLO = """
func.func @main(%x: $x, %y: $y, %alpha: $alpha) -> $out0 {
  %0 = stablehlo.broadcast_in_dim %alpha, dims = [] : ($alpha) -> $x
  %1 = stablehlo.multiply %0, %x : $x
  %2 = stablehlo.add %1, %y : $x
  return %2 : $out0
}
"""


def define(reference, **options):
    """Under a name of its own."""
    return torch_ponte.kernel(f"test{next(_numbers)}::{reference.__name__}", **options)(reference)


def rows(x, *_, **__):
    return x.shape[:-1].numel()


def is_float32(x, *_):
    return x.dtype == torch.float32


def new_axpy(c=AXPY_C, stablehlo=AXPY_STABLEHLO, **options):
    """With a body for this target. `calls` counts its reference's, on real tensors."""

    def axpy(x: Tensor, y: Tensor, alpha: float = 2.0) -> Tensor:
        kernel.calls += type(x) is Tensor and x.device.type == "ponte"
        return alpha * x + y.view(x.shape)

    kernel = define(axpy)
    kernel.calls = 0
    if TARGET == "host":
        kernel.register_c(c, grid=rows, **options)
    else:
        kernel.register_stablehlo(stablehlo, **{"when": is_float32, **options})
    return kernel


def operands(*shape):
    return [torch.randn(shape).to("ponte") for _ in range(2)]
