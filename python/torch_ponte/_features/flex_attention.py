"""`flex_attention` on the device: in blocks where it can be, or else by PyTorch's expansion."""

import contextlib
import importlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from .._name import DEVICE_TYPE

# Up to this many scores for each head, a mask of one block leaves nothing to gain.
_FEW_SCORES = 256 * 256


def _allow_the_device(module: Any) -> None:
    """Before PyTorch 2.16, it refuses every device that is not on its list."""
    check = module._validate_device

    def check_other_devices(query: Tensor, key: Tensor, value: Tensor) -> None:
        if query.device.type != DEVICE_TYPE:
            check(query, key, value)

    module._validate_device = check_other_devices


def _suits_blocks(query: Tensor, key: Tensor, value: Tensor, block_mask: Sequence[Any]) -> bool:
    """What does not is small, or else wrong, and the expansion has the right error."""
    batch, heads, queries, _ = query.shape
    counts, is_one_block = block_mask[2], block_mask[3].shape[2:] == (1, 1)
    return (
        min(query.numel(), key.numel(), value.numel()) > 0
        and query.dtype == key.dtype == value.dtype
        and key.shape[0] in (1, batch)
        and counts.device == query.device
        and counts.shape[0] in (1, batch)
        and counts.shape[1] in (1, heads)
        and not (is_one_block and queries * key.shape[2] <= _FEW_SCORES)
    )


@contextlib.contextmanager
def attempt_in_blocks() -> Iterator[None]:
    """A loop that cannot be recorded, as when a score function uploads, changes nothing."""
    with (
        contextlib.suppress(RuntimeError),
        torch.no_grad(),
        torch.autocast(DEVICE_TYPE, enabled=False),
    ):
        yield


def _register_blocks(operators: Any) -> None:
    key_of_device = torch._C.DispatchKey.PrivateUse1

    def attend(*args: Any) -> Any:
        from .flex_blocks import Blocks, forward

        query, key, value, score_mod, block_mask, scale, _, buffers, mask_buffers = args
        if _suits_blocks(query, key, value, block_mask):
            with attempt_in_blocks():
                blocks = Blocks(query, key, block_mask, mask_buffers)
                out, *rest = forward(blocks, query, key, value, score_mod, scale, buffers)
                out = operators._permute_strides(out.contiguous(), query.stride())
                return out, *(x.contiguous() for x in rest)
        return operators.sdpa_dense(*args)

    def differentiate(*args: Any) -> Any:
        from .flex_blocks import Blocks, backward

        *saved, grad_out, grad_logsumexp, score_mod, joint_graph = args[:9]
        block_mask, scale, _, buffers, mask_buffers = args[9:]
        query, key, value = saved[:3]
        if joint_graph is not None and _suits_blocks(query, key, value, block_mask):
            with attempt_in_blocks():
                blocks = Blocks(query, key, block_mask, mask_buffers)
                *grads, learned = backward(
                    blocks, saved, grad_out, grad_logsumexp, score_mod, joint_graph, scale, buffers
                )
                pairs = zip(grads, (query, key, value), strict=True)
                return *(
                    operators._permute_strides(g.contiguous(), x.stride()) for g, x in pairs
                ), learned
        return operators.sdpa_dense_backward(*args)

    operators.flex_attention.py_impl(key_of_device)(attend)
    operators.flex_attention_backward.py_impl(key_of_device)(differentiate)


def install(module: Any) -> None:
    if torch.__version__ < "2.16":
        _allow_the_device(module)
    _register_blocks(importlib.import_module("torch._higher_order_ops.flex_attention"))
