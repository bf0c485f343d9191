"""A graph as plain data: a list of calls, whose arguments name earlier results by number."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from torch.fx.node import map_aggregate

from .._compiled_modules import Modules

NUMBERS_ONLY = -1


@dataclasses.dataclass(frozen=True, slots=True)
class Slot:
    """Stands for an input, a constant, or a step's result."""

    number: int


def slots_in(tree: Any) -> Iterator[int]:
    leaves: list[Any] = []
    map_aggregate(tree, leaves.append)
    return (leaf.number for leaf in leaves if isinstance(leaf, Slot))


@dataclasses.dataclass(slots=True)
class Step:
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: int
    source: tuple[str, int] | None
    # The device that it does nothing but record on, or NUMBERS_ONLY. None if it must really run.
    device: int | None
    modules: Modules = ()


@dataclasses.dataclass
class Listing:
    inputs: list[int]
    constants: dict[int, Any]  # tensors, and the listings of subgraphs
    steps: list[Step]
    outputs: Any  # a tree of slots and constants
    takes_objects: bool = False  # such as a device mesh, which no recording can be given
