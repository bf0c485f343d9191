"""Nested tensors in the jagged layout."""

import pytest
import torch
import torch.nn.functional as F
from support import check, check_raises

OFFSETS = torch.tensor([0, 3, 4, 4, 9])
pad = torch.ops.aten._jagged_to_padded_dense_forward
unpad = torch.ops.aten._padded_dense_to_jagged_forward


def leaf(*shape):
    return torch.randn(shape, requires_grad=True)


def heads(x, count=2):
    return x.unflatten(-1, (count, -1)).transpose(1, 2)


def block(values, offsets, weight, normalizes=True):
    x = torch.nested.nested_tensor_from_jagged(values, offsets)
    query, key, value = (heads(F.linear(x, part)) for part in weight.unbind())
    mixed = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
    y = F.gelu(mixed) + x
    return (F.layer_norm(y, [8]) if normalizes else y).values()


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64, torch.bool])
@pytest.mark.parametrize("length", [0, 2, 7])
def test_padding(dtype, length):
    check(pad, torch.randn(9, 2).mul(3).to(dtype), [OFFSETS], [length], 1.0)


def test_unpadding():
    check(unpad, torch.randn(4, 6, 2), [OFFSETS], 9)
    check(unpad, torch.randn(4, 5), [OFFSETS.int()])
    check_raises(unpad, torch.randn(4, 6, 2), [OFFSETS[None]], 9)


def test_a_sequence_that_is_longer_than_its_padding_raises():
    with pytest.raises(RuntimeError, match="offset cannot be 9"):
        unpad(torch.ones(4, 4, 2, device="ponte"), [OFFSETS.to("ponte")], 9).cpu()


def test_linear_layers_and_attention():
    check(block, leaf(9, 8), OFFSETS[[0, 1, 2, 4]], leaf(3, 8, 8), rtol=1e-4, atol=1e-4)


def test_the_same_compiled():
    compiled = torch.compile(block, fullgraph=True)
    normalizes = torch.__version__ >= "2.15"  # before, Dynamo fails on that even on the CPU

    def either(values, *rest):
        return (block if values.is_cpu else compiled)(values, *rest, normalizes)

    check(either, leaf(9, 8), OFFSETS[[0, 1, 2, 4]], leaf(3, 8, 8), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("is_causal", [False, True])
def test_attention_is_that_of_each_sequence_alone(is_causal):
    """The CPU has no causal form for jagged tensors, and CUDA has."""

    def attend(query, key, offsets):
        options = {"is_causal": is_causal, "scale": 0.3, "enable_gqa": True}
        if query.is_cpu:
            lengths = offsets.diff().tolist()
            pairs = zip(query.split(lengths), key.split(lengths), strict=True)
            alone = [(heads(q[None], 4), heads(k[None]), heads(k[None])) for q, k in pairs]
            results = [F.scaled_dot_product_attention(*x, **options) for x in alone]
            return torch.cat([x[0].transpose(0, 1) for x in results])
        q, k = (torch.nested.nested_tensor_from_jagged(x, offsets) for x in (query, key))
        result = F.scaled_dot_product_attention(heads(q, 4), heads(k), heads(k), **options)
        return result.transpose(1, 2).values()

    check(attend, leaf(9, 16), leaf(9, 8), OFFSETS, strides=False)


def test_made_from_a_list_moved_and_reduced():
    def program(first, second):
        x = torch.nested.as_nested_tensor([first, second], layout=torch.jagged)
        there_and_back = x.to("cpu").to(first.device)
        return x.softmax(1).values(), there_and_back.mean(1), x.to_padded_tensor(-1.0), x.unbind()

    check(program, torch.randn(2, 3), torch.randn(4, 3), strides=False)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_the_strided_layout_is_refused_at_the_move():
    with pytest.raises(NotImplementedError, match=r"layout=torch\.jagged"):
        torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]).to("ponte")
