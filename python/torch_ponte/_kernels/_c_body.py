"""A body in C: which calls it takes, and the entry that hands it their parameters."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from .. import _bridge
from ._call import Call, Launch
from ._compiler import load_entry
from ._source import Source

Dtypes = torch.dtype | Sequence[torch.dtype]

_GRID_RANK = 3
_LARGEST_SCRATCH = 1 << 30
_LARGEST_COUNT = (1 << 63) - 1
_NAMES = {
    **{torch.float16: "f16", torch.bfloat16: "bf16", torch.float32: "f32", torch.float64: "f64"},
    **{torch.bool: "bool", torch.uint8: "u8", torch.int8: "i8", torch.int16: "i16"},
    **{torch.int32: "i32", torch.int64: "i64"},
}
_NUMBERS = {"int": "int64_t", "float": "double", "bool": "bool"}


def _name_of(dtype: Any) -> str:
    if dtype not in _NAMES:
        raise TypeError(f"A C body cannot take {dtype}, only {', '.join(map(str, _NAMES))}")
    return _NAMES[dtype]


def _entry(function: str, types: Sequence[str]) -> str:
    """It is named after the types that it passes, since that is where a mismatch is reported."""
    parameters = []
    for i, name in enumerate(types):
        fields = ", ".join(f"pn_p[{i}].{field}" for field in ("data", "rank", "sizes", "strides"))
        is_tensor = name.startswith("pn_")
        parameters.append(f"({name}){{{fields}}}" if is_tensor else f"*({name} *)pn_p[{i}].data")
    return (
        "#include <ponte/kernel.h>\n"
        '__attribute__((visibility("default"))) pn_tile_entry pn_entry;\n'
        "void pn_entry(const pn_tile *pn_t, const pn_parameter *pn_p) {\n"
        f'#line 1 "<the call {function}(const pn_tile *, {", ".join(types)})>"\n'
        f"{function}(pn_t, {', '.join(parameters)}); }}\n"
    )


class CBody:
    kind = "c"

    def __init__(
        self,
        schema: torch.FunctionSchema,
        source: Source,
        function: str,
        grid: Callable[..., int | Sequence[int]] | None,
        scratch_bytes: Callable[..., int] | None,
        dtypes: Iterable[Dtypes],
        when: Callable[..., bool] | None,
    ) -> None:
        if not (function.isascii() and function.isidentifier()):
            raise ValueError(f"{function!r} is not the name of a C function")
        for name, given in (("grid", grid), ("scratch_bytes", scratch_bytes), ("when", when)):
            if given is not None and not callable(given):
                raise TypeError(f"{name} must be a function of the kernel's arguments")
        self._name, self._source, self._function = schema.name, source, function
        self._grid, self._scratch_bytes, self._when = grid, scratch_bytes, when
        self._kinds = [str(x.type) for x in schema.arguments]
        self._tensors = [i for i, kind in enumerate(self._kinds) if kind not in _NUMBERS]
        items = [dtypes] if isinstance(dtypes, torch.dtype) else dtypes
        self._dtypes = [self._for_each_tensor(item) for item in items]
        self._compiled: dict[tuple[str, ...], _bridge.Body | None] = {}

    def _for_each_tensor(self, item: Dtypes) -> dict[int, str]:
        each = item if isinstance(item, tuple | list) else [item] * len(self._tensors)
        if len(each) != len(self._tensors):
            raise ValueError(
                f"{self._name} has {len(self._tensors)} tensor arguments, but dtypes has {item}"
            )
        return dict(zip(self._tensors, map(_name_of, each), strict=True))

    def runs_on(self, target: str) -> bool:
        return target == "host"

    def _counts(self, what: str, given: Any, least: int, most: int) -> list[int]:
        try:
            counts = [
                operator.index(x) for x in (given if isinstance(given, Sequence) else [given])
            ]
        except TypeError:
            counts = []
        if not (0 < len(counts) <= _GRID_RANK and all(least <= x <= most for x in counts)):
            raise ValueError(f"The {what} of {self._name} is {given!r}")
        return counts

    def _compile(self, call: Call, dtypes: dict[int, str]) -> _bridge.Body | None:
        types = (
            *(
                _NUMBERS.get(kind) or f"pn_{'out' if is_mutated else 'in'}_{dtypes[i]}"
                for i, (kind, is_mutated) in enumerate(
                    zip(self._kinds, call.signature.is_mutated, strict=True)
                )
            ),
            *(f"pn_out_{_name_of(x.dtype)}" for x in call.results),
        )
        if types not in self._compiled:
            before = f"#define PN_OF_FIRST_DTYPE(prefix) prefix##{dtypes[self._tensors[0]]}\n"
            entry = load_entry(self._name, before, self._source, _entry(self._function, types))
            self._compiled[types] = _bridge.entry_body(self._name, entry) if entry else None
        return self._compiled[types]

    def prepare(self, call: Call, arguments: list[Any]) -> Launch | None:
        given = {
            i: _NAMES.get(arguments[i].dtype) for i in self._tensors if arguments[i] is not None
        }
        dtypes = next((x for x in self._dtypes if given.items() <= x.items()), None)
        if dtypes is None or (self._when and not call.ask(self._when)):
            return None
        grid, scratch = [1], 0
        if self._grid:
            what = "grid (one to three positive ints)"
            grid = self._counts(what, call.ask(self._grid), 1, _LARGEST_COUNT)
        if self._scratch_bytes:
            what = "scratch_bytes (an int from 0 to 2**30)"
            (scratch,) = self._counts(what, [call.ask(self._scratch_bytes)], 0, _LARGEST_SCRATCH)
        body = self._compile(call, dtypes)
        if body is None:
            return None
        taken, padded = range(len(arguments)), (*grid, 1, 1)[:_GRID_RANK]
        custom = _bridge.CustomCall(body, padded, scratch, *call.masks(taken), False)
        return Launch(custom, taken, scratch)
