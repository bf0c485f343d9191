"""Where the device need not give the CPU's numbers, why, and what is checked in their place.

Dtypes, shapes, strides and errors are compared as for any other entry.
"""

import dataclasses
from collections.abc import Callable

import torch

# Positions of the tensors that CUDA wants on the CPU too.
CPU_ARGUMENTS = {"tensor_split": [1]}


@dataclasses.dataclass
class Random:
    """For the samples that draw random numbers: a seed repeats them, and `holds` is true."""

    names: str
    checked: str
    holds: Callable = lambda y, *args, **kwargs: y.isfinite()


@dataclasses.dataclass
class Unspecified:
    """`specified` maps a result and its arguments to the part that PyTorch promises."""

    names: str
    reason: str
    specified: Callable
    gradient: Callable | None = None  # the same, for the gradients


@dataclasses.dataclass
class CpuFault:
    """One form of a call is wrong on the CPU, so the answer comes from a plainer one."""

    names: str
    reason: str


@dataclasses.dataclass
class Rounding:
    """Equally good orders of arithmetic differ, and the CPU's error may be small by luck."""

    names: str
    dtype: str
    checks: str
    why: str
    factor: int = 4

    @property
    def reason(self):
        where = f"{self.dtype}, {', '.join(self.checks.split())}"
        return f"{self.why} Up to {self.factor} times the CPU's error is allowed ({where})."


def _uniform(y, x, low=0, high=1, **kwargs):
    return (y >= low) & (y <= high)


def _randint(y, *args, **kwargs):
    low, high = [0, *(bound for bound in args if isinstance(bound, int))][-2:]
    return (y >= low) & (y < high) & (y == y.long())


def _multinomial(y, weights, num_samples, replacement=False, **kwargs):
    is_distinct = replacement or y.sort().values.diff().all()
    return (weights.gather(-1, y) > 0) & is_distinct


def _dropout(y, x, p=0.5, *args, **kwargs):
    return (y == 0) | torch.isclose(y, x / (1 - p), rtol=4 * torch.finfo(y.dtype).eps)


def _alpha_dropout(y, x, p=0.5, *args, **kwargs):
    alpha = 1.7580993408473766  # SELU's limit at minus infinity
    scale = ((1 - p) * (1 + p * alpha**2)) ** -0.5
    kept, dropped = scale * (x.double() + alpha * p), scale * alpha * (p - 1)
    error = torch.minimum((y - kept).abs(), (y.double() - dropped).abs())
    return error <= 4 * torch.finfo(y.dtype).eps * (kept.abs() + 2)


def _rrelu(y, x, lower=1 / 8, upper=1 / 3, *args, **kwargs):
    slack = 1 + 2 * torch.finfo(y.dtype).eps
    return torch.where(x >= 0, y == x, (y >= x * upper * slack) & (y <= x * lower / slack))


RANDOM = [
    Random("rand_like uniform", "within the bounds", _uniform),
    Random("randint randint_like", "whole, and within the bounds", _randint),
    Random("bernoulli", "0 or 1", lambda y, *args, **kwargs: (y == 0) | (y == 1)),
    Random("exponential log_normal", "not negative", lambda y, *args, **kwargs: y >= 0),
    Random("geometric", "at least 1", lambda y, *args, **kwargs: y >= 1),
    Random("multinomial", "of positive weight, and distinct without replacement", _multinomial),
    Random(
        "nn.functional.dropout nn.functional.dropout2d nn.functional.dropout3d",
        "zero, or the scaled input",
        _dropout,
    ),
    Random(
        "nn.functional.alpha_dropout nn.functional.feature_alpha_dropout.with_train",
        "the dropped value, or the scaled and shifted input",
        _alpha_dropout,
    ),
    Random(
        "nn.functional.fractional_max_pool2d nn.functional.fractional_max_pool3d",
        "an element of the input, or an index into it",
        lambda y, x, *args, **kwargs: torch.isin(y, x) if y.is_floating_point() else y >= 0,
    ),
    Random("nn.functional.rrelu", "the input, with a slope within the bounds", _rrelu),
    Random(
        "cauchy normal normal.in_place normal.number_mean randn randn_like "
        "nn.functional.scaled_dot_product_attention nn.functional.multi_head_attention_forward "
        "pca_lowrank svd_lowrank nn.TransformerEncoder nn.TransformerEncoderLayer "
        "nn.TransformerDecoderLayer",
        "finite",
    ),
]


