"""A custom kernel with a C body and a hand-written backward: Mamba-2's gated RMS normalization.

It is verified, and then trained through in eager and compiled modes, beside the plain formula on
the CPU. Exits with 1 if anything differs.
"""

import copy
import sys
from typing import Any

import torch
import torch.nn.functional as F
import torch_ponte
from torch import Tensor, nn

SOURCE = """
#include <ponte/kernel.h>

typedef struct row {
    const pn_element *data;
    int64_t step, length;
} row;

static row row_of(pn_in x, const pn_tile *tile) {
    return (row){pn_row(x, tile->index[0]), pn_step(x), pn_columns(x)};
}

#define LANES(x, j) pn_load((x).data + (j) * (x).step, (x).step, (x).length - (j))

static pn_real inverse_rms(row x, double eps) {
    pn_vector squares = pn_splat(0);
    for (int64_t j = 0; j < x.length; j += PN_LANES)
        squares = pn_fma(LANES(x, j), LANES(x, j), squares);
    return 1 / sqrt(pn_sum(squares) / x.length + eps);
}

void gated_norm(const pn_tile *tile, pn_in xs, pn_in gates, double eps, pn_out ys) {
    row x = row_of(xs, tile), gate = row_of(gates, tile);
    pn_element *y = pn_row(ys, tile->index[0]);
    pn_real scale = inverse_rms(x, eps);
    for (int64_t j = 0; j < x.length; j += PN_LANES) {
        pn_vector g = LANES(gate, j);
        pn_store(y + j, x.length - j, LANES(x, j) * scale * g * pn_logistic(g));
    }
}

void gated_norm_backward(const pn_tile *tile, pn_in grads, pn_in xs, pn_in gates, double eps,
                         pn_out grad_xs, pn_out grad_gates) {
    row grad = row_of(grads, tile), x = row_of(xs, tile), gate = row_of(gates, tile);
    pn_element *grad_x = pn_row(grad_xs, tile->index[0]);
    pn_element *grad_gate = pn_row(grad_gates, tile->index[0]);
    pn_real scale = inverse_rms(x, eps);
    pn_vector *grad_normal = tile->scratch, along = pn_splat(0);
    for (int64_t j = 0; j < x.length; j += PN_LANES) {
        pn_vector g = LANES(gate, j), s = pn_logistic(g), normal = LANES(x, j) * scale;
        pn_store(grad_gate + j, x.length - j, LANES(grad, j) * normal * s * (1 + g * (1 - s)));
        grad_normal[j / PN_LANES] = LANES(grad, j) * g * s;
        along = pn_fma(grad_normal[j / PN_LANES], normal, along);
    }
    pn_real shrink = pn_sum(along) / x.length * scale;
    for (int64_t j = 0; j < x.length; j += PN_LANES)
        pn_store(grad_x + j, x.length - j,
                 (grad_normal[j / PN_LANES] - LANES(x, j) * shrink) * scale);
}
"""
DTYPES = [torch.float32, torch.float64, torch.bfloat16, torch.float16]


def inverse_rms(x: Tensor, eps: float) -> Tensor:
    return torch.rsqrt(x.square().mean(-1, keepdim=True) + eps)


def formula(x: Tensor, gate: Tensor, eps: float) -> Tensor:
    if gate.shape != x.shape:  # so a body never meets such a call either
        raise ValueError("x and gate must have one shape")
    return x * inverse_rms(x, eps) * F.silu(gate)


gated_norm = torch_ponte.kernel("example::gated_norm")(formula)


@torch_ponte.kernel("example::gated_norm_backward")
def gated_norm_backward(grad: Tensor, x: Tensor, gate: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    scale, s = inverse_rms(x, eps), gate.sigmoid()
    normal, grad_normal = x * scale, grad * gate * s
    grad_x = (grad_normal - normal * (grad_normal * normal).mean(-1, keepdim=True)) * scale
    return grad_x, grad * normal * s * (1 + gate * (1 - s))


def rows(x: Tensor, *_: Any) -> int:
    return x.shape[:-1].numel()


def save(ctx: Any, inputs: Any, output: Tensor) -> None:
    *tensors, ctx.eps = inputs
    ctx.save_for_backward(*tensors)


def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return *gated_norm_backward(grad, *ctx.saved_tensors, ctx.eps), None


gated_norm.register_c(SOURCE, grid=rows, dtypes=DTYPES)
gated_norm.register_autograd(backward, setup_context=save)
gated_norm_backward.register_c(
    SOURCE, grid=rows, dtypes=DTYPES, scratch_bytes=lambda x, *_: 8 * x.shape[-1] + 64
)


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.up, self.down = nn.Linear(16, 200), nn.Linear(100, 16)

    def forward(self, x: Tensor) -> Any:
        norm = gated_norm if x.device.type == "ponte" else formula
        values, gate = self.up(x).chunk(2, -1)  # strided views, which are not copied
        return self.down(norm(values, gate, 1e-5))


def train(model: nn.Module, forward: Any, inputs: Tensor) -> Tensor:
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.5), []
    for _ in range(20):
        loss = F.mse_loss(forward(inputs), inputs.flip(-1))
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return torch.tensor(losses)


def main() -> int:
    torch.manual_seed(0)
    grad, x, gate = torch.randn(3, 4, 6, 50)
    print("Cases verified, forward:", gated_norm.verify(x, gate, 1e-5))
    print("Cases verified, backward:", gated_norm_backward.verify(grad, x, gate, 1e-5))

    original, inputs = Block(), torch.randn(64, 16)
    model = copy.deepcopy(original)
    expected, is_right = train(model, model, inputs), True
    for mode in ("eager", "compiled"):
        model = copy.deepcopy(original).to("ponte")
        compiled = torch.compile(model, backend="ponte", fullgraph=True)
        losses = train(model, model if mode == "eager" else compiled, inputs.to("ponte"))
        gap = (losses - expected).abs().max()
        print(f"Loss, {mode}: {losses[0]:.3f} to {losses[-1]:.3f}, within {gap:.0e} of the CPU's")
        is_right &= bool(gap < 1e-5 and losses[-1] < losses[0])

    seconds = gated_norm.benchmark(*torch.randn(2, 2048, 1024), 1e-5)
    print(f"The body is {seconds['reference'] / seconds['c']:.1f} times as fast as the reference.")
    return int(not is_right)


if __name__ == "__main__":
    sys.exit(main())
