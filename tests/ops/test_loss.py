"""Losses."""

import math

import pytest
import torch
import torch.nn.functional as F
from support import FLOATS, check, check_raises

each_reduction = pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
each_distance = pytest.mark.parametrize("loss", [F.mse_loss, F.smooth_l1_loss, F.huber_loss])


@each_reduction
@pytest.mark.parametrize("shape", [(5,), (7, 5), (0, 5), (2, 5, 3), (2, 5, 3, 4)])
def test_nll_loss(reduction, shape):
    x = torch.randn(shape, requires_grad=True)
    target = torch.randint(5, shape[:1] + shape[2:] if len(shape) > 1 else ())
    for weight in (None, torch.rand(5)):
        for ignored in (-100, 2):
            check(F.nll_loss, x, target, weight, ignore_index=ignored, reduction=reduction)


@each_reduction
def test_ignored_targets_hide_anything(reduction):
    x = torch.tensor([[math.nan, -math.inf], [1.0, 2.0]], requires_grad=True)
    for target in ([-100, 1], [-100, -100]):
        check(F.nll_loss, x, torch.tensor(target), reduction=reduction)
    check(F.nll_loss, x[0].detach().requires_grad_(), torch.tensor(-100), reduction=reduction)


@pytest.mark.parametrize("dtype", FLOATS)
def test_nll_loss_dtypes(dtype):
    x = torch.rand(5, 3, dtype=dtype).T.requires_grad_()
    check(F.nll_loss, x, torch.tensor([4, 0, 2], dtype=torch.uint8))


def test_cross_entropy():
    x, target = torch.randn(7, 5, requires_grad=True), torch.randint(5, (7,))
    check(F.cross_entropy, x, target)
    check(F.cross_entropy, x, target, label_smoothing=0.1)


@pytest.mark.parametrize("bad", [3, -1])
def test_a_target_out_of_range(bad):
    x, target = torch.zeros(2, 3, device="ponte"), torch.tensor([0, bad], device="ponte")
    with pytest.raises(IndexError, match=f"nll_loss: index {bad} is out of bounds"):
        F.nll_loss(x, target).item()


@each_distance
@each_reduction
def test_distances(loss, reduction):
    for x in (torch.randn(4, 5), torch.randn(5, 4).double().T, torch.randn(()), torch.ones(0, 2)):
        target = torch.randn(x.shape, dtype=x.dtype, requires_grad=True)
        check(loss, x.requires_grad_(), target, reduction=reduction)


@each_distance
def test_distances_in_half_types(loss):
    x, target = torch.randn(2, 4, 5)
    check(loss, x.bfloat16().requires_grad_(), target.bfloat16())
    check(loss, x.bfloat16(), target)


def test_bends():
    x = torch.tensor([-3, -0.5, 0, 0.2, 0.5, math.inf, math.nan], requires_grad=True)
    check(F.smooth_l1_loss, x, torch.zeros(7), reduction="none", beta=0.5)
    check(F.huber_loss, x, torch.zeros(7), reduction="none", delta=0.5)


@each_reduction
def test_binary_cross_entropy(reduction):
    x, target = torch.rand(5, 4).T, torch.rand(4, 5)
    x[0, :2] = torch.tensor([0.0, 1.0])
    for weight in (None, torch.rand(5)):
        check(F.binary_cross_entropy, x.requires_grad_(), target, weight, reduction=reduction)


@pytest.mark.parametrize(("x", "target"), [(1.5, 0.5), (math.nan, 0.5), (0.5, -0.1)])
def test_binary_cross_entropy_needs_probabilities(x, target):
    x, target = torch.tensor([[0.5, x], [0.5, target]], device="ponte")
    with pytest.raises(RuntimeError, match="should be between 0 and 1"):
        F.binary_cross_entropy(x, target).item()


def test_multilabel_margin_among_many_classes():
    target = torch.randint(100, (3, 100))
    target[0, 0] = target[1, 5] = target[2, 3] = -1
    target[1, 1] = target[1, 0]
    x = torch.randn(3, 100, requires_grad=True)
    check(F.multilabel_margin_loss, x, target, reduction="none")


@pytest.mark.parametrize("zero_infinity", [False, True])
def test_ctc_with_repeated_empty_and_impossible_targets(zero_infinity):
    x = torch.randn(4, 5, 3).log_softmax(2).requires_grad_()
    targets, steps, lengths = torch.tensor([0, 0, 1, 0, 1, 1]), (4, 3, 2, 2, 0), (2, 2, 2, 0, 0)
    check(F.ctc_loss, x, targets, steps, lengths, 2, "none", zero_infinity)


def test_ctc_compiles_nothing_for_new_lengths():
    x, targets = (
        torch.randn(3, 2, 3, device="ponte"),
        torch.ones(2, 2, dtype=torch.long).to("ponte"),
    )
    torch.ponte.synchronize()
    F.ctc_loss(x, targets, (3, 2), (2, 1)).item()
    torch.ponte.reset_stats()
    F.ctc_loss(x, targets, (1, 3), (1, 2)).item()
    assert torch.ponte.stats()["compilations"] == 0


@pytest.mark.parametrize(
    "loss",
    [
        lambda x, target: F.multi_margin_loss(x, target[:, 0]),
        F.multilabel_margin_loss,
        lambda x, target: F.ctc_loss(x[None], target, (1, 1), (1, 1)),
    ],
)
def test_a_class_that_does_not_exist(loss):
    with pytest.raises(RuntimeError, match="index 3 is out of bounds"):
        loss(torch.rand(2, 3, device="ponte"), torch.full((2, 3), 3, device="ponte")).item()


def test_errors():
    x, target = torch.rand(2, 3), torch.tensor([0, 1])
    check_raises(F.nll_loss, x, target.int())
    check_raises(F.nll_loss, x, target[:, None])
    check_raises(F.nll_loss, x, target, torch.ones(2))
    check_raises(F.nll_loss, x, target, torch.ones(3, dtype=torch.float64))
    check_raises(F.mse_loss, target, target)
    check_raises(F.smooth_l1_loss, x, x, beta=-1)
    check_raises(F.huber_loss, x, x, delta=0)
    check_raises(F.binary_cross_entropy, x, x.double())
    check_raises(F.multi_margin_loss, x, target[:1])
    check_raises(F.ctc_loss, x[None], target, (1, 2), (1, 1))
    check_raises(F.ctc_loss, x[None], target, (1, 1), (1, 2))


@pytest.mark.skipif(not hasattr(F, "linear_cross_entropy"), reason="it is new in PyTorch 2.13")
def test_a_chunked_loss_of_halves_is_as_exact_as_the_cpus():
    def loss(x, weight, labels):
        options = torch.nn.LinearCrossEntropyOptions(batch_chunk_size=8)
        return F.linear_cross_entropy(x, weight, labels, reduction="none", options=options)

    x, weight = torch.randn(24, 8).bfloat16(), torch.randn(50, 8).bfloat16()
    labels = (x @ weight.t()).argmax(1)  # small losses, which rounded logits would spoil
    check(loss, x, weight, labels)
