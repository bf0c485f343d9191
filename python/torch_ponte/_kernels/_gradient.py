"""A kernel's default gradient: backward runs the reference again, and differentiates that."""

from collections.abc import Callable
from typing import Any

import torch
from torch._library.custom_ops import CustomOpDef
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten


def _save(ctx: Any, inputs: Any, output: Any, keyword_only_inputs: Any = None) -> None:
    leaves, ctx.structure = tree_flatten(tuple(inputs))
    ctx.save_for_backward(*(x if isinstance(x, torch.Tensor) else None for x in leaves))
    ctx.others = [None if isinstance(x, torch.Tensor) else x for x in leaves]
    ctx.keywords = keyword_only_inputs or {}


def _is_differentiable(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and x.requires_grad


def register_default(operator: CustomOpDef, reference: Callable[..., Any]) -> None:
    def backward(ctx: Any, *grads: Any) -> Any:
        keeps_graph = torch.is_grad_enabled()
        with torch.enable_grad():
            # A view for each place, so that a tensor that was passed twice gets each share once.
            pairs = zip(ctx.saved_tensors, ctx.others, strict=True)
            leaves = [other if x is None else x.view_as(x) for x, other in pairs]
            outputs = tree_leaves(reference(*tree_unflatten(leaves, ctx.structure), **ctx.keywords))
        roots = [
            (y, grad)
            for y, grad in zip(outputs, tree_leaves(grads), strict=True)
            if _is_differentiable(y) and grad is not None
        ]
        wanted = [x for x in leaves if _is_differentiable(x)] if roots else []
        found: dict[int, Any] = {}
        if wanted:
            ys, seeds = zip(*roots, strict=True)
            own = torch.autograd.grad(
                ys, wanted, seeds, create_graph=keeps_graph, allow_unused=True
            )
            found = dict(zip(map(id, wanted), own, strict=True))
        return _one_for_each_input(ctx, [found.get(id(x)) for x in leaves])

    operator.register_autograd(backward, setup_context=_save)


def _one_for_each_input(ctx: Any, grads: list[Any]) -> tuple[Any, ...]:
    """A list of tensors gets a list. The dispatcher may have left out trailing defaults."""
    nested = tree_unflatten(grads, ctx.structure)
    pairs = zip(nested, ctx.needs_input_grad, strict=False)
    return tuple(grad if isinstance(needs, list) or needs else None for grad, needs in pairs)
