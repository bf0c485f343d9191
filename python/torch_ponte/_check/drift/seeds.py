"""Making runs of a program draw the same random numbers, or other ones, whatever it seeds."""

import functools
import os
import random
import sys
from collections.abc import Callable
from typing import Any

import torch


def _shifted(seed_with: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(seed_with)
    def shifted(*args: Any, **kwargs: Any) -> Any:
        args = tuple(x ^ 1 << 20 if type(x) is int else x for x in args[:1]) + args[1:]
        return seed_with(*args, **kwargs)

    return shifted


def seed_everything(is_second_seed: bool) -> None:
    """Each rank gets a seed of its own, as one that nobody seeds has."""
    functions: list[tuple[Any, str]] = [(random, "seed"), (torch, "manual_seed")]
    if numpy := sys.modules.get("numpy"):
        functions.append((numpy.random, "seed"))
    rank = os.environ.get("RANK", "")
    for module, name in functions:
        if is_second_seed:
            setattr(module, name, _shifted(getattr(module, name)))
        getattr(module, name)(int(rank) if rank.isdecimal() else 0)
