"""The operators that nn's attention layers call in inference."""

import copy

import pytest
import torch
from support import assert_same, check, check_raises, copies
from torch import nn

aten = torch.ops.aten
PADDING = torch.arange(5) >= torch.tensor([[5], [3], [0]])  # the last sample is all padding
CAUSAL = torch.ones(5, 5, dtype=torch.bool).triu(1)


def infer(module, *args, **kwargs):
    """On the device, then on the CPU."""
    for parameter in module.parameters():
        nn.init.normal_(parameter, std=0.4)
    for device in ("ponte", "cpu"):
        moved = {id(x): x.to(device) for x in args}  # self-attention is told by identity
        with torch.no_grad():
            yield (
                copy.deepcopy(module)
                .eval()
                .to(device)(*(moved[id(x)] for x in args), **copies(kwargs, device))
            )


@pytest.mark.parametrize(
    "options",
    [
        {"average_attn_weights": False},
        {"key_padding_mask": PADDING},
        {"key_padding_mask": PADDING, "need_weights": False},
        {"key_padding_mask": PADDING, "attn_mask": CAUSAL, "need_weights": False},
    ],
)
def test_multi_head_attention(options):
    x = torch.randn(3, 5, 8)
    assert_same(*infer(nn.MultiheadAttention(8, 2, batch_first=True), x, x, x, **options))


@pytest.mark.parametrize(("norm_first", "activation"), [(False, "relu"), (True, "gelu")])
def test_an_encoder_layer(norm_first, activation):
    layer = nn.TransformerEncoderLayer(
        8, 2, 12, activation=activation, batch_first=True, norm_first=norm_first
    )
    assert_same(*infer(layer, torch.randn(3, 5, 8), src_mask=CAUSAL))


def test_a_padded_encoder_takes_the_dense_path():
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    model, x = nn.TransformerEncoder(layer, 1).eval(), torch.randn(2, 5, 16)
    expected = model(x, src_key_padding_mask=PADDING[:2]).detach()
    with torch.no_grad():
        got = model.to("ponte")(x.to("ponte"), src_key_padding_mask=PADDING[:2].to("ponte"))
    assert_same(got, expected, strides=False)


def test_masked_softmax():
    def every_mask(scores, causal, padding, each):
        return (
            aten._masked_softmax(scores.detach(), causal, 3, 0),
            aten._masked_softmax(scores.detach(), padding, 3, 1),
            aten._masked_softmax(scores, each, 1, 2),
        )

    scores = torch.randn(3, 2, 5, 5, requires_grad=True)
    check(every_mask, scores, CAUSAL, PADDING, torch.rand(scores.shape) > 0.7)
    check_raises(aten._masked_softmax, scores, CAUSAL, 3, 1)
    check_raises(aten._masked_softmax, scores, CAUSAL.float(), 3, 0)


def test_splitting_projections():
    check(aten._transform_bias_rescale_qkv, torch.randn(2, 5, 18), torch.randn(18), 2)
    check_raises(aten._transform_bias_rescale_qkv, torch.randn(2, 5, 18), torch.randn(18), 4)
