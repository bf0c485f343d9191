"""Joining, padding and rearranging, and the tensors that are made from numbers."""

import pytest
import torch
import torch.nn.functional as F
from support import DTYPES, FLOATS, INTEGERS, assert_same, check, check_raises


def leaf(*sizes):
    return torch.randn(sizes).requires_grad_()


def channels_last(*sizes):
    return torch.randn(sizes).movedim(1, -1).contiguous().movedim(-1, 1).requires_grad_()


@pytest.mark.parametrize("dim", [0, 1, -1])
@pytest.mark.parametrize(
    "makers", [(leaf, leaf), (channels_last, channels_last), (channels_last, leaf), (leaf,) * 40]
)
def test_cat(makers, dim):
    check(torch.cat, [make(2, 3, 4, 5) for make in makers], dim)


def test_cat_promotes():
    for dtype in DTYPES:
        check(torch.cat, [torch.ones(2, 3, dtype=dtype), torch.ones(3, 1, dtype=torch.int8).T])
    check(lambda x, out: torch.cat([x, x], out=out), torch.arange(3), torch.empty(6))


def test_cat_skips_empty_vectors_but_for_their_dtype():
    nothing = torch.empty(0, dtype=torch.float64)
    check(torch.cat, [nothing, leaf(2, 3, 4), leaf(2, 0, 4), leaf(2, 1, 4)], -2)
    check(torch.cat, [nothing, nothing])


REARRANGEMENTS = [
    lambda x: F.pad(x, (1, 2, 0, 3), value=1),
    lambda x: F.pad(x, (-1, 2, 1, -2, 1, 0)),
    lambda x: F.pad(x, (-1, 0, 0, -1)),
    lambda x: (x.tril(), x.tril(-1), x.triu(2), x.triu(-100)),
    lambda x: (x.flip(-1), x.flip(0, 1), x.flip(())),
    lambda x: (x.roll(7), x.roll((-1, 13), (1, 3)), x.roll(4, 2)),
]


@pytest.mark.parametrize("function", REARRANGEMENTS)
def test_rearranging(function):
    for x in (leaf(2, 3, 4, 5), channels_last(2, 3, 4, 5), leaf(0, 3, 4, 5)):
        check(function, x)
    check(function, torch.randn(5, 4, 1, 2).permute(3, 2, 1, 0).expand(2, 3, 4, 5))
    for dtype in DTYPES:
        check(function, torch.randint(0, 3, (2, 3, 4, 5)).to(dtype))


def test_a_triangle_clears_nan():
    check(torch.Tensor.tril_, torch.full((3, 4), torch.nan))


@pytest.mark.parametrize("mode", ["reflect", "replicate"])
@pytest.mark.parametrize("amounts", [(2, 3), (-1, 2), (1, 0, 3, -1), (1, 2, 0, 1, 2, 2)])
def test_padding_with_own_elements(mode, amounts):
    spatial = (4,) * (len(amounts) // 2)
    for x in (channels_last(2, *spatial), leaf(0, 2, *spatial), channels_last(2, 3, *spatial)):
        check(F.pad, x, amounts, mode)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda x: torch.cat([x, x.T]),
        lambda x: torch.cat([x, x[0]]),
        lambda x: torch.cat([x[0, 0], x[0, 0]]),
        lambda x: torch.cat([x, x], 2),
        lambda x: torch.cat([x], out=x),
        lambda x: torch.cat([x], out=x.long()),
        lambda x: torch.constant_pad_nd(x, (1,)),
        lambda x: F.pad(x, (-5, 3)),
        lambda x: F.pad(x.byte(), (1, 1), value=300),
        lambda x: F.pad(x, (4, 0), "reflect"),
        lambda x: F.pad(x, (-2, -2), "replicate"),
        lambda x: x[0].tril(),
        lambda x: x.flip(0, 0),
        lambda x: torch.cat([empty := x.new_empty(0), x], out=empty),
        lambda x: x.roll((1, 2), 0),
        lambda x: torch.arange(0, 1, 0, device=x.device),
        lambda x: torch.arange(1, 0, device=x.device),
        lambda x: torch.arange(torch.inf, device=x.device),
        lambda x: torch.arange(2, dtype=torch.bool, device=x.device),
        lambda x: torch.eye(-1, device=x.device),
    ],
)
def test_misuse(misuse):
    check_raises(misuse, torch.randn(3, 4))


def check_factory(factory, *args, **kwargs):
    assert_same(factory(*args, **kwargs, device="ponte"), factory(*args, **kwargs))


@pytest.mark.parametrize("dtype", [None, *INTEGERS, *FLOATS])
def test_factories(dtype):
    for bounds in [(0,), (5,), (2, 11, 3), (9, 1, -4), (0.5, 4), (1, 4.5), (0, 6, 1.5)]:
        check_factory(torch.arange, *bounds, dtype=dtype)
    check_factory(torch.arange, 0, 10, 2.5, dtype=dtype)
    for count in (0, 1, 2, 7):
        check_factory(torch.linspace, 1, 20, count, dtype=dtype)
    check_factory(torch.eye, 3, dtype=dtype)
    check_factory(torch.eye, 2, 5, dtype=dtype)


@pytest.mark.parametrize("factory", [torch.tril_indices, torch.triu_indices])
def test_indices_of_a_triangle(factory):
    for arguments in [(5, 3, -2), (3, 5, 1), (2, 3, 9), (2, 3, -9), (0, 3, 0)]:
        check_factory(factory, *arguments)


def test_arange_is_exact_beyond_float64():
    check_factory(torch.arange, 2**60 + 1, 2**60 + 8, 3)


def test_a_destination_of_the_right_count_keeps_its_shape():
    check(lambda out: torch.arange(6, out=out), torch.empty(2, 3))
