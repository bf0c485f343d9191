"""Reducing groups of elements: by scattering, in segments, and in bags of embeddings."""

import math

import pytest
import torch
import torch.nn.functional as F
from support import check

T = torch.tensor
WORDS, OFFSETS = T([4, 1, 1, 2, 2, 0, 4, 3, 4]), T([0, 3, 3, 5, 9])


@pytest.mark.filterwarnings("ignore:index_reduce")
def test_scattered_reductions_keep_nan_and_round_down():
    def reduce(x, index, source):
        return [
            method(0, index, source, name, include_self=includes)
            for method in (x.scatter_reduce, x.index_reduce)
            for name in ("prod", "mean", "amax", "amin")
            for includes in (False, True)
        ]

    index = T([0, 0, 2, 2, 3, 0])
    check(reduce, T([1, 2, 3, math.nan]), index, T([-1, 5, math.nan, 1, 2, -math.inf]))
    check(reduce, T([1, -3, 3, 7]).char(), index, T([-1, -5, 3, -8, 2, -1]).char())


def test_segments_with_ties_zeros_and_gaps():
    def reduce(x, offsets):
        names = ("sum", "prod", "mean", "max", "min")
        return [torch.segment_reduce(x, name, offsets=offsets, axis=1) for name in names]

    x = T([[9, 2, 2, 0, 3, 0, 0, 4, 9], [1, math.nan, 3, 0, math.nan, 5, 5, 1, 9]])
    check(reduce, x.requires_grad_(), T([[1, 3, 3, 5, 8], [0, 3, 5, 8, 8]]))


def test_bags_that_are_empty_or_only_padding():
    def look_up(table, words, offsets, weights):
        options = {"include_last_offset": True, "padding_idx": 2}
        bags = [F.embedding_bag(words, table, offsets, mode=m, **options) for m in ("mean", "max")]
        options["per_sample_weights"] = weights
        return bags, F.embedding_bag(words.int(), table, offsets.int(), mode="sum", **options)

    table = torch.randint(3, (5, 6)).float()
    table[1, 0] = table[0, 1] = math.nan
    check(look_up, table.requires_grad_(), WORDS, OFFSETS, torch.randn(9).requires_grad_())


def test_a_bag_scales_gradients_by_frequency_as_an_embedding_does():
    table, seed = torch.randn(5, 3).requires_grad_(), torch.randn(3, 3)
    F.embedding(WORDS.view(3, 3), table, scale_grad_by_freq=True).sum(1).backward(seed)
    twin = table.detach().to("ponte").requires_grad_()
    bags = F.embedding_bag(WORDS.view(3, 3).to("ponte"), twin, mode="sum", scale_grad_by_freq=True)
    bags.backward(seed.to("ponte"))
    torch.testing.assert_close(twin.grad.cpu(), table.grad)


def test_the_gradient_of_masked_scatter_reads_nothing():
    source = torch.randn(7, device="ponte", requires_grad=True)
    mask = T([True, False, True, True]).to("ponte")
    y = torch.zeros(4, device="ponte").masked_scatter(mask, source)
    torch.ponte.reset_stats()
    y.backward(torch.arange(1.0, 5.0, device="ponte"))
    assert torch.ponte.stats()["host_reads"] == 0
    assert source.grad.tolist() == [1, 3, 4, 0, 0, 0, 0]


def test_bad_bounds_raise():
    table, words = torch.randn(5, 2).to("ponte"), WORDS.to("ponte")
    results = [
        F.embedding_bag(words, table, T(offsets).to("ponte"), include_last_offset=True)
        for offsets in ([1, 4, 9], [0, 10, 9], [0, 4, 8])
    ] + [
        torch.segment_reduce(table, "sum", lengths=T(lengths).to("ponte"))
        for lengths in ([2, 2], [6, -1], [3, 3])
    ]
    for result in results:
        with pytest.raises(RuntimeError, match=r"out of place|cannot start or end"):
            result.cpu()
