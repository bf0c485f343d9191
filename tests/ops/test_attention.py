"""Scaled dot-product attention, end to end."""

import pytest
import torch
import torch.nn.functional as F
from support import FLOATS, TARGET, assert_same, check, check_raises, copies, run_python
from torch.nn.attention import SDPBackend, sdpa_kernel

attend = F.scaled_dot_product_attention
fused = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu

# The CPU rounds the attention weights to a half type before it uses them; the host does not.
TOLERANCES = {
    torch.float16: {"rtol": 4e-3, "atol": 4e-3},
    torch.bfloat16: {"rtol": 3e-2, "atol": 3e-2},
}


KEPT = {5: (2883110, [9031, 8972]), 301: (2882606, [178, 177])}


def inputs(dtype=torch.float32, *, key_heads=4, queries=5, keys=7, heads_inside=False):
    def tensor(heads, length):
        x = torch.randn(2, length, heads, 8, dtype=dtype).transpose(1, 2)
        return (x if heads_inside else x.contiguous()).requires_grad_()

    return tensor(4, queries), tensor(key_heads, keys), tensor(key_heads, keys)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("key_heads", [4, 2, 1])
def test_grouped_and_causal(dtype, is_causal, key_heads):
    options = {"is_causal": is_causal, "enable_gqa": True, **TOLERANCES.get(dtype, {})}
    check(attend, *inputs(dtype, key_heads=key_heads), **options)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(5, 7), (2, 1, 1, 7), (1, 4, 5, 7), (2, 4, 5, 1)])
def test_masks(dtype, shape):
    for mask in (torch.rand(shape) > 0.4, torch.randn(shape, dtype=dtype)):
        check(attend, *inputs(dtype), mask, **TOLERANCES.get(dtype, {}))


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_fully_masked_row_gives_zeros(dtype):
    mask = torch.ones(5, 7, dtype=torch.bool)
    mask[2] = False
    check(attend, *inputs(dtype), mask, **TOLERANCES.get(dtype, {}))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("queries", "keys"), [(1, 40), (9, 3), (70, 130)])
def test_lengths(dtype, queries, keys):
    for options in ({"scale": 0.2}, {"is_causal": True}):
        check(attend, *inputs(dtype, queries=queries, keys=keys), **options)


def out_and_gradients(q, k, v, grad):
    leaves = [x.detach().requires_grad_() for x in (q, k, v)]
    out = attend(*leaves, is_causal=True, enable_gqa=True)
    return [x.detach().cpu() for x in (out, *torch.autograd.grad(out, leaves, grad))]


