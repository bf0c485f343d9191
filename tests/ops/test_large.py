"""Operators at sizes where the host changes its method: bands, blocks, runs and kernels."""

import pytest
import torch
import torch.nn.functional as F
from support import check, host_only, run_python

pytestmark = host_only


def last(x):
    return x.contiguous(memory_format=torch.channels_last)


def extra_memory(function):
    torch.ponte.synchronize()
    torch.ponte.reset_peak_memory_stats()
    before = torch.ponte.memory_stats()["active_bytes.all.current"]
    result = function()  # noqa: F841  (work that nothing holds would be dropped)
    torch.ponte.synchronize()
    return torch.ponte.memory_stats()["active_bytes.all.peak"] - before


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16, torch.float32, torch.int64])
@pytest.mark.parametrize("order", [(0, 2, 1), (2, 1, 0), (2, 0, 1), (1, 2, 0)])
def test_transposing_copies(dtype, order):
    def program(x, y):
        a, b = x.permute(order), y[:, 1:].permute(order)
        into = torch.zeros(a.size(0), a.size(1), a.size(2) + 1, dtype=x.dtype, device=x.device)
        into[..., 1:] = a
        return a.contiguous(), torch.maximum(a.contiguous(), b), torch.cat([a, b]), into

    check(
        program,
        torch.randint(99, (3, 531, 70)).to(dtype),
        torch.randint(99, (3, 532, 70)).to(dtype),
    )


def test_lookups_fuse_with_their_indices_and_spare_their_table():
    def program(x, i):
        y = x * 2
        y += y[i]
        return y, y[5:][i % 100] + 1, y[::2][i // 2], x[i[:1].expand(40)], i[i][i]

    check(program, torch.randn(5000), torch.randint(5000, (5000,)))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32, torch.float64])
def test_indices_in_runs(dtype):
    def program(x):
        return (
            x.flip(3),
            x.flip(2, 3),
            x.flip(0, 2, 3),
            last(x).flip(1, 2),
            x[:, 1:, ::2].flip(0, 3),
            F.pad(x[None], (2, -1, 0, 3, 2, 2), "replicate"),
            F.pad(x, (3, 2, 1, 1), "reflect"),
            F.pad(last(x), (3, 2, 1, 1), "replicate"),
        )

    check(program, torch.randint(99, (2, 3, 9, 71)).to(dtype))


def test_a_few_slices_of_a_strided_table():
    check(
        lambda x, i: (x[:, 3:900][i], x.t()[::2, i], x[::2].index_select(1, i)),
        torch.randn(60, 1000),
        torch.tensor([7, 0, 59, 7]),
    )


@pytest.mark.parametrize("reduce", ["sum", "mean", "amax", "prod"])
@pytest.mark.parametrize("axis", [0, 1])
def test_expanded_indices_name_rows(reduce, axis):
    def program(x, index, source):
        index = index[..., None].expand(-1, -1, 40)
        return x.gather(axis, index), x.scatter_reduce(
            axis, index, source, reduce, include_self=False
        )

    x, source = torch.randn(5, 6, 40).double(), torch.randn(4, 5, 40).double()
    check(program, x.requires_grad_(), torch.randint(5, (4, 5)), source.requires_grad_())


@pytest.mark.parametrize("axis", [0, 1])
def test_a_few_rows_of_halves_are_summed_in_float32(axis):
    base, rows = torch.full((100, 100), 256.0), torch.ones(9, 100).transpose(0, axis)
    index = torch.tensor([3, 50, 3, 3, 3, 50, 99, 99, 3])
    actual = (
        base.bfloat16().to("ponte").index_add_(axis, index.to("ponte"), rows.bfloat16().to("ponte"))
    )
    assert torch.equal(actual.cpu(), base.index_add(axis, index, rows).bfloat16())


def test_a_few_elements_of_halves_are_summed_in_float32():
    base, index = torch.full((9000,), 256.0), torch.tensor([3, 8000, 3, 3, 3, 8000, 99, 99, 3])
    actual = base.bfloat16().to("ponte")
    actual.put_(index.to("ponte"), actual.new_ones(9), accumulate=True)
    assert torch.equal(actual.cpu(), base.put(index, torch.ones(9), accumulate=True).bfloat16())


