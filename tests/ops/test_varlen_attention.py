"""`varlen_attn`, against each sequence's own attention on the CPU."""

import itertools
import math

import pytest
import torch
from support import TARGET, assert_same
from torch.nn.attention import varlen
from torch_ponte._features import varlen_attention

pytestmark = pytest.mark.skipif(torch.__version__ < "2.13", reason="its arguments were different")


def starts_of(lengths, device):
    return torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32).to(device)


def one_by_one(query, key, value, query_lengths, key_lengths, window):
    outs, pieces = (
        [],
        (query.split(query_lengths), key.split(key_lengths), value.split(key_lengths)),
    )
    for q, k, v in zip(*pieces, strict=True):
        distance = torch.arange(len(k)) - torch.arange(len(q))[:, None] - len(k) + len(q)
        left, right = (math.inf if x < 0 else x for x in window)
        mask = (distance >= -left) & (distance <= right)
        heads = (x.transpose(0, 1) for x in (q, k, v))
        out = torch.nn.functional.scaled_dot_product_attention(*heads, mask, enable_gqa=True)
        outs.append(out.transpose(0, 1))
    return torch.cat(outs)


def packed(query, key, value, query_lengths, key_lengths, window):
    starts = [starts_of(x, query.device) for x in (query_lengths, key_lengths)]
    longest = max(query_lengths), max(key_lengths)
    return varlen.varlen_attn(
        query, key, value, *starts, *longest, window_size=window, enable_gqa=True
    )


def with_gradients(attend, device, query_lengths, key_lengths, window):
    torch.manual_seed(0)
    shapes = [(sum(query_lengths), 4, 8), *[(sum(key_lengths), 2, 8)] * 2]
    inputs = [torch.randn(shape).to(device).requires_grad_() for shape in shapes]
    out = attend(*inputs, query_lengths, key_lengths, window)
    return out, *torch.autograd.grad(out, inputs, torch.randn(out.shape).to(device))


def refuse_loops(*_):
    raise RuntimeError("the chip has no loops")


@pytest.mark.compiles_long
@pytest.mark.parametrize("has_loops", [True, False])
@pytest.mark.parametrize(
    "case",
    [
        ([150, 0, 1, 170], [150, 0, 1, 170], (-1, 0)),
        ([5, 140, 9], [200, 130, 0], (-1, 0)),
        ([130, 20], [140, 3], (7, 2)),
        ([3, 4], [5, 2], (-1, -1)),
    ],
)
def test_sequences_attend_only_to_themselves(case, has_loops, monkeypatch):
    if has_loops and TARGET != "neuron":
        monkeypatch.delattr(varlen_attention, "_all_scores")
    else:
        monkeypatch.setattr(varlen_attention, "_blocks", refuse_loops)
    actual, expected = (
        with_gradients(packed, "ponte", *case),
        with_gradients(one_by_one, "cpu", *case),
    )
    assert_same(actual, expected, strides=False, atol=2e-5, rtol=1e-4)


def test_paged_keys():
    query, (keys, values) = torch.randn(3, 2, 8), torch.randn(2, 5, 4, 2, 8)
    pages, used = torch.tensor([[3, 1], [4, -1]]).int(), torch.tensor([7, 2]).int()
    tensors = [x.to("ponte") for x in (query, keys, values)]
    paging = {"seqused_k": used.to("ponte"), "block_table": pages.to("ponte")}
    starts = starts_of([2, 1], "ponte")
    actual = varlen.varlen_attn(*tensors, starts, None, 2, 7, window_size=(-1, 0), **paging)
    key, value = (torch.cat([x[3], x[1, :3], x[4, :2]]) for x in (keys, values))
    assert_same(actual, one_by_one(query, key, value, [2, 1], [7, 2], (-1, 0)), strides=False)
