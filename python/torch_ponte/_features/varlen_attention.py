"""`varlen_attn`: attention within each of several sequences that are packed end to end.

PyTorch has kernels for it only on GPUs. Each query sees one range of keys, so here it runs in the
blocks of `flex_attention`, and visits only those that some range meets.
"""

import math
from typing import Any

import torch
from torch import Tensor

from .flex_attention import attempt_in_blocks

_BLOCK = 128
_library: torch.library.Library | None = None


def _key_ranges(
    count: int, query_starts: Tensor, key_starts: Tensor, key_counts: Tensor, window: list[int]
) -> tuple[Tensor, Tensor]:
    """Each query's first key, and the end of its keys. The sequences' ends are aligned."""
    queries = torch.arange(count, device=query_starts.device)
    sequence = (queries[:, None] >= query_starts[1:]).sum(1)
    is_packed = sequence < len(key_counts)
    sequence = sequence.clamp(max=len(key_counts) - 1)
    first = key_starts[sequence].long()
    end = first + key_counts[sequence] * is_packed
    diagonal = queries + end - query_starts[sequence + 1]
    left, right = window
    first = first if left < 0 else torch.maximum(first, diagonal - left)
    return first, end if right < 0 else torch.minimum(end, diagonal + right + 1)


def _window(is_causal: bool, options: dict[str, Any]) -> list[int]:
    left, right = (options.get(f"window_size_{side}") for side in ("left", "right"))
    return [-1 if left is None else left, 0 if is_causal else -1 if right is None else right]


def _is_in_range(_: Tensor, __: Tensor, q: Tensor, k: Tensor, first: Tensor, end: Tensor) -> Tensor:
    return (first[q] <= k) & (k < end[q])