VIEWS = {
    "one of a stack": lambda x: x[1],
    "narrowed": lambda x: x[2, :, 1:, :-1],
    "transposed": lambda x: x[0].permute(2, 0, 1),
    "strided": lambda x: x[:, 3, ::2],
    "whole but permuted": lambda x: x.flatten(0, 1).permute(1, 2, 0),
}
FEW = {
    "gather": lambda x, i: x.gather(2, i[:2].expand(x.size(0), 2, 2)),
    "gather rows": lambda x, i: x.gather(1, i[None, :, None].expand(2, -1, x.size(2))),
    "take": lambda x, i: x.take(-i * 77),
    "subscript": lambda x, i: (x[:, i, -i], x[i, :, i]),
    "scatter": lambda x, i: x.scatter_(2, i[:2].expand(x.size(0), 2, 2), 7),
    "scatter_add": lambda x, i: x.scatter_add_(1, i.view(1, 3, 1), x[:1, :3, :1].clone()),
    "index_copy": lambda x, i: x.index_copy_(1, i[:2], x[:, 5:7].clone()),
    "index_add": lambda x, i: x.index_add_(1, i[::2], x[:, 5:7].clone()),
    "index_fill": lambda x, i: x.index_fill_(1, -i[:1], 9),
    "index_put": lambda x, i: x.index_put_((i, i, -i), x[0, 0, 3:6].clone(), accumulate=True),
    "put": lambda x, i: x.put_(i * 50, x.new_ones(3), accumulate=True),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.bool])
def test_a_few_elements_of_a_view(view, dtype):
    x, index = torch.randint(-3, 4, (3, 20, 51, 40)).to(dtype), torch.tensor([1, 2, 1])
    for operator in FEW.values():
        check(lambda x, i, operator=operator: operator(VIEWS[view](x), i), x, index)


@pytest.mark.parametrize("name", FEW)
def test_a_view_is_not_copied_to_index_a_few_of_its_elements(name):
    x, index = torch.zeros(3, 100, 400, 100).to("ponte"), torch.tensor([1, 2, 1]).to("ponte")
    view = VIEWS["narrowed"](x)
    assert extra_memory(lambda: FEW[name](view, index)) < view.nbytes / 4


def test_a_bad_index_into_a_view_leaves_its_storage_as_it_was():
    x = torch.ones(2, 100, 8).to("ponte")
    with pytest.raises(IndexError, match="index 100 is out of bounds"):
        x[1].index_fill_(0, torch.tensor([3, 100]).to("ponte"), 5).cpu()
    assert torch.equal(x.cpu(), torch.ones(2, 100, 8))


def test_a_compiled_call_follows_a_view_that_moves():
    def step(cache, logits, index):
        cache.index_copy_(0, index, logits[:, 1:].gather(1, index.expand(8, 2)).t())

    compiled = torch.compile(step, backend="ponte", dynamic=False)
    caches, logits, index = torch.zeros(5, 100, 8), torch.randn(5, 8, 100), torch.tensor([7, 3])
    on_device = [x.to("ponte") for x in (caches, logits, index)]
    for layer in (0, 0, 0, 1, 2, 2, 4):
        step(caches[layer], logits[layer], index)
        compiled(on_device[0][layer], on_device[1][layer], on_device[2])
    assert torch.equal(on_device[0].cpu(), caches)


@pytest.mark.parametrize("form", [torch.Tensor.contiguous, last])
def test_a_subscript_with_gaps_copies_only_what_it_names(form):
    x, index = form(torch.zeros(8, 64, 32, 32)).to("ponte"), torch.tensor([1, 5]).to("ponte")

    def increment():
        x[index, :, index, index] += 1

    assert extra_memory(increment) < x.nbytes / 10
    assert x.sum().item() == 2 * 64


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    ("window", "stride", "padding", "dilation"),
    [(3, 1, 1, 1), (7, 1, 3, 1), ((2, 5), (3, 2), (4, 7), (2, 3)), (3, 2, 0, 1), (9, 1, 40, 9)],
)
def test_depthwise_convolution_in_channels_last(dtype, window, stride, padding, dilation):
    layer = torch.nn.Conv2d(37, 37, window, stride, padding, dilation, groups=37)
    x = last(torch.randint(-3, 4, (2, 37, 11, 29)))
    weight, bias = torch.randint(-2, 3, layer.weight.shape), torch.randint(9, (37,))
    check(
        lambda *operands: F.conv2d(*operands, stride, padding, dilation, 37),
        *(each.to(dtype) for each in (x, weight, bias)),
    )


