"""The calls that `verify` makes of one example: other dtypes, other sizes and other strides."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ._call import Signature, tensors_in

_FLOATS = (torch.float32, torch.float64, torch.bfloat16, torch.float16)


def _with_gaps(x: torch.Tensor) -> torch.Tensor:
    return x.new_zeros([2 * size for size in x.shape])[(slice(1, None, 2),) * x.dim()].copy_(x)


def _transposed(x: torch.Tensor) -> torch.Tensor:
    order = list(reversed(range(x.dim())))
    return x.permute(order).contiguous().permute(order)


def _broadcast(x: torch.Tensor) -> torch.Tensor:
    return x[..., :1].contiguous().expand_as(x) if x.dim() else x


_LAYOUTS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "dense": torch.Tensor.contiguous,
    "with gaps": _with_gaps,
    "transposed": _transposed,
    "broadcast": _broadcast,
}


@dataclasses.dataclass(frozen=True)
class Case:
    signature: Signature
    values: list[Any]
    layout: str = "dense"

    def on(self, device: str, float_dtype: torch.dtype | None = None) -> list[Any]:
        """New copies of the arguments."""
        arguments = []
        for x, is_mutated in zip(self.values, self.signature.is_mutated, strict=True):
            if isinstance(x, torch.Tensor):
                x = x.to(device, float_dtype if x.is_floating_point() else None, copy=True)
                layout = "dense" if is_mutated and self.layout == "broadcast" else self.layout
                x = _LAYOUTS[layout](x)
            arguments.append(x)
        return arguments

    def __str__(self) -> str:
        def show(x: Any) -> str:
            is_tensor = isinstance(x, torch.Tensor)
            return f"{str(x.dtype).removeprefix('torch.')}{list(x.shape)}" if is_tensor else repr(x)

        pairs = zip(self.signature.names, self.values, strict=True)
        return f"{', '.join(f'{name}={show(x)}' for name, x in pairs)} ({self.layout})"


def _resized(x: Any, old: int, new: int) -> Any:
    """Its values repeat, so they stay in whatever range the kernel needs."""
    for axis, size in enumerate(x.shape if isinstance(x, torch.Tensor) else ()):
        if size == old:
            x = x.index_select(axis, torch.arange(new, device="cpu") % old)
    return x


def _in_each_dtype(example: list[Any]) -> Iterator[list[Any]]:
    yield example
    own = next((x.dtype for x in tensors_in(example) if x.is_floating_point()), None)
    for dtype in _FLOATS if own else ():
        if dtype != own:
            yield [x.to(dtype) if getattr(x, "dtype", None) == own else x for x in example]


def cases(signature: Signature, example: list[Any]) -> Iterator[Case]:
    """Axes of one size change together, since the kernel probably needs them to be equal."""
    sizes = sorted({size for x in tensors_in(example) for size in x.shape if size > 1})
    for values in _in_each_dtype(example):
        for layout in _LAYOUTS:
            yield Case(signature, values, layout)
        for old in sizes:
            for new in sorted({1, old - 1, old + 17}):
                yield Case(signature, [_resized(x, old, new) for x in values])
