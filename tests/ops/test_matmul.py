"""Products of matrices and vectors."""

import math

import pytest
import torch
from support import FLOATS, INTEGERS, assert_same, check, check_raises, copies, host_only

PRODUCTS = {
    "dot": [(5,), (5,)],
    "vdot": [(5,), (5,)],
    "mv": [(3, 5), (5,)],
    "mm": [(3, 5), (5, 4)],
    "bmm": [(2, 3, 5), (2, 5, 4)],
}
SUMS = {
    "addmv": [(3,), (3, 5), (5,)],
    "addmm": [(3, 4), (3, 5), (5, 4)],
    "baddbmm": [(2, 3, 4), (2, 3, 5), (2, 5, 4)],
    "addbmm": [(3, 4), (2, 3, 5), (2, 5, 4)],
}
SHAPES = PRODUCTS | SUMS


def operands(name, dtype=torch.float32):
    """Small integers, whose products are exact in any order."""
    return [torch.randint(-3, 4, shape).to(dtype) for shape in SHAPES[name]]


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
@pytest.mark.parametrize("name", SHAPES)
def test_dtypes(name, dtype):
    factors = {"beta": 2, "alpha": 3} if name in SUMS else {}
    check(getattr(torch, name), *operands(name, dtype), **factors)


@pytest.mark.parametrize("name", SHAPES)
def test_gradients_of_transposed_operands(name):
    args = [torch.randn(s[::-1]).permute(*range(len(s))[::-1]) for s in SHAPES[name]]
    check(getattr(torch, name), *(x.requires_grad_() for x in args))


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("emptied", [2, 3, 5])
def test_empty(name, emptied):
    shapes = [[0 if size == emptied else size for size in shape] for shape in SHAPES[name]]
    check(getattr(torch, name), *map(torch.randn, shapes))


@pytest.mark.parametrize("name", SUMS)
def test_addends(name):
    function = getattr(torch, name)
    addend, x, y = operands(name)
    check(function, addend[..., :1], x, y, beta=0.5, alpha=-1.5)
    check(function, torch.tensor(2.0), x, y)
    check(function, torch.full_like(addend, math.nan), x, y, beta=0)
    check(function, addend, x, y, out=torch.empty(0))
    check(getattr(torch.Tensor, name + "_"), addend, x, y, alpha=2)


def test_an_empty_product_ignores_alpha():
    check(torch.addmm, torch.randn(3, 4), torch.ones(3, 0), torch.ones(0, 4), alpha=math.inf)


def test_addr():
    check(torch.addr, torch.randn(3, 4), torch.randn(3), torch.randn(4), beta=0.5, alpha=2)


def test_linear_and_matmul():
    x, weight, bias = (torch.randn(s, requires_grad=True) for s in [(2, 3, 5), (4, 5), (4,)])
    check(torch.nn.functional.linear, x, weight, bias)
    check(torch.bmm, x, weight.detach().T.expand(2, 5, 4))


@pytest.mark.parametrize("name", SHAPES)
def test_errors(name):
    function = getattr(torch, name)
    *rest, x, y = operands(name)
    check_raises(function, *rest, x[..., :1], y)
    check_raises(function, *rest, x, y[None])
    check_raises(function, *rest, x, y.double())
    check_raises(function, *operands(name, torch.bool))
    if rest:
        check_raises(function, torch.zeros(7), x, y)
    if x.dim() == 3:
        check_raises(function, *rest, x[:1], y)


def test_a_large_product_sees_a_weight_that_changed_in_place():
    def program(x, weight):
        sums = []
        for _ in range(3):
            sums.append((x @ weight)[5, 5].item())
            weight.neg_()[0, 0].item()
        return sums

    check(program, torch.ones(1024, 4096), torch.ones(4096, 256))


def test_bytes_are_summed_in_int32():
    x, y = (torch.randint(-128, 128, (20, 600), dtype=torch.int8) for _ in range(2))
    check(torch._int_mm, x, y.t())
    check(torch._int_mm, x.to(torch.uint8), y.t())
    check_raises(torch._weight_int8pack_mm, x[:, :32].float(), y[:, :32], torch.ones(20))
    check_raises(torch._int_mm, x.int(), y.t().int())
    check(
        torch._weight_int8pack_mm, x[:, :32].float(), y[:, :32].contiguous(), torch.arange(20) / 8
    )


@pytest.mark.parametrize("use_gelu", [False, True])
def test_an_activation_after_the_sum(use_gelu):
    check(torch._addmm_activation, *operands("addmm"), beta=0.5, alpha=0.25, use_gelu=use_gelu)


def test_halves_can_keep_their_float32_sums():
    addend, x, y = (torch.randn(shape).bfloat16() for shape in SHAPES["addmm"])
    expected = x.float() @ y.float(), torch.addmm(addend.float(), x.float(), y.float(), beta=2)
    addend, x, y = copies((addend, x, y), "ponte")
    got = torch.mm(x, y, torch.float32), torch.addmm(addend, x, y, torch.float32, beta=2)
    assert_same(got, expected)


@host_only
def test_a_large_bilinear_layer_goes_in_turns():
    shapes = (2100, 2), (2100, 50), (45, 2, 50)
    operands = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    check(torch.nn.functional.bilinear, *operands)


def test_an_addend_of_rank_zero_widens_an_outer_product():
    check(torch.addr, torch.tensor(0.1, dtype=torch.float64), torch.randn(3), torch.randn(4))
