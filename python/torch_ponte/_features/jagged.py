"""Attention on jagged nested tensors. Away from CUDA, PyTorch would make them strided nested ones,
which the device does not have. Here they are padded, and go through its fused attention."""

import functools
from typing import Any

import torch
import torch.nn.functional as F

from .._name import DEVICE_TYPE


def _longest(x: Any) -> int:
    """A traced tensor may not know, and then all its rows together are a bound."""
    is_unknown = x._maybe_max_seqlen is None and torch._subclasses.fake_tensor.is_fake(x)
    longest: int = x.values().size(1) if is_unknown else x._get_max_seqlen()
    return longest


def _padded(x: Any, length: int) -> torch.Tensor:
    """[batch, heads, length, features]"""
    sizes = (x.size(0), length, x.size(1), x.size(3))
    padded: torch.Tensor = torch.nested.to_padded_tensor(x.transpose(1, 2), 0.0, sizes)
    return padded.transpose(1, 2)


def _attend(query: Any, key: Any, value: Any, is_causal: bool, **options: Any) -> Any:
    from torch.nested._internal.nested_tensor import nested_from_padded

    queries, keys = _longest(query), _longest(key)
    positions = torch.arange(keys, device=key.device)
    mask = positions < key.offsets().diff().view(-1, 1, 1, 1)
    if is_causal:
        mask = mask & (positions <= torch.arange(queries, device=key.device).unsqueeze(1))
    padded = (_padded(query, queries), _padded(key, keys), _padded(value, keys))
    result = F.scaled_dot_product_attention(*padded, mask, **options).transpose(1, 2)
    jagged = nested_from_padded(  # type: ignore[no-untyped-call]
        result,
        query.offsets(),
        min_seqlen=query._maybe_min_seqlen,
        max_seqlen=query._maybe_max_seqlen,
        sum_S=query.values().size(1),
    )
    return jagged.transpose(1, 2)


def _is_jagged_in_length(x: Any) -> bool:
    """Without holes, and as [batch, heads, jagged, features]."""
    return getattr(x, "_ragged_idx", None) == 2 and x.dim() == 4 and x.lengths() is None


def install(module: Any) -> None:
    original = module.jagged_scaled_dot_product_attention

    @functools.wraps(original)
    def attention(
        query: Any,
        key: Any,
        value: Any,
        attn_mask: Any = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        scale: float | None = None,
        enable_gqa: bool = False,
    ) -> Any:
        options = {"dropout_p": dropout_p, "scale": scale, "enable_gqa": enable_gqa}
        is_ours = query.device.type == DEVICE_TYPE and attn_mask is None
        if is_ours and all(map(_is_jagged_in_length, (query, key, value))):
            return _attend(query, key, value, is_causal, **options)
        return original(query, key, value, attn_mask, is_causal=is_causal, **options)

    module.jagged_scaled_dot_product_attention = attention
