"""One pass forward and backward, which is the same computation on every device."""

import contextlib
import copy
import dataclasses
from unittest import mock

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

_DRAWS = ("rand", "randn", "randint", "randperm", "rand_like", "randn_like", "randint_like")


@dataclasses.dataclass
class Step:
    """Tensors by name, on the CPU. The outputs include the buffers."""

    outputs: dict
    gradients: dict
    had_ties: bool = False


def _drawn_on_cpu(draw):
    def drawn(*args, device=None, dtype=None, **options):
        if args and isinstance(like := args[0], torch.Tensor) and like.ndim:
            device, dtype = device or like.device, dtype or like.dtype
            args = torch.empty(like.shape), *args[1:]
        return draw(*args, **options).to(device=device, dtype=dtype)

    return drawn


@contextlib.contextmanager
def _same_noise():
    """Some models draw noise even in evaluation, and each device has a stream of its own."""
    torch.manual_seed(0)
    np.random.seed(0)
    with mock.patch.multiple(torch, **{x: _drawn_on_cpu(getattr(torch, x)) for x in _DRAWS}):
        yield


@contextlib.contextmanager
def _earliest_ties():
    """PyTorch leaves open which of equal elements `topk` takes, and in what order if it does not
    sort. The device documents that it takes the earliest, so the CPU is held to that. The device's
    own `topk` runs untouched. Yields a list of whether each call's indices changed.
    """
    original, changes = torch.topk, []

    def topk(input, k, dim=-1, largest=True, sorted=True):
        own = original(input, k, dim, largest, sorted)
        if not input.is_cpu:
            return own
        indices = input.argsort(dim=dim, descending=largest, stable=True).narrow(dim, 0, k)
        changes.append(not indices.equal(original(input, k, dim, largest).indices))
        return type(own)((input.gather(dim, indices), indices))

    with mock.patch.object(torch, "topk", topk), mock.patch.object(torch.Tensor, "topk", topk):
        yield changes


def _tensors(returned):
    named = returned.items() if isinstance(returned, dict) else [("output", returned)]
    return {
        f"{name}[{i}]": x
        for name, value in named
        for i, x in enumerate(tree_leaves(value))
        if isinstance(x, torch.Tensor)
    }


def run(model, inputs, device, dtype=None):
    def placed(x):
        return x.to(device, dtype if x.is_floating_point() else None, copy=True)

    model = copy.deepcopy(model).to(device, dtype)
    with _same_noise(), _earliest_ties() as changes:
        outputs = _tensors(model(**tree_map_only(torch.Tensor, placed, inputs)))
    roots = [x for x in outputs.values() if x.requires_grad]
    if not roots:
        raise ValueError("no output has a gradient")
    seeded = torch.Generator().manual_seed(1)
    torch.autograd.backward(roots, [torch.randn(x.shape, generator=seeded).to(x) for x in roots])
    gradients = {name: x.grad for name, x in model.named_parameters() if x.grad is not None}
    outputs |= dict(model.named_buffers())
    on_cpu = tree_map_only(torch.Tensor, lambda x: x.detach().cpu(), (outputs, gradients))
    return Step(*on_cpu, had_ties=any(changes))
