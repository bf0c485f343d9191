"""Convolutions, pooling and patches, with their gradients and memory formats."""

import pytest
import torch
import torch.nn.functional as F
from support import IS_ON_A_CHIP, PADDING_SEED, assert_same, check, check_raises, copies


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


def tied(*sizes):
    choices = torch.tensor([-torch.inf] * 4 + [0, 1] * 4 + [torch.nan])
    return choices[torch.randint(len(choices), sizes)].requires_grad_()


@pytest.mark.parametrize("sizes", [(3, 4), (4, 9), (2, 3, 4)])
def test_adaptive_max_pool_with_ties_and_nan(sizes):
    pool = getattr(F, f"adaptive_max_pool{len(sizes)}d")
    check(pool, tied(2, 3, *(6, 8, 5)[: len(sizes)]), sizes, return_indices=True)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_fractional_windows_are_placed_in_the_inputs_dtype(dtype):
    x, samples = tied(2, 3, 9, 90).detach().to(dtype), torch.rand(2, 3, 2).to(dtype)
    check(torch.ops.aten.fractional_max_pool2d, x, (2, 3), (5, 61), samples)


def test_pooling_integers_that_no_float_holds():
    x = torch.randint(-3, 3, (2, 7, 6)) - 2**58
    check(F.max_pool2d, x, 3, 2, 1, 2, ceil_mode=True, return_indices=True)
    check(F.avg_pool2d, x, 3, 2, 1, ceil_mode=True, count_include_pad=False)


def test_unpooling_to_a_bad_index():
    x, indices = torch.ones(1, 1, 2, device="ponte"), torch.tensor([[[0, 8]]], device="ponte")
    with pytest.raises(RuntimeError, match="max_unpool: index 8"):
        F.max_unpool2d(x, indices, 2).cpu()


def test_double_backward_of_a_convolution():
    def slopes(x, weight):
        y = F.conv2d(x, weight, stride=2, padding=1, groups=2)
        return torch.autograd.grad(y.square().sum(), (x, weight), create_graph=True)

    check(slopes, leaf(2, 4, 5, 6), leaf(6, 2, 3, 2))


def test_folding_patches():
    window = {"kernel_size": (3, 2), "dilation": (1, 2), "padding": (2, 1), "stride": (2, 1)}
    check(F.fold, leaf(2, 12, 20), (6, 5), **window)
    check(F.fold, torch.rand(12, 20) < 0.2, (6, 5), **window)


@pytest.mark.parametrize("shuffle", [F.pixel_shuffle, F.pixel_unshuffle, F.channel_shuffle])
def test_shuffles_keep_channels_last(shuffle):
    check(shuffle, channels_last(leaf(2, 8, 4, 6)), 2)


def test_a_nan_in_a_pooled_gradient_stays_in_its_channel():
    scales = torch.tensor([torch.nan, 1, 2])[:, None]
    check(lambda x, scales: F.avg_pool1d(x, 2) * scales, leaf(1, 3, 7), scales)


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
        lambda x, w: F.max_pool3d(x.to(memory_format=torch.channels_last), 1),
        lambda x, w: F.fractional_max_pool2d(x, 3, 4),
        lambda x, w: F.unfold(x, 6),
        lambda x, w: F.fold(x[0], (3, 3), 2),
        lambda x, w: F.pixel_shuffle(x, 2),
        lambda x, w: F.channel_shuffle(x, 3),
    ],
)
def test_misuse(misuse):
    check_raises(misuse, torch.randn(1, 2, 5, 5), torch.randn(2, 2, 3, 3))


def output_and_gradients(convolve, x, weight, grad, options):
    leaves = [x.detach().requires_grad_(), weight.detach().requires_grad_()]
    y = convolve(*leaves, **options)
    return [t.detach().cpu() for t in (y, *torch.autograd.grad(y, leaves, grad))]


@pytest.mark.filterwarnings("ignore:TF32 acceleration")
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("convolve", "weight_shape", "options"),
    [
        (F.conv2d, (4, 4, 3, 3), {"dilation": 2}),
        (F.conv2d, (6, 2, 3, 3), {"groups": 2, "stride": 2, "padding": 1}),
        (F.conv2d, (4, 1, 3, 3), {"groups": 4, "padding": 1}),
        (F.conv_transpose2d, (4, 3, 3, 3), {"groups": 2, "padding": 1}),
    ],
)
def test_nan_reaches_no_further_than_on_the_cpu(convolve, weight_shape, options, dtype):
    """Its two kernels differ: one multiplies the padding, and the other skips it."""
    if IS_ON_A_CHIP:
        pytest.skip("a vendor's library has its own reach")
    if PADDING_SEED:
        pytest.skip("a padded image has a longer reach, as docs/padding.md says")
    x, weight = torch.rand(2, 4, 7, 7, dtype=dtype), torch.rand(weight_shape, dtype=dtype)
    grad = torch.rand_like(convolve(x, weight, **options))
    untouched = output_and_gradients(convolve, x, weight, grad, options)
    for i in range(3):
        operands = [x.clone(), weight.clone(), grad.clone()]
        operands[i].view(-1)[0] = 1e6
        touched = output_and_gradients(convolve, *operands, options)
        operands[i].view(-1)[0] = torch.nan
        results = output_and_gradients(convolve, *copies(operands, "ponte"), options)
        usual = output_and_gradients(convolve, *operands, options)
        with torch.backends.mkldnn.flags(enabled=False):
            plain = output_and_gradients(convolve, *operands, options)
        for got, before, after in zip(results, untouched, touched, strict=True):
            assert got[before != after].isnan().all()
        for got, first, second in zip(results, usual, plain, strict=True):
            is_finite = first.isfinite() & second.isfinite()
            rtol = 0.05 if dtype == torch.bfloat16 else 1e-5
            torch.testing.assert_close(got[is_finite], second[is_finite], rtol=rtol, atol=0)
