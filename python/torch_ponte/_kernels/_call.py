"""A kernel's parameters, and one call of it as a body sees it before anything is computed."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import torch

from .. import _bridge

_BODY_TYPES = {"Tensor", "Optional[Tensor]", "int", "float", "bool"}
_MOST_PARAMETERS = 32


class Signature:
    """A kernel's arguments are passed around as one list, in the schema's order."""

    def __init__(self, schema: torch.FunctionSchema) -> None:
        self.name = schema.name
        self.names = [x.name for x in schema.arguments]
        self.is_mutated = [bool(x.alias_info and x.alias_info.is_write) for x in schema.arguments]
        self._schema = schema
        self._defaults = [(x.name, x.default_value) for x in schema.arguments]
        self._positional = sum(not x.kwarg_only for x in schema.arguments)
        self._result_count = len(schema.returns)

    def check_suits_a_body(self) -> None:
        for x in self._schema.arguments:
            if str(x.type) not in _BODY_TYPES:
                raise TypeError(
                    f"A body takes tensors, None, ints, floats and bools, but {x.name!r} of "
                    f"{self.name} is a {x.type}"
                )
        if any(str(x.type) != "Tensor" for x in self._schema.returns):
            raise TypeError(
                f"For a body, {self.name} must return a tensor, a tuple of them or None"
            )
        if not self._result_count and not any(self.is_mutated):
            raise TypeError(f"{self.name} neither returns nor mutates anything")
        if len(self.names) + self._result_count > _MOST_PARAMETERS:
            raise TypeError(f"A body has at most {_MOST_PARAMETERS} arguments and results")

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        return [*args, *(kwargs.get(*default) for default in self._defaults[len(args) :])]

    def apply(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        keywords = zip(self.names[self._positional :], arguments[self._positional :], strict=True)
        return function(*arguments[: self._positional], **dict(keywords))

    def pack(self, results: list[torch.Tensor]) -> Any:
        return results[0] if self._result_count == 1 else tuple(results) or None


def unpack(returned: Any) -> list[torch.Tensor]:
    return [returned] if isinstance(returned, torch.Tensor) else list(returned or ())


def tensors_in(values: Iterable[Any]) -> list[torch.Tensor]:
    return [x for x in values if isinstance(x, torch.Tensor)]


@dataclasses.dataclass(frozen=True)
class Call:
    """Its tensors are on the meta device."""

    signature: Signature
    arguments: list[Any]
    results: list[torch.Tensor]

    def ask(self, function: Callable[..., Any]) -> Any:
        return self.signature.apply(function, self.arguments)

    def masks(self, taken: Sequence[int]) -> tuple[int, int]:
        """Written and fresh, for parameters that are those arguments and then the results."""
        fresh = ((1 << len(self.results)) - 1) << len(taken)
        is_mutated = [self.signature.is_mutated[i] and self.arguments[i] is not None for i in taken]
        return fresh | sum(flag << bit for bit, flag in enumerate(is_mutated)), fresh


class Launch(NamedTuple):
    """A body that is ready for every call with one set of shapes."""

    custom: _bridge.CustomCall
    taken: Sequence[int]  # the arguments that it gets
    scratch_bytes: int = 0

    def parameters(self, arguments: list[Any], results: list[torch.Tensor]) -> list[Any]:
        return [*(arguments[i] for i in self.taken), *results]


class Body(Protocol):
    kind: str

    def runs_on(self, target: str) -> bool: ...

    def prepare(self, call: Call, arguments: list[Any]) -> Launch | None:
        """None if it is not for that call. `arguments` are the real ones."""
