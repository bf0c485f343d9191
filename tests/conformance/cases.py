"""A case is a function and its arguments, made on the CPU, which any device can be asked to run."""

import copy
import dataclasses
import random
from collections.abc import Callable

import torch
from torch.utils._pytree import tree_leaves, tree_map


@dataclasses.dataclass
class Case:
    function: Callable
    args: tuple
    kwargs: dict = dataclasses.field(default_factory=dict)
    note: str = ""
    is_gradient: bool = False  # whose strides are not promised
    is_error: bool = False
    on_cpu: Callable | None = None  # stands in where the CPU's own `function` is faulty
    stays_on_cpu: tuple = ()  # tensors among the arguments

    def __str__(self):
        words = [*map(_brief, self.args), *(f"{k}={_brief(v)}" for k, v in self.kwargs.items())]
        return f"{self.note}({', '.join(words)})"

    def arguments_on(self, device, widen=False):
        """Copies that keep strides, offsets and aliases. `widen` turns floats into float64."""
        storages, tensors = {}, {id(x): x for x in self.stays_on_cpu}

        def dtype_for(dtype):
            if widen and (dtype.is_floating_point or dtype.is_complex):
                return torch.promote_types(dtype, torch.float64)
            return dtype

        def copy_tensor(x):
            dtype = dtype_for(x.dtype)
            if x.layout != torch.strided or x.is_meta:
                return x.detach().to(x.device if x.is_meta else device, dtype, copy=True)
            key = x.untyped_storage()._cdata
            if key not in storages:
                whole = torch.empty(0, dtype=x.dtype).set_(x.untyped_storage())
                storages[key] = whole.to(device, dtype, copy=True).untyped_storage()
            y = torch.empty(0, dtype=dtype, device=device)
            y.set_(storages[key], x.storage_offset(), x.shape, x.stride())
            torch._C._set_conj(y, x.is_conj())
            torch._C._set_neg(y, x.is_neg())
            return y

        def place(x):
            if isinstance(x, torch.Tensor):
                if id(x) not in tensors:
                    tensors[id(x)] = copy_tensor(x).requires_grad_(x.requires_grad)
                return tensors[id(x)]
            if isinstance(x, torch.nn.Module):
                return (copy.deepcopy(x).double() if widen else copy.deepcopy(x)).to(device)
            if isinstance(x, torch.dtype):
                return dtype_for(x)
            if isinstance(x, str | torch.device) and str(x) == "cpu":
                return type(x)(device)
            return x

        return tree_map(
            place, (self.args, self.kwargs), is_leaf=lambda x: isinstance(x, torch.Size)
        )


def _brief(x):
    if isinstance(x, torch.Tensor):
        is_plain = x.layout != torch.strided or x.is_contiguous()
        return f"{dtype_name(x.dtype)}{list(x.shape)}" + ("" if is_plain else f"/{x.stride()}")
    if isinstance(x, list | tuple):
        return f"[{', '.join(map(_brief, x))}]"
    return " ".join(repr(x).split())[:100]


def dtype_name(dtype):
    return str(dtype).removeprefix("torch.")


def tensors_in(tree):
    return [x for x in tree_leaves(tree) if isinstance(x, torch.Tensor)]


def choose(samples, limit, seed):
    """A seeded subset, in the original order. A smaller limit gives a subset of a larger one's."""
    order = list(range(len(samples)))
    random.Random(seed).shuffle(order)
    return [samples[i] for i in sorted(order[:limit])]


def gradients(results, leaves):
    """The gradients for seeded cotangents, which every float dtype holds exactly."""
    roots = [y for y in tensors_in(results) if y.requires_grad]
    leaves = [x for x in tensors_in(leaves) if x.requires_grad]
    if not roots or not leaves:
        return ()
    seeded = torch.Generator().manual_seed(1)

    def cotangent(y):
        parts = torch.randint(-64, 65, (2, *y.shape), generator=seeded) / 64
        return (torch.complex(*parts) if y.is_complex() else parts[0]).to(y.dtype).to(y.device)

    return torch.autograd.grad(roots, leaves, [cotangent(y) for y in roots], allow_unused=True)
