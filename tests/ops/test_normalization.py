"""Normalizations of activations and of weights."""

import pytest
import torch
import torch.nn.functional as F
from support import assert_same, check, check_raises, copies

aten = torch.ops.aten


def leaf(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def images(dtype=torch.float32):
    x = torch.randn(3, 6, 4, 5, dtype=dtype)
    channels_last = x.contiguous(memory_format=torch.channels_last)
    strided = x.repeat(1, 1, 1, 2)[..., ::2]
    return [view.requires_grad_() for view in (x, channels_last, strided)]


def running(dtype=torch.float32):
    return torch.randn(6, dtype=dtype), torch.rand(6, dtype=dtype) + 0.5


@pytest.mark.parametrize("shape", [(5,), (4, 5), (3, 6, 4, 5)])
def test_layer_norm(shape):
    for x in images():
        for weight, bias in [(leaf(*shape), leaf(*shape)), (leaf(*shape), None), (None, None)]:
            check(torch.native_layer_norm, x, shape, weight, bias, 1e-2)


@pytest.mark.parametrize("training", [False, True])
def test_batch_norm(training):
    for x in [*images(), leaf(7, 6), leaf(2, 6, 3)]:
        for weight, bias in [(leaf(6), leaf(6)), (None, leaf(6)), (None, None)]:
            check(torch.native_batch_norm, x, weight, bias, *running(), training, 0.3, 1e-3)


@pytest.mark.parametrize("groups", [1, 2, 6])
def test_group_norm(groups):
    for x in [*images(), leaf(2, 6, 7)]:
        check(F.group_norm, x, groups, leaf(6), leaf(6))
        check(F.group_norm, x, groups)


def test_other_entry_points():
    x, weight, bias = images()[0], leaf(6), leaf(6)
    check(F.instance_norm, x, *running(), weight, bias)
    check(F.rms_norm, x, (5,), leaf(5))
    check(aten._native_batch_norm_legit, x, weight, bias, *running(), True, 0.1, 1e-5)
    check(aten._native_batch_norm_legit, x, weight, bias, True, 0.1, 1e-5)
    check(aten._native_batch_norm_legit_no_training, x, weight, bias, *running(), 0.1, 1e-5)
    check(aten._native_batch_norm_legit_functional, x, weight, bias, *running(), True, 0.1, 1e-5)
    check(aten._batch_norm_with_update, x, weight, bias, *running(), 0.1, 1e-5)


def all_three(x, weight, bias, mean, variance):
    return (
        torch.native_layer_norm(x.movedim(1, -1), (6,), weight, bias, 1e-5),
        torch.native_batch_norm(x, weight, bias, mean, variance, True, 0.1, 1e-5),
        torch.native_group_norm(x, weight, bias, len(x), 6, 20, 2, 1e-5),
    )


def test_float64():
    dtype = torch.float64
    check(all_three, images(dtype)[0], leaf(6, dtype=dtype), leaf(6, dtype=dtype), *running(dtype))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("is_mixed", [False, True])
def test_half_types(dtype, is_mixed):
    small = torch.float32 if is_mixed else dtype
    parameters = leaf(6, dtype=small), leaf(6, dtype=small), *running(small)
    # The CPU rounds statistics and partial sums to the half type, and gradients reach about 16.
    eps = torch.finfo(dtype).eps
    check(all_three, images(dtype)[0], *parameters, rtol=2 * eps, atol=16 * eps)


def test_variance_far_from_zero():
    x = torch.randn(4, 500) + 1e4
    rstd = torch.native_layer_norm(x.to("ponte"), (500,), None, None, 0)[2]
    wanted = x.double().var(1, correction=0, keepdim=True).rsqrt().float()
    torch.testing.assert_close(rstd.cpu(), wanted)


def test_empty():
    check(torch.native_layer_norm, leaf(0, 5), (5,), leaf(5), leaf(5), 1e-5)
    check(torch.native_layer_norm, leaf(2, 0), (0,), None, None, 1e-5)
    check(F.group_norm, torch.ones(0, 6, 4)[..., ::2], 3)


def test_a_constant_batch_without_epsilon():
    check(torch.native_batch_norm, torch.ones(4, 2), None, None, None, None, True, 0.1, 0)


def test_errors():
    x = torch.randn(3, 6, 4)
    check_raises(F.layer_norm, x, (6,))
    check_raises(F.layer_norm, x, ())
    check_raises(F.layer_norm, x, (6, 4), torch.ones(4, 6))
    check_raises(F.layer_norm, x, (4,), torch.ones(4, dtype=torch.float64))
    check_raises(F.layer_norm, x.long(), (4,))
    check_raises(F.batch_norm, x, *running(torch.float64))
    check_raises(torch.native_batch_norm, x[:0], None, None, None, None, True, 0.1, 1e-5)
    check_raises(torch.native_group_norm, x, None, None, 3, 6, 4, 4, 1e-5)


def test_native_group_norm_takes_any_strides_if_the_cpu_does():
    compare = check if torch.__version__ >= "2.14" else check_raises
    compare(torch.native_group_norm, torch.randn(3, 6, 4)[..., ::2], None, None, 3, 6, 2, 2, 1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_rms_norm(dtype):
    def norms(x, weight):
        return F.rms_norm(x, (4, 5), weight, 1e-2), F.rms_norm(x.transpose(0, 1), (5,))

    tolerances = {"rtol": 2e-2, "atol": 2e-2} if dtype == torch.bfloat16 else {}
    check(norms, leaf(2, 3, 4, 5, dtype=dtype), leaf(4, 5, dtype=dtype), **tolerances)


def test_weight_norm_and_renorm():
    def norms(v, first, last):
        weights = torch._weight_norm(v, first, 0), torch._weight_norm(v, last, 2)
        return weights, [v.renorm(order, 1, 2.5) for order in (2, 3, torch.inf)]

    check(norms, leaf(3, 4, 5), leaf(3, 1, 1), leaf(1, 1, 5))
    check_raises(torch.renorm, leaf(3, 4), 0, 1, 1.0)
    check_raises(torch.renorm, leaf(3), 2, 0, 1.0)


def test_batch_statistics_alone():
    x = images()[1].detach()
    check(torch.batch_norm_update_stats, x, *running(), 0.3)
    check(aten._batch_norm_no_update, x, torch.randn(6), None, *running(), 0.3, 1e-3)


def test_the_steps_of_sync_batch_norm_add_up_to_batch_norm():
    x, weight, bias, tracked = leaf(5, 6, 4), leaf(6), leaf(6), running()
    grad = torch.randn(5, 6, 4)
    on_device = copies((x.detach(), grad, weight.detach(), bias.detach(), *tracked), "ponte")
    y = F.batch_norm(x, *tracked, weight, bias, True, 0.3, 1e-3)
    expected = y.detach(), torch.autograd.grad(y, (x, weight, bias), grad), tracked

    x, grad, weight, bias, *tracked = on_device
    shards = list(zip(grad.split([2, 3]), x.split([2, 3]), strict=True))
    counts = torch.tensor([8.0, 12.0], device="ponte")
    local = zip(*(torch.batch_norm_stats(part, 1e-3) for _, part in shards), strict=True)
    statistics = torch.batch_norm_gather_stats_with_counts(
        x, *map(torch.stack, local), *tracked, 0.3, 1e-3, counts
    )
    y = torch.batch_norm_elemt(x, weight, bias, *statistics, 1e-3)
    parts = [
        torch.batch_norm_backward_reduce(*shard, *statistics, weight, True, True, True)
        for shard in shards
    ]
    sums = [first + second for first, second in zip(*parts, strict=True)]
    grad_x = [
        torch.batch_norm_backward_elemt(*shard, *statistics, weight, *sums[:2], counts.int())
        for shard in shards
    ]
    assert_same((y, (torch.cat(grad_x), *sums[2:]), tracked), expected)


@pytest.mark.parametrize("odd", [torch.ones(1, 3), torch.ones(3, dtype=torch.float64)])
def test_batch_norm_backward_looks_at_unused_statistics(odd):
    x, ones = torch.randn(4, 3, 5), torch.ones(3)
    backward = torch.ops.aten.native_batch_norm_backward
    check_raises(backward, x, x, ones, odd, ones, ones, ones, True, 1e-5, [True] * 3)