@pytest.mark.parametrize("operand", range(4), ids=["query", "key", "value", "gradient"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_nan_crosses_the_causal_mask_no_further_than_on_the_cpu(dtype, operand):
    """The CPU's kernel skips the masked blocks of 512 keys."""
    operands = [torch.randn(1, heads, 1100, 4, dtype=dtype) for heads in (2, 1, 1, 2)]
    operands[operand][0, -1, 700, 1] = torch.nan
    results = out_and_gradients(*copies(operands, "ponte"))
    for got, wanted in zip(results, out_and_gradients(*operands), strict=True):
        is_finite = wanted.isfinite()
        torch.testing.assert_close(got[is_finite], wanted[is_finite], rtol=1e-4, atol=1e-4)
        assert got[0, -1, 700].isnan().equal(wanted[0, -1, 700].isnan())


def test_an_infinite_value_reaches_the_queries_that_see_it():
    q, k, v = (x.detach() for x in inputs(key_heads=2))
    v[0, 0, 0, 1], v[1, 1, 0, 2] = torch.inf, -torch.inf
    check(attend, q, k, v, is_causal=True, enable_gqa=True)


@pytest.mark.parametrize("heads_inside", [False, True])
def test_the_fused_operators_keep_the_cpus_layouts(heads_inside):
    def both_ways(q, k, v):
        out, logsumexp = fused(q, k, v)
        backward = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward
        return out, logsumexp, backward(q, q, k, v, out, logsumexp, 0.0, False)

    check(both_ways, *(x.detach() for x in inputs(heads_inside=heads_inside)))


def test_the_unfused_path():
    with sdpa_kernel(SDPBackend.MATH):
        check(attend, *inputs(), torch.randn(5, 7))


def test_dropout_drops_weights_and_the_gradient_follows():
    q, k, _ = (x.detach() for x in inputs(key_heads=2, queries=64, keys=8))
    identity = torch.eye(8).repeat(2, 2, 1, 1).requires_grad_()  # so the output is the weights
    options = {"is_causal": True, "enable_gqa": True}
    weights = attend(q, k, identity, **options).detach()
    q, k, identity = copies((q, k, identity), "ponte")
    dropped = attend(q, k, identity, dropout_p=0.25, **options)
    dropped.sum().backward()
    is_kept = dropped.cpu() > 0
    assert 0.72 < is_kept[weights > 0].float().mean() < 0.78
    expected = weights * is_kept / 0.75
    assert_same(dropped.detach(), expected)
    assert_same(identity.grad[..., 0], expected.view(2, 2, 128, 8).sum(2), strides=False)


def test_errors():
    q, k, v = inputs()
    check_raises(fused, q, k, v, 0.5)
    check_raises(fused, q, k, v[..., :4])
    check_raises(fused, q[0], k[0], v[0])
    check_raises(fused, q, k, v, attn_mask=torch.zeros(4, 5, 7))
    check_raises(fused, q, k, v, attn_mask=torch.zeros(5, 7, dtype=torch.bool))


# Without a mask, these sizes reach cuDNN's kernels on a GPU that has them.
HALVES = pytest.mark.parametrize("dtype", TOLERANCES)


@HALVES
@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(
    ("queries", "keys", "key_heads"), [(64, 64, 4), (33, 131, 2), (200, 45, 1)]
)
def test_long_halves(dtype, is_causal, queries, keys, key_heads):
    operands = inputs(dtype, queries=queries, keys=keys, key_heads=key_heads, heads_inside=True)
    check(attend, *operands, is_causal=is_causal, enable_gqa=True, **TOLERANCES[dtype])


@HALVES
@pytest.mark.parametrize("shape", [(40, 300), (2, 1, 1, 300), (1, 4, 40, 300), (2, 1, 40, 131)])
def test_long_halves_with_a_mask(dtype, shape):
    left_padding = (torch.arange(shape[-1]) >= shape[-1] - 20).expand(shape)
    for mask in (torch.rand(shape) > 0.4, left_padding, torch.randn(shape, dtype=dtype)):
        check(attend, *inputs(dtype, queries=40, keys=shape[-1]), mask, **TOLERANCES[dtype])


@HALVES
@pytest.mark.parametrize("hiding", [-torch.inf, "least", -1e4])
def test_long_halves_with_hidden_rows(dtype, hiding):
    """Left padding leaves rows that see no key, and libraries hide keys with any of these."""
    position = torch.arange(192)
    is_seen = (position <= position[:, None]) & (position >= 140)
    hiding = torch.finfo(dtype).min if hiding == "least" else hiding
    mask = torch.where(is_seen, 0, hiding).to(dtype)
    operands = inputs(dtype, queries=192, keys=192)
    check(attend, *(x.detach() for x in operands), mask, **TOLERANCES[dtype])
    check(lambda *x: attend(*x)[:, :, 140:], *operands, mask, **TOLERANCES[dtype])


@pytest.mark.skipif(TARGET == "host", reason="as on the CPU, a value's NaN fills its block")
@HALVES
@pytest.mark.parametrize("operand", range(3), ids=["query", "key", "value"])
def test_nan_reaches_no_earlier_query_of_long_halves(dtype, operand):
    operands = [x.detach() for x in inputs(dtype, queries=64, keys=64)]
    clean = attend(*operands, is_causal=True)
    operands[operand][1, 2, 40, 3] = torch.nan
    out = attend(*copies(operands, "ponte"), is_causal=True).cpu()
    torch.testing.assert_close(out[:, :, :40], clean[:, :, :40], **TOLERANCES[dtype])
    assert out[1, 2, 40, 3].isnan()


@pytest.mark.parametrize("queries", [1024, 1025, 1100])
@pytest.mark.parametrize("mask_shape", [None, "causal", (2, 1, 1), (1, 4, -1)])
def test_a_block_of_queries_at_a_time(queries, mask_shape):
    """A plugin with no kernel of its own takes these in a loop, and then the rows left over."""
    operands = inputs(queries=queries, keys=1030, key_heads=2, heads_inside=True)
    if isinstance(mask_shape, tuple):
        operands += (torch.rand(*(queries if n < 0 else n for n in mask_shape), 1030) > 0.4,)
    options = {"is_causal": mask_shape == "causal", "enable_gqa": True}
    check(attend, *operands, **options, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("wrap", [lambda f: f, torch.compile], ids=["eager", "compiled"])
@pytest.mark.compiles_long
def test_long_attention_drops_the_same_weights_for_its_gradients(wrap):
    """With the identity for values, the output shows which weights were kept."""
    q, k, grad = (
        torch.randn(2, heads, n, 128) / 2 for heads, n in ((8, 4200), (4, 128), (8, 4200))
    )
    mask = torch.rand(2, 1, 1, 128) > 0.1
    leaves = [x.requires_grad_() for x in (q, k, torch.eye(128).repeat(2, 4, 1, 1))]
    dropped = wrap(lambda *x: attend(*x, dropout_p=0.25, enable_gqa=True))
    on_device = copies((*leaves, mask), "ponte")
    out, again = dropped(*on_device), dropped(*on_device)
    is_kept = out.cpu() > 0
    shares = (is_kept / (0.75 * mask)).nan_to_num(1)
    assert abs(shares.mean() - 1) < 1e-3
    assert (shares.mean(2) - 1).abs().max() < 0.05
    for first, second in (
        (is_kept, again.cpu() > 0),
        (is_kept & mask.roll(1, 3), is_kept.roll(1, 3)),
        *((is_kept, is_kept.roll(1, axis)) for axis in (1, 2)),
    ):
        assert abs((first & second).sum() / first.sum() - 0.75) < 2e-3

    scores = q @ k.repeat_interleave(2, 1).mT / 128**0.5
    weights = scores.masked_fill(~mask, -torch.inf).softmax(-1) * is_kept / 0.75
    expected = weights @ leaves[2].repeat_interleave(2, 1)
    assert_same(out.detach(), expected.detach())
    gradients = torch.autograd.grad(out, on_device[:3], grad.to("ponte"))
    assert_same(gradients, torch.autograd.grad(expected, leaves, grad), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("queries", "keys"), [(5, 9000), (301, 150)])
def test_a_seed_drops_the_same_weights_on_every_target(queries, keys):
    """The host's kernel and a plugin's expansion each have their own copy of the hash."""
    q, k = (torch.zeros(2, 4, n, 8, device="ponte") for n in (queries, keys))
    v = (torch.arange(keys * 8.0) % 5).view(keys, 8).expand(k.shape).to("ponte")
    out = torch.ops.aten._scaled_dot_product_fused_attention_overrideable(q, k, v, None, 0.5)[0]
    kept = (out * keys / 2).round().long().cpu()
    assert (kept.sum().item(), kept[1, 3, -1, :2].tolist()) == KEPT[queries]


@pytest.mark.parametrize("dropout", [0, 0.1])
@pytest.mark.compiles_long
def test_long_attention_never_holds_its_scores(dropout):
    """Those of one head would take 576 MB."""
    run_python(
        f"""
        import resource
        import torch
        from support import COMPUTES_ON_CPU

        def peak_after(length):
            q, k, v = map(torch.Tensor.requires_grad_, torch.randn(3, 1, 2, length, 16).to("ponte"))
            out = torch.nn.functional.scaled_dot_product_attention(q, k, v, None, {dropout}, True)
            out.sum().backward()
            assert abs(v.grad.mean().item() - 1) < 1e-4 + {dropout} / length**0.5
            # The output is linear in the values, whichever weights were dropped.
            torch.testing.assert_close((v.grad * v).sum(), out.sum(), rtol=1e-4, atol=1e-2)
            if COMPUTES_ON_CPU:
                return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
            return torch.ponte.max_memory_reserved()

        torch.manual_seed(0)
        before = peak_after(100)
        growth = peak_after(12_000) - before
        assert growth < 300e6, growth
    """,
        PONTE_MEMORY_LIMIT="300M",
    )