def _blocks(query: Tensor, key: Tensor, first: Tensor, end: Tensor) -> Any:
    from .flex_blocks import Blocks

    keys, spare = key.shape[2], -len(first) % _BLOCK
    earliest = torch.nn.functional.pad(
        first.masked_fill(first >= end, keys), (0, spare), value=keys
    )
    earliest = earliest.view(-1, _BLOCK).amin(1) // _BLOCK
    latest = torch.nn.functional.pad(end * (first < end), (0, spare)).view(-1, _BLOCK).amax(1)
    counts = ((latest + _BLOCK - 1) // _BLOCK - earliest).clamp(0, math.ceil(keys / _BLOCK))
    indices = earliest[:, None] + torch.arange(math.ceil(keys / _BLOCK), device=key.device)
    tables = counts[None, None], indices[None, None]
    return Blocks(
        query, key, (None, None, *tables, None, _BLOCK, _BLOCK, _is_in_range), (first, end)
    )


def _heads_first(*tensors: Tensor) -> list[Tensor]:
    return [x.transpose(0, 1)[None] for x in tensors]


def _packed(x: Tensor, like: Tensor) -> Tensor:
    return like.new_empty(*like.shape[:2], x.shape[3]).copy_(x[0].transpose(0, 1))


def _for_each_head(query: Tensor, x: Tensor) -> Tensor:
    return x.float().repeat_interleave(query.shape[1] // x.shape[1], 1)


def _all_scores(query: Tensor, key: Tensor, scale: float, first: Tensor, end: Tensor) -> Tensor:
    """For a chip that has no loops."""
    keys = torch.arange(key.shape[2], device=key.device)
    scores = query.float() @ _for_each_head(query, key).mT * scale
    return scores.masked_fill((keys < first[:, None]) | (keys >= end[:, None]), -math.inf)


def _weights(scores: Tensor, logsumexp: Tensor) -> Tensor:
    return (scores - logsumexp.masked_fill(logsumexp == -math.inf, 0)[..., None]).exp()


def _attend(
    q: Tensor, k: Tensor, v: Tensor, scale: float, *ranges: Tensor
) -> tuple[Tensor, Tensor]:
    from .flex_blocks import forward

    with attempt_in_blocks():
        out, base_two, _ = forward(_blocks(q, k, *ranges), q, k, v, lambda x, *_: x, scale, ())
        return out, base_two * math.log(2)
    scores = _all_scores(q, k, scale, *ranges)
    logsumexp = scores.logsumexp(3)
    return _weights(scores, logsumexp) @ _for_each_head(q, v), logsumexp


def _differentiate(
    saved: list[Tensor], grad: Tensor, grad_lse: Tensor | None, scale: float, *ranges: Tensor
) -> list[Tensor]:
    from .flex_blocks import backward

    def pass_on(*arguments: Tensor) -> list[Tensor | None]:
        return [arguments[-1], None, None, None, None]

    q, k, v, out, logsumexp = saved
    with attempt_in_blocks():
        saved = [q, k, v, out, logsumexp / math.log(2)]
        base_two = None if grad_lse is None else grad_lse * math.log(2)
        blocks = _blocks(q, k, *ranges)
        return list(
            backward(blocks, saved, grad, base_two, lambda x, *_: x, pass_on, scale, ())[:3]
        )
    weights, grad = _weights(_all_scores(q, k, scale, *ranges), logsumexp), grad.float()
    means = (out * grad).sum(3) - (0 if grad_lse is None else grad_lse)
    grad_scores = weights * (grad @ _for_each_head(q, v).mT - means[..., None]) * scale
    of_heads = grad_scores.mT @ q.float(), weights.mT @ grad
    shared = (torch.unflatten(x, 1, (k.shape[1], -1)).sum(2) for x in of_heads)
    return [grad_scores @ _for_each_head(q, k), *shared]


def _check(query: Tensor, key: Tensor, starts: Tensor | None, dropout: float, options: Any) -> None:
    if dropout or starts is None or options.get("alibi_slopes") is not None:
        raise NotImplementedError(
            "on Ponte, flash attention takes only packed sequences, with no dropout or ALiBi"
        )
    if query.dim() != 3 or query.shape[1] % key.shape[-2] or query.shape[2] != key.shape[-1]:
        raise RuntimeError(f"queries of shape {query.shape} do not fit keys of shape {key.shape}")


def _scale(query: Tensor, options: dict[str, Any]) -> float:
    return float(options.get("scale") or query.shape[2] ** -0.5)


def _forward(*args: Any, **options: Any) -> tuple[Tensor, ...]:
    query, key, value, query_starts, key_starts, _, _, dropout, is_causal, _ = args
    _check(query, key, query_starts, dropout, options)
    key_counts, pages = options.get("seqused_k"), options.get("block_table")
    if pages is not None:  # a table may have anything where a sequence has no page
        key, value = (x[pages.clamp(0, len(x) - 1)].flatten(0, 2) for x in (key, value))
        key_starts = torch.arange(len(pages), device=key.device) * (len(key) // len(pages))
    key_counts = key_starts.diff() if key_counts is None else key_counts
    window = _window(is_causal, options)
    ranges = _key_ranges(len(query), query_starts, key_starts, key_counts, window)
    q, k, v = _heads_first(query, key, value)
    out, logsumexp = _attend(q, k, v, _scale(query, options), *ranges)
    unused = [query.new_empty(shape, dtype=torch.uint64) for shape in ((2,), ())]
    return _packed(out, query), logsumexp[0].float().contiguous(), *unused, query.new_empty(0)


def _backward(*args: Any, **options: Any) -> tuple[Tensor, ...]:
    grad, *inputs, out, logsumexp, query_starts, key_starts, _, _, dropout, is_causal, _, _ = args
    query, key, _ = inputs
    _check(query, key, query_starts, dropout, options)
    window, grad_lse = _window(is_causal, options), options.get("grad_logsumexp")
    ranges = _key_ranges(len(query), query_starts, key_starts, key_starts.diff(), window)
    grad, *saved = *_heads_first(grad, *inputs, out), logsumexp[None]
    grad_lse = None if grad_lse is None else grad_lse[None]
    grads = _differentiate(saved, grad, grad_lse, _scale(query, options), *ranges)
    return tuple(map(_packed, grads, inputs))


def install(_: Any) -> None:
    global _library
    _library = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
    _library.impl("_flash_attention_forward", _forward, "PrivateUse1")  # type: ignore[no-untyped-call]
    _library.impl("_flash_attention_backward", _backward, "PrivateUse1")  # type: ignore[no-untyped-call]
