"""Convolutions and pooling, with their gradients and memory formats."""

import pytest
import torch
import torch.nn.functional as F
from support import assert_same, check, check_raises


def leaf(*sizes, dtype=torch.float64):
    return torch.randn(sizes, dtype=dtype).requires_grad_()


def channels_last(x):
    return x.detach().movedim(1, -1).contiguous().movedim(-1, 1).requires_grad_()


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(
    "options", [{}, {"stride": 2, "padding": 1}, {"dilation": 2, "groups": 2}, {"groups": 4}]
)
def test_convolution(rank, options):
    x, window, groups = leaf(2, 4, *(7, 6, 5)[:rank]), (3, 2, 1)[:rank], options.get("groups", 1)
    check(getattr(F, f"conv{rank}d"), x, leaf(8, 4 // groups, *window), leaf(8), **options)
    transposed = getattr(F, f"conv_transpose{rank}d")
    extra = options.get("stride", 1) - 1
    check(transposed, x, leaf(4, 3, *window), leaf(3 * groups), output_padding=extra, **options)


def test_either_operand_brings_channels_last():
    x, weight = leaf(2, 4, 5, 5), leaf(4, 4, 3, 3)
    for function in (F.conv2d, F.conv_transpose2d):
        check(function, channels_last(x), weight)
        check(function, x, channels_last(weight))


def test_convolution_of_an_empty_batch_or_of_no_batch():
    check(F.conv2d, leaf(0, 2, 4, 4), leaf(3, 2, 3, 3), leaf(3))
    check(F.conv2d, leaf(2, 4, 4).detach(), leaf(3, 2, 3, 3), padding="same")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_convolution_rounds_once(dtype):
    operands = [torch.randint(-9, 9, sizes) for sizes in [(2, 16, 5, 5), (3, 16, 3, 3), (3,)]]
    exact = F.conv2d(*(x.double() for x in operands))
    assert_same(
        F.conv2d(*(x.to("ponte", dtype) for x in operands)), exact.to(dtype), rtol=0, atol=0
    )


WINDOWS = [
    {"kernel_size": 2},
    {"kernel_size": 3, "stride": 2, "padding": 1},
    {"kernel_size": 3, "stride": 2, "ceil_mode": True},
    {"kernel_size": 2, "stride": 3, "padding": 1, "ceil_mode": True},
]


def pooling_inputs(rank):
    spatial = (6, 7, 5)[:rank]
    return leaf(3, *spatial), leaf(0, 3, *spatial), channels_last(leaf(2, 3, *spatial))


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("window", [*WINDOWS, {"kernel_size": 2, "stride": 1, "dilation": 2}])
def test_max_pool(rank, window):
    for x in pooling_inputs(rank):
        check(getattr(F, f"max_pool{rank}d"), x, return_indices=True, **window)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_max_pool_with_ties_and_nan(dtype):
    x = torch.tensor([1, 1, 0, torch.nan, -torch.inf, -torch.inf], dtype=dtype).repeat(1, 2, 1)
    check(F.max_pool2d, x.requires_grad_(), 2, return_indices=True)


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("divisor", [{}, {"count_include_pad": False}, {"divisor_override": 5}])
def test_average_pool(rank, window, divisor):
    for x in pooling_inputs(rank):
        check(getattr(F, f"avg_pool{rank}d"), x, **window, **divisor)


@pytest.mark.parametrize("sizes", [(3, 7), (4, 3), (9, 1), (2, 4, 3)])
def test_adaptive_average_pool(sizes):
    for x in pooling_inputs(len(sizes)):
        check(getattr(F, f"adaptive_avg_pool{len(sizes)}d"), x, sizes)


def test_infinity_stays_in_its_adaptive_windows():
    x = torch.zeros(1, 1, 7)
    x[..., 3] = torch.inf
    check(F.adaptive_avg_pool2d, x, (1, 3))


@pytest.mark.parametrize(
    "misuse",
    [
        lambda x, w: F.conv2d(x, w[:, :1]),
        lambda x, w: F.conv2d(x, w.double()),
        lambda x, w: F.conv2d(x, w, w[0, 0, 0]),
        lambda x, w: F.conv2d(x, w, stride=0),
        lambda x, w: F.conv2d(x, w, padding=-1),
        lambda x, w: F.conv2d(x, w, dilation=3),
        lambda x, w: F.conv2d(x, w, groups=0),
        lambda x, w: F.conv_transpose2d(x, w, output_padding=1),
        lambda x, w: F.max_pool2d(x, 6),
        lambda x, w: F.max_pool2d(x, 2, stride=0),
        lambda x, w: F.max_pool2d(x, 2, padding=2),
        lambda x, w: F.max_pool2d(x[0, 0], 2),
        lambda x, w: F.avg_pool2d(x[:, :0], 2),
        lambda x, w: F.avg_pool2d(x, 2, divisor_override=0),
        lambda x, w: F.avg_pool3d(x, 3, padding=1),
    ],
)
def test_misuse(misuse):
    check_raises(misuse, torch.randn(1, 2, 5, 5), torch.randn(2, 2, 3, 3))
