"""Weights of four bits, for torchao's `quantize_`. docs/quantization.md describes the format."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torchao.core.config import AOBaseConfig
from torchao.quantization.transform_module import register_quantize_module_handler
from torchao.utils import TorchAOBaseTensor

from . import _bridge

FORMAT_VERSION = 1
GROUP_SIZES = (32, 64, 128, 256)
LAST_CODE = 15
REFITS = 4
WEIGHTS_AT_ONCE = 1 << 20


def _weights_of(codes: Tensor, ranges: Tensor) -> Tensor:
    """In float32."""
    steps, least = ranges.float().chunk(2, -1)
    unpacked = torch.stack([codes & LAST_CODE, codes >> 4], -1)
    return (unpacked.view(*ranges.shape[:2], -1) * steps + least).flatten(1)


def _multiply(x: Tensor, codes: Tensor, ranges: Tensor) -> Tensor:
    return x @ _weights_of(codes, ranges).to(x.dtype).T


_LIBRARY = torch.library.Library("ponte", "FRAGMENT")  # type: ignore[no-untyped-call]
torch.library.define(
    "ponte::int4_mm", "(Tensor x, Tensor codes, Tensor ranges) -> Tensor", lib=_LIBRARY
)
torch.library.impl("ponte::int4_mm", "default", _multiply, lib=_LIBRARY)
_bridge.register_own_lowering("ponte::int4_mm")
_int4_mm = torch.ops.ponte.int4_mm.default


class _WithGradient(torch.autograd.Function):
    """Saves the codes and not the weights, so that an adapter trains in the smaller memory."""

    @staticmethod
    def forward(context: Any, x: Tensor, codes: Tensor, ranges: Tensor) -> Any:
        context.save_for_backward(codes, ranges)
        return _int4_mm(x, codes, ranges)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return grad @ _weights_of(*context.saved_tensors).to(grad.dtype), None, None


def _nearest_codes(groups: Tensor, steps: Tensor, least: Tensor) -> Tensor:
    return ((groups - least) / steps).nan_to_num(0).round().clamp(0, LAST_CODE)


def _quantize(rows: Tensor, group_size: int) -> tuple[Tensor, Tensor]:
    """A group's range starts at its extremes. It is then fitted to its codes, by least squares."""
    groups = rows.float().reshape(len(rows), -1, group_size)
    least, greatest = groups.aminmax(dim=-1, keepdim=True)
    steps, mean = (greatest - least) / LAST_CODE, groups.mean(-1, keepdim=True)
    for _ in range(REFITS):
        codes = _nearest_codes(groups, steps, least)
        spread = codes - (middle := codes.mean(-1, keepdim=True))
        variance = spread.square().sum(-1, keepdim=True).clamp(min=0.5)  # zero, if all are equal
        steps = (spread * groups).sum(-1, keepdim=True) / variance
        least = mean - steps * middle
    ranges = torch.cat([steps, least], -1).bfloat16()
    codes = _nearest_codes(groups, *ranges.float().chunk(2, -1)).flatten(1).to(torch.uint8)
    return codes[:, 0::2] | codes[:, 1::2] << 4, ranges


class Int4Tensor(TorchAOBaseTensor):  # type: ignore[misc]
    """The weight of a linear layer. Checkpoints name this class, so it must stay here."""

    tensor_data_names = ["codes", "ranges"]  # noqa: RUF012
    tensor_attribute_names = ["dtype", "version"]  # noqa: RUF012

    def __new__(cls, codes: Tensor, ranges: Tensor, dtype: torch.dtype, version: int) -> Any:
        shape = len(codes), 2 * codes.shape[1]
        return Tensor._make_wrapper_subclass(cls, shape, dtype=dtype, device=codes.device)

    def __init__(self, codes: Tensor, ranges: Tensor, dtype: torch.dtype, version: int) -> None:
        self.codes, self.ranges, self.version = codes, ranges, version

    def dequantize(self) -> Tensor:
        return _weights_of(self.codes, self.ranges).to(self.dtype)


def _restore(x: Int4Tensor, state: dict[str, Any]) -> None:
    if state["version"] != FORMAT_VERSION:
        raise ValueError(
            f"these four-bit weights have version {state['version']} of their format, and "
            f"this Ponte reads version {FORMAT_VERSION}"
        )
    x.__dict__.update(state)


def _linear(function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
    def linear(input: Tensor, weight: Int4Tensor, bias: Tensor | None = None) -> Any:
        if torch.is_autocast_enabled(input.device.type):
            input = input.to(torch.get_autocast_dtype(input.device.type))
        multiply: Any = _WithGradient.apply if input.requires_grad else _int4_mm
        y = multiply(input.reshape(-1, input.shape[-1]), weight.codes, weight.ranges)
        y = y.view(*input.shape[:-1], y.shape[1])
        return y if bias is None else y + bias.to(y.dtype)

    return linear(*args, **kwargs)


def _to_copy(function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Int4Tensor:
    (x,) = args
    codes, ranges = (t.to(kwargs.get("device"), copy=True) for t in (x.codes, x.ranges))
    return Int4Tensor(codes, ranges, kwargs.get("dtype") or x.dtype, x.version)


Int4Tensor.__setstate__ = _restore  # torchao replaces one that the class defines
Int4Tensor.implements_torch_function(torch.nn.functional.linear)(_linear)
Int4Tensor.implements(torch.ops.aten.linear.default)(_linear)
Int4Tensor.implements(torch.ops.aten._to_copy.default)(_to_copy)
torch.serialization.add_safe_globals([Int4Tensor])


@dataclass
class Int4WeightOnlyConfig(AOBaseConfig):  # type: ignore[misc]
    """For `torchao.quantization.quantize_`: linear layers keep four bits of each weight.

    Each `group_size` neighbours in a row share a range, which takes four bytes more.
    """

    group_size: int = 32

    def __post_init__(self) -> None:
        if self.group_size not in GROUP_SIZES:
            raise ValueError(f"group_size is {self.group_size!r}; it must be one of {GROUP_SIZES}")


@torch.no_grad()
def _quantize_module(
    module: torch.nn.Module, config: Int4WeightOnlyConfig, *, parameter_name: str = "weight"
) -> torch.nn.Module:
    weight = getattr(module, parameter_name)
    if weight.dim() != 2 or weight.shape[1] % config.group_size or weight.numel() == 0:
        warnings.warn(
            f"a weight of shape {tuple(weight.shape)} is left as it is, since its rows are not "
            f"whole groups of {config.group_size}",
            stacklevel=1,
        )
        return module
    blocks = weight.split(max(WEIGHTS_AT_ONCE // weight.shape[1], 1))
    parts = zip(*(_quantize(rows, config.group_size) for rows in blocks), strict=True)
    codes, ranges = map(torch.cat, parts)
    quantized = Int4Tensor(codes, ranges, weight.dtype, FORMAT_VERSION)
    setattr(module, parameter_name, torch.nn.Parameter(quantized, requires_grad=False))
    return module


register_quantize_module_handler(Int4WeightOnlyConfig)(_quantize_module)