def _selection(x, dim, result, is_sorted=True):
    values, indices = result
    if x.dim() == 0 or x.numel() == 0:
        return result
    if values.dim() < x.dim():
        values, indices = values.unsqueeze(dim), indices.unsqueeze(dim)
    is_inside = bool(((indices >= 0) & (indices < x.shape[dim])).all())
    is_valid = is_inside and torch.equal(x.gather(dim, indices), values)
    is_distinct = bool(indices.sort(dim).values.diff(dim=dim).all())
    return values if is_sorted else values.sort(dim).values, is_valid, is_distinct


def _sorted_within_ties(x, dim, gradients):
    (gradient,) = gradients
    gradient, order = gradient.sort(dim)
    return gradient.gather(dim, x.detach().gather(dim, order).argsort(dim=dim, stable=True))


def _ties(names, dim_of):
    """`dim_of` takes the arguments after the input."""

    def specified(result, x, *args, **kwargs):
        dim = dim_of(*args, **kwargs)
        if kwargs.get("stable") or names == "msort":
            return result
        if names == "argsort":
            result = x.gather(dim, result), result
        is_sorted = args[3] if len(args) > 3 else kwargs.get("sorted", True)
        return _selection(x, dim, result, is_sorted)

    def gradient(result, x, *args, **kwargs):
        dim = dim_of(*args, **kwargs)
        return result if kwargs.get("stable") else _sorted_within_ties(x, dim, result)

    return Unspecified(names, _TIES, specified, gradient)


_TIES = (
    "Without `stable=True`, PyTorch leaves the order of equal elements open. The values must be "
    "the CPU's, and indices distinct and point at them. Gradients may trade places among equals."
)

UNSPECIFIED = [
    Unspecified(
        "empty empty_like empty_permuted empty_strided new_empty new_empty_strided",
        "The memory is not initialised, so its contents are not compared.",
        lambda result, *args, **kwargs: (),
    ),
    _ties("kthvalue topk", lambda k, dim=-1, *args, **kwargs: dim),
    _ties("argsort", lambda dim=-1, *args, **kwargs: dim),
    _ties("mode sort", lambda dim=-1, *args, **kwargs: dim),
    _ties("msort", lambda **kwargs: 0),
]


FAULTY_OUT = [
    CpuFault(
        "narrow_copy nn.functional.avg_pool3d",
        "The CPU writes wrong values to an `out=` with gaps. The device must write the values of "
        "the CPU's functional form.",
    ),
    CpuFault(
        "normal.number_mean",
        "The CPU rejects an empty `out=`, which every operator should resize. The device must.",
    ),
]

FAULTY_WITH_GAPS = [
    CpuFault(
        "nn.CTCLoss",
        "The CPU misreads concatenated targets with gaps. The device must give the CPU's result "
        "for dense copies.",
    ),
]

ROUNDING = [
    Rounding(
        "nn.GRU nn.LSTM nn.LSTMCell nn.RNN nn.Transformer nn.TransformerDecoderLayer "
        "nn.TransformerEncoder nn.TransformerEncoderLayer optim.LBFGS "
        "nn.functional.linear_cross_entropy.chunked "
        "nn.functional.linear_cross_entropy.chunked_none",
        "bfloat16",
        "forward noncontiguous gradient",
        "A long chain of operators rounds at other points than on the CPU.",
        factor=10,  # what `torch._dynamo.utils.same` can allow a small tensor
    ),
    Rounding(
        "nn.KLDivLoss nn.functional.linear_cross_entropy nn.functional.normalize "
        "nn.functional.scaled_dot_product_attention",
        "bfloat16",
        "gradient",
        "Rounded terms of like size cancel.",
    ),
    Rounding(
        "linalg.householder_product nn.CTCLoss",
        "float32",
        "gradient",
        "The formula magnifies rounding, on the CPU too.",
    ),
]

OTHERS = [*UNSPECIFIED, *FAULTY_OUT, *FAULTY_WITH_GAPS, *ROUNDING]


def find(table, name):
    return next((row for row in table if name in row.names.split()), None)
