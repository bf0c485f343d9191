"""What the host's planner joins: the passes over a row, and a product with its prologue."""

import pytest
import torch
import torch.nn.functional as F
from support import host_only

pytestmark = host_only


def rms_norm(x):
    wide = x.float()
    return x[0] * (wide * (wide.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt()).to(x.dtype)


def centered_in_place(x):
    return x.sub_(x.mean(-1, keepdim=True)).div_(x.abs().amax(-1, keepdim=True) + 1)


def overwrites_what_another_row_reads(x):
    totals = x.T.reshape(x.shape).sum(-1, keepdim=True)
    return x.add_(totals)


def reads_other_rows(x):
    shifted = x - x.amax(-1, keepdim=True)
    totals = shifted.sum(-1, keepdim=True)
    return shifted[1:] * totals[:-1] + shifted[:1]


def uses_part_of_each_row(x):
    shifted = (x - x.amax(-1, keepdim=True)).exp()
    return shifted[:, 2::2] / shifted.sum(-1, keepdim=True)


def replaces_a_value_and_its_clone(x):
    x.sub_(x.amax(-1, keepdim=True))
    twin, ramp = x.clone(), torch.arange(x.numel(), device=x.device).view(x.shape) % 5
    torch.add(ramp.to(x.dtype), x.sum(-1, keepdim=True) * 0, out=twin)
    torch.mul(twin, 2, out=x)
    return torch.stack([twin, x])


ROW_FUNCTIONS = [
    lambda x: x.softmax(-1),
    lambda x: x.log_softmax(-1),
    lambda x: F.layer_norm(x, x.shape[1:], x[0], x[1]),
    lambda x: torch.stack(torch.var_mean(x, -1)),
    *(rms_norm, centered_in_place, overwrites_what_another_row_reads),
    *(reads_other_rows, uses_part_of_each_row, replaces_a_value_and_its_clone),
]


@pytest.mark.parametrize("function", ROW_FUNCTIONS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(2500, 7), (171, 171), (67, 1030), (33, 70_000)])
def test_a_row_step_gives_the_bits_of_its_parts(function, dtype, shape):
    """Under the profiler, each part runs by itself."""
    x = torch.randn(shape, dtype=dtype)
    together = function(x.to("ponte")).cpu()
    with torch.profiler.profile():
        apart = function(x.to("ponte")).cpu()
    assert together.equal(apart)
    if dtype == torch.float32:
        torch.testing.assert_close(together, function(x), rtol=1e-3, atol=1e-3)


def peak_bytes_of(function):
    torch.ponte.synchronize()
    torch.ponte.reset_peak_memory_stats()
    before = torch.ponte.memory_stats()["active_bytes.all.current"]
    result = function().cpu()
    return result, torch.ponte.memory_stats()["active_bytes.all.peak"] - before


def test_a_softmax_of_halves_never_stores_its_floats():
    x = torch.randn(1024, 1024, dtype=torch.bfloat16).to("ponte")
    assert peak_bytes_of(lambda: x.softmax(-1))[1] < 1.1 * x.nbytes


@pytest.mark.parametrize("rows", [1, 5, 40])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int32])
def test_a_product_reads_int8_weights_where_they_lie(rows, dtype):
    """As torchao writes it. In strict mode, the converted weights are stored."""
    experts = torch.randint(-128, 128, (2, 2048, 1000), dtype=torch.int8).to("ponte")
    x = torch.randint(-9, 9, (rows, 1000), dtype=torch.int8).to("ponte")
    x = (x / 7).to(dtype) if dtype.is_floating_point else x

    def layer():
        return torch.mm(x.to(dtype), experts[1].t().to(dtype)) * 3

    fused, peak = peak_bytes_of(layer)
    assert peak < experts[1].nbytes
    with torch.ponte.eager_mode("strict"):
        assert fused.equal(layer().cpu())
    expected = x.cpu().double() @ experts[1].cpu().double().T * 3
    assert (fused - expected).norm() <= (
        4e-3 if dtype == torch.bfloat16 else 1e-6
    ) * expected.norm()


@pytest.mark.parametrize("rows", [1, 40])
def test_a_product_of_bytes_widens_neither(rows):
    x, weights = (torch.randint(-128, 128, (n, 1000), dtype=torch.int8) for n in (rows, 2048))
    on_device = x.to("ponte"), weights.to("ponte").T
    product, peak = peak_bytes_of(lambda: torch._int_mm(*on_device))
    assert product.equal(x.int() @ weights.int().T)
    assert peak < weights.nbytes


def test_a_conversion_that_is_kept_or_whose_source_changes():
    weights = torch.randint(-128, 128, (64, 48), dtype=torch.int8)

    def program(weights):
        converted = weights.float()
        weights.add_(1)
        return torch.eye(64, device=weights.device) @ converted, converted, weights

    for got, wanted in zip(program(weights.to("ponte")), program(weights), strict=True):
        assert got.cpu().equal(wanted)
