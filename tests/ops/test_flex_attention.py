"""`flex_attention` in blocks, against its plain expansion on the CPU."""

import math
import sys

import pytest
import torch
from support import TARGET, assert_same, host_only, not_on_neuron
from torch.nn.attention.flex_attention import BlockMask, create_block_mask, flex_attention

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without", "ignore:return_lse")
BATCH, HEADS = 2, 4


@pytest.fixture(autouse=True)
def never_dense(monkeypatch, request):
    torch.compiler.reset()
    if "expansion" not in request.node.name and TARGET != "neuron":  # which has no loops
        for name in ("sdpa_dense", "sdpa_dense_backward"):
            monkeypatch.delattr(sys.modules["torch._higher_order_ops.flex_attention"], name)


def reference(q, k, v, score_mod, mask_mod):
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q @ k.mT / math.sqrt(q.shape[3])
    grid = torch.meshgrid(*map(torch.arange, scores.shape), indexing="ij")
    scores = score_mod(scores, *grid).masked_fill(~mask_mod(*grid), -math.inf)
    return torch._safe_softmax(scores, 3) @ v


def compare(
    make,
    *,
    lengths=(70, 90),
    key_shape=(BATCH, HEADS),
    mask_shape=(1, 1),
    dtype=torch.float32,
    way=lambda f: f,
    tolerance=2e-5,
):
    """`make(slopes, device)` gives the score function and the mask function."""
    shapes = [
        (BATCH, HEADS, lengths[0], 16),
        (*key_shape, lengths[1], 16),
        (*key_shape, lengths[1], 8),
        (HEADS,),
    ]
    given = [torch.randn(shape).to(dtype) for shape in shapes]
    direction = torch.randn(BATCH, HEADS, lengths[0], 8)
    outcomes = []
    for device in ("cpu", "ponte"):
        *qkv, slopes = leaves = [
            (x.double() if device == "cpu" else x.to(device)).requires_grad_() for x in given
        ]
        score_mod, mask_mod = make(slopes, device)
        if device == "cpu":
            out = reference(*qkv, score_mod, mask_mod or (lambda b, h, m, n: n >= 0))
        else:
            mask = mask_mod and create_block_mask(
                mask_mod, *mask_shape, *lengths, device, BLOCK_SIZE=32
            )
            out = way(flex_attention)(*qkv, score_mod, mask, enable_gqa=True)
        loss = (out * direction.to(device)).sum()
        grads = torch.autograd.grad(loss, leaves, materialize_grads=True)
        outcomes.append([x.detach().double() for x in (out, *grads)])
    for actual, expected in zip(outcomes[1], outcomes[0], strict=True):
        assert (actual.cpu() - expected).norm() <= tolerance * expected.norm()


def biased_causal(slopes, device):
    return lambda s, b, h, m, n: s + slopes[h] * (n - m) / 50, lambda b, h, m, n: m >= n


def capped_window(slopes, device):
    return lambda s, b, h, m, n: (s / 2).tanh() * 2, lambda b, h, m, n: (m - n).abs() < 10 * h


def documents(slopes, device):
    ids = (torch.arange(90) // torch.tensor([[20], [45]])).to(device)
    return lambda s, b, h, m, n: s, lambda b, h, m, n: ids[b, m] == ids[b, n]


@pytest.mark.parametrize("way", [lambda f: f, torch.compile], ids=["eager", "compiled"])
@pytest.mark.compiles_long
def test_a_causal_mask_with_a_learned_bias(way):
    compare(biased_causal, way=way)


def test_blocks_for_each_head_with_rows_that_see_nothing():
    compare(capped_window, mask_shape=(1, HEADS), key_shape=(BATCH, 2))


def test_blocks_for_each_sequence_with_keys_that_all_share():
    compare(documents, mask_shape=(BATCH, 1), key_shape=(1, 1))


@pytest.mark.compiles_long
def test_no_mask():
    compare(lambda *args: (biased_causal(*args)[0], None), lengths=(300, 260))


@pytest.mark.compiles_long
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.bfloat16, 2e-2), (torch.float64, 1e-12)])
def test_dtypes(dtype, tolerance):
    compare(
        capped_window,
        mask_shape=(1, HEADS),
        lengths=(1, 64) if dtype.itemsize == 8 else (64, 64),
        dtype=dtype,
        tolerance=tolerance,
    )


def test_the_logsumexp_and_its_gradient():
    q, k, v = (torch.randn(1, 2, 64, 16, requires_grad=True) for _ in range(3))
    hidden = torch.ones(64, 64, dtype=torch.bool).triu(1)
    expected = (q @ k.mT / 4).masked_fill(hidden, -math.inf).logsumexp(3)
    placed = [x.detach().to("ponte").requires_grad_() for x in (q, k, v)]
    mask = create_block_mask(lambda b, h, m, n: m >= n, 1, 1, 64, 64, "ponte", BLOCK_SIZE=32)
    actual = flex_attention(*placed, block_mask=mask, return_lse=True)[1]
    assert_same(actual, expected)
    gradients = torch.autograd.grad(actual.sum(), placed[:2])
    assert_same(gradients, torch.autograd.grad(expected.sum(), (q, k)), strides=False)


@not_on_neuron("loops")
def test_a_block_that_is_not_listed_is_never_read():
    q, k, v = (torch.randn(1, 1, 64, 16) for _ in range(3))
    expected = torch.softmax(q @ k[:, :, :32].mT / 4, 3) @ v[:, :, :32]
    v[:, :, 32:] = math.nan
    tables = torch.ones(1, 1, 2).int(), torch.zeros(1, 1, 2, 2).int()
    mask = BlockMask.from_kv_blocks(*(x.to("ponte") for x in tables), BLOCK_SIZE=32)
    assert_same(flex_attention(*(x.to("ponte") for x in (q, k, v)), block_mask=mask), expected)


@host_only
def test_the_scores_are_never_held_whole():
    length = 4096
    q, k, v = (torch.randn(1, 1, length, 16).to("ponte").requires_grad_() for _ in range(3))
    torch.ponte.synchronize()
    torch.ponte.reset_peak_memory_stats()
    flex_attention(q, k, v, lambda s, b, h, m, n: s * (m > n)).sum().backward()
    torch.ponte.synchronize()
    memory = torch.ponte.memory_stats()
    assert (
        memory["active_bytes.all.peak"] - memory["active_bytes.all.current"] < length * length / 4
    )


def test_the_expansion_takes_a_large_learned_bias():
    bias = torch.randn(200, 200)

    def make(slopes, device):
        learned = bias.to(device) * slopes[0]
        return lambda s, b, h, m, n: s + learned[m, n], lambda b, h, m, n: m >= n

    compare(make, lengths=(200, 200))
