"""All that a user can see of a call, and how the device's differs from the CPU's."""

import dataclasses
import math

import torch
from torch.testing._comparison import default_tolerances
from torch.utils._pytree import tree_leaves, tree_map_only

from .cases import tensors_in


@dataclasses.dataclass
class Outcome:
    """Tensors are copies on the CPU. The lists describe the originals, results first."""

    result: object
    arguments: tuple
    devices: list
    strides: list
    aliases: list


@dataclasses.dataclass(frozen=True)
class Tolerance:
    """Widens PyTorch's default for the dtype. `factor` is that of a listed rounding exception."""

    rtol: float = 0
    atol: float = 0
    factor: int | None = None


def observe(result, arguments):
    tensors = tensors_in((result, arguments))
    strides, aliases, storages = [], [], {}
    for i, x in enumerate(tensors):
        has_layout = x.layout == torch.strided and x.numel() > 0
        steps = zip(x.shape, x.stride(), strict=True) if has_layout else ()
        strides.append([stride for size, stride in steps if size > 1])
        aliases.append(storages.setdefault(x.untyped_storage()._cdata, i) if has_layout else i)
    copies = tree_map_only(torch.Tensor, _read, (result, arguments))
    return Outcome(*copies, [x.device.type for x in tensors], strides, aliases)


def _read(x):
    return x if x.is_meta else x.detach().cpu().to_dense().resolve_conj().resolve_neg()


def form_difference(got, wanted):
    """How two trees differ in anything but their numbers."""
    got, wanted = tree_leaves(got), tree_leaves(wanted)
    if len(got) != len(wanted):
        return f"{len(got)} values, not {len(wanted)}"
    for i, (a, b) in enumerate(zip(got, wanted, strict=True)):
        if _form(a) != _form(b):
            return f"value {i} is {_form(a)}, not {_form(b)}"
    return None


def _form(x):
    return f"{x.dtype}{list(x.shape)}" if isinstance(x, torch.Tensor) else type(x).__name__


def value_difference(got, wanted, tolerance, exact=None):
    """For trees of one form. `exact` computes `wanted` in float64, or returns None."""
    for i, (a, b) in enumerate(zip(tree_leaves(got), tree_leaves(wanted), strict=True)):
        if isinstance(b, bool | int | str):
            if a != b and b != "cpu":  # an argument that was pointed at the device
                return f"value {i} is {a}, not {b}"
            continue
        if isinstance(b, float | complex):
            a, b = (torch.tensor(x, dtype=torch.complex128) for x in (a, b))
        if not isinstance(b, torch.Tensor) or b.is_meta:
            continue
        misses = _misses(a, b, tolerance)
        if misses is None:
            continue
        reference = exact() if exact and (b.is_floating_point() or b.is_complex()) else None
        excess = _excess(a, b, None if reference is None else tree_leaves(reference)[i], tolerance)
        if excess > (tolerance.factor or 1):
            at = tuple(misses.nonzero()[0].tolist())
            count = f"{int(misses.sum())} of {b.numel()} differ"
            ratio = f" ({excess:.2g} times the CPU's error)" if excess < 100 else ""
            return f"value {i}: {count}; at {list(at)}, {a[at].item()} for {b[at].item()}{ratio}"
    return None


def _misses(a, b, tolerance, dtype=None):
    """A mask of the elements that `torch.testing.assert_close` would reject, if there are any."""
    dtype = dtype or b.dtype
    if not (dtype.is_floating_point or dtype.is_complex):
        return None if torch.equal(a, b) else a != b
    rtol, atol = map(max, default_tolerances(dtype), (tolerance.rtol, tolerance.atol))
    if a.dtype.itemsize == 1 or a.dtype == torch.complex32:  # `isclose` has no kernel for these
        a, b = _wide(a), _wide(b)
    misses = ~torch.isclose(a, b, rtol, atol, equal_nan=True)
    return misses if misses.any() else None


def _wide(x):
    return x.to(torch.complex128 if x.is_complex() else torch.float64)


def _excess(a, b, reference, tolerance):
    """How many times further from the reference `a` is than `b`, where it is near neither."""
    if not isinstance(reference, torch.Tensor) or reference.shape != b.shape:
        return math.inf
    off_reference = _misses(_wide(a), _wide(reference), tolerance, b.dtype)
    if off_reference is None or not (off := off_reference & _misses(a, b, tolerance)).any():
        return 0
    error, cpu_error = ((_wide(x) - reference).abs() for x in (a, b))
    bound, size = (x.nan_to_num(0, 0).max() for x in (cpu_error, _wide(b).abs()))
    if tolerance.factor:
        bound = max(bound, size * torch.finfo(b.dtype).eps / 2)
    elif bound > size / 8:  # that is no rounding: in float64 it may be another function
        return 0 if (error < cpu_error)[off].all() else math.inf
    return (error[off] / bound).nan_to_num(math.inf, math.inf).max().item()


def layout_difference(got, wanted):
    for what in ("strides", "aliases"):
        if getattr(got, what) != getattr(wanted, what):
            return f"{what} {getattr(got, what)}, not {getattr(wanted, what)}"
    return None