@pytest.mark.parametrize("form", [torch.Tensor.contiguous, last])
def test_layers_that_follow_their_input_in_memory(form):
    def program(x, weight):
        return (
            F.group_norm(x, 6, weight, weight),
            F.glu(x, 1),
            F.pixel_shuffle(x, 3),
            F.pixel_unshuffle(x, 2),
            F.pad(x, (2, 1, 3, 0), "reflect"),
        )

    x, weight = form(torch.randn(2, 36, 20, 22).double()), torch.randn(36).double()
    check(program, x.requires_grad_(), weight.requires_grad_())


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
@pytest.mark.parametrize("form", [torch.Tensor.contiguous, last])
def test_transforms_along_outer_axes(dtype, form):
    def program(z):
        return (
            torch.fft.fft2(z),
            torch.fft.ifftn(z, dim=(0, 1)),
            torch.fft.hfft2(z),
            torch.fft.ihfft2(z.real),
            z.conj().permute(0, 3, 1, 2).imag.contiguous(),
        )

    check(
        program,
        form(torch.randn(3, 12, 35, 18, dtype=dtype) / 25).requires_grad_(),
        rtol=1e-4,
        atol=1e-4,
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_long_windows_that_are_far_apart(dtype):
    def program(x):
        return (
            F.max_pool1d(x[0], 90, 70, 45, ceil_mode=True, return_indices=True),
            F.avg_pool2d(x, (2, 40), (1, 50), (1, 20)),
            F.adaptive_max_pool1d(x[1], 7),
        )

    x = torch.randn(2, 3, 1002, dtype=dtype)
    x[0, 1, 500] = torch.nan
    check(program, x)


@pytest.mark.parametrize("shape", [(1, 2000), (1, 131), (3, 700), (7, 64)])
def test_depthwise_convolution_of_a_few_long_lines(shape):
    x, weight = torch.randn(2, 5, *shape), torch.randn(5, 1, 1, 9)
    check(lambda x, weight: F.conv2d(x, weight, padding=(0, 3), groups=5), x, weight)


@pytest.mark.parametrize("dtype", [torch.float64, torch.int16, torch.bool])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_an_index_for_each_element(dtype, axis):
    def program(x, index, source):
        return (
            x.scatter(axis, index, source),
            x.scatter(axis, index, 1),
            x.scatter_reduce(axis, index, source, "amax"),
            x.clone().scatter_add_(axis, index, source),
        )

    shape = [9, 11, 300]
    x = torch.randint(-3, 4, shape).to(dtype)
    shape[axis] = 70
    check(program, x, torch.randint(x.size(axis), shape), torch.randint(-3, 4, shape).to(dtype))


@pytest.mark.parametrize("channels", [1, 3, 20])
@pytest.mark.parametrize("points", [3, 40])
@pytest.mark.parametrize("form", [torch.Tensor.contiguous, last])
def test_sampling_a_grid(channels, points, form):
    x = form(torch.randn(2, channels, 30, 41).double()).requires_grad_()
    grid = (2.4 * torch.rand(2, points, 5, 2).double() - 1.2).requires_grad_()
    for mode in ("nearest", "bilinear", "bicubic"):
        check(F.grid_sample, x, grid, mode, align_corners=False)
    grid.detach()[0, 0, 0, 0] = torch.nan
    for padding in ("zeros", "border", "reflection"):
        single = x.detach().float()[:, :, 1:], grid.detach().float()
        check(
            F.grid_sample, *single, "bilinear", padding, align_corners=False, rtol=1e-4, atol=1e-4
        )
    check(F.grid_sample, x.detach(), grid.detach(), align_corners=False)


@pytest.mark.parametrize("share", [0.001, 0.5, 1])
def test_positions_of_a_mask(share):
    check(
        lambda m: (m.nonzero(), m.nonzero_static(size=70), m.t().nonzero()),
        torch.rand(77, 131) < share,
    )


@pytest.mark.parametrize("form", [torch.Tensor.contiguous, last])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_resampling_and_pooling(form, dtype):
    def program(x):
        return (
            F.interpolate(x, (50, 23), mode="bilinear"),
            F.interpolate(x, (9, 90), mode="bicubic", antialias=True),
            F.interpolate(x, scale_factor=2),
            F.adaptive_avg_pool2d(x, (5, 7)),
            F.adaptive_max_pool2d(x, 1, return_indices=True),
            F.adaptive_max_pool2d(x, (4, 5), return_indices=True),
            F.adaptive_max_pool2d(x, (4, 6), return_indices=True),
            F.avg_pool2d(x, (4, 3), (3, 1), (2, 0), ceil_mode=True, divisor_override=5),
            F.max_pool2d(x, 3, 2, 1, return_indices=True),
            F.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
        )

    check(
        program,
        form(torch.randn(2, 37, 21, 43, dtype=dtype)).requires_grad_(),
        rtol=1e-4,
        atol=1e-4,
    )


def test_a_wide_window_takes_its_last_nan_or_its_first_maximum():
    x = torch.randint(3, (1, 4, 6, 40)).float()
    x[0, 1, 2, 5] = x[0, 1, 4, 9] = torch.nan
    x[0, 2] = -torch.inf
    check(lambda x: F.adaptive_max_pool2d(x, 1, return_indices=True), x)


@pytest.mark.parametrize("mode", ["sum", "mean"])
def test_bags(mode):
    def program(table, indices, offsets):
        return F.embedding_bag(indices, table, offsets, mode=mode, padding_idx=2)

    offsets = torch.tensor([0, 0, 5, 900, 900, 2500])
    check(
        program,
        torch.randn(300, 1100).double().requires_grad_(),
        torch.randint(300, (2500,)),
        offsets,
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("affine", [False, True])
def test_layer_norm(dtype, affine):
    def program(x, weight, bias):
        operands = (weight, bias) if affine else (None, None)
        return torch.native_layer_norm(x.transpose(0, 1), (3, 25), *operands, 1e-5)[0]

    operands = [torch.randn(shape).to(dtype) for shape in ((7, 100, 3, 25), (3, 25), (3, 25))]
    grad = torch.randn(100, 7, 3, 25).to(dtype)
    results = []
    for given in ([x.to("ponte") for x in operands], [x.double() for x in operands]):
        y = program(*(x.requires_grad_() for x in given))
        results.append([y, *torch.autograd.grad(y, given[: 1 + 2 * affine], grad.to(y))])
    for actual, exact in zip(*results, strict=True):
        assert (actual.cpu() - exact).norm() < 2 * torch.finfo(dtype).eps * exact.norm()


def test_layer_norm_of_a_constant_and_about_a_large_mean():
    x = torch.stack([torch.full((777,), 1234.567), 1e4 + torch.randn(777)])
    y = F.layer_norm(x.to("ponte"), (777,)).cpu()
    assert not y[0].any()
    torch.testing.assert_close(
        y[1].double(), F.layer_norm(x[1].double(), (777,)), rtol=0, atol=1e-3
    )


@pytest.mark.parametrize("p", [1, 2])
def test_distances(p):
    def program(x, y):
        return torch.cdist(x, y.mT, p, "donot_use_mm_for_euclid_dist"), F.pdist(x[0], p)

    check(program, torch.randn(2, 261, 133), torch.randn(2, 133, 70))


@pytest.mark.parametrize("dtype", [torch.float32, torch.int32, torch.int64])
def test_tiny_and_integer_products(dtype):
    def program(a, b, c):
        return a @ b, a.mT[:, :1] @ b[0], a @ b[..., :1], c @ c.t(), c.t() @ c

    check(
        program,
        *(
            torch.randint(-9, 9, shape).to(dtype)
            for shape in ((50, 7, 4, 4), (50, 7, 4, 3), (70, 45))
        ),
    )


def test_the_bits_do_not_depend_on_the_threads():
    program = """
        import hashlib, torch
        import torch.nn.functional as F
        torch.manual_seed(0)
        lstm, norm = torch.nn.LSTM(200, 200).to("ponte"), torch.nn.LayerNorm(200).to("ponte")
        bag = torch.nn.EmbeddingBag(999, 200).to("ponte")
        x = bag(torch.randint(999, (320, 30)).to("ponte")).view(16, 20, 200)
        y = F.interpolate(norm(lstm(x)[0]), 333, mode="linear")
        torch.fft.rfft(y).abs().sum().backward()
        results = [y.detach(), *(p.grad for m in (lstm, norm, bag) for p in m.parameters())]
        print(hashlib.md5(torch.cat([x.flatten() for x in results]).cpu().numpy()).hexdigest())
        """
    ways = [{"PONTE_THREADS": "1"}, {"PONTE_THREADS": "5"}, {"PONTE_EAGER": "strict"}]
    assert len({run_python(program, **way).stdout for way in ways}) == 1
