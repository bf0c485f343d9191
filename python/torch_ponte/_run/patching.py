"""What the three styles share: wrapping functions, and mapping variables and backends."""

import functools
import os
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from .._aliases import resolve
from .._imports import when_imported

Function = Callable[..., Any]


def wrap(
    owner: Any, name: str, keyword: str, position: int | None, change: Function = resolve
) -> Function:
    """Make a function, or a method, pass one of its arguments through `change`."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if keyword in kwargs:
            kwargs[keyword] = change(kwargs[keyword])
        elif position is not None and position < len(args):
            args = (*args[:position], change(args[position]), *args[position + 1 :])
        return original(*args, **kwargs)

    if not hasattr(original, "__code__"):  # a builtin's own names would not lead pickle here
        wrapper.__module__ = owner.__module__ if isinstance(owner, type) else owner.__name__
        wrapper.__qualname__ = f"{owner.__name__}.{name}" if isinstance(owner, type) else name
    setattr(owner, name, wrapper)
    return wrapper


def keep_whole_in_dynamo(*names: str) -> None:
    """It knows a builtin, and would try to trace into its wrapper. A method is "Class#name"."""

    def add(rules: Any) -> None:
        known = dict.fromkeys((f"torch.{x}" for x in names), rules.TorchInGraphFunctionVariable)
        rules.manual_torch_name_rule_map.update(known)

    when_imported("torch._dynamo.trace_rules", add)


def default_variable(name: str, value: str) -> None:
    if not os.environ.get(name, "").strip():
        os.environ[name] = value


def flag(name: str) -> bool | None:
    value = os.environ.get(name, "").strip().lower()
    return {"1": True, "true": True, "0": False, "false": False}.get(value)


def follow_cache_variable(name: str) -> None:
    """In a folder of Ponte's own, since its entries are not the vendor's. A bucket is no folder."""
    folder = os.environ.get(name, "").strip()
    if folder and "://" not in folder:
        default_variable("PONTE_CACHE_DIR", os.path.join(folder, "ponte"))


def serve_compile_backend(name: str) -> None:
    """A vendor's backend means Ponte's."""
    wrap(torch, "compile", "backend", None, lambda x: "ponte" if x == name else x)


def serve_process_group(name: str) -> None:
    """That backend means Ponte's, alone or in a list such as "cpu:gloo,cuda:nccl"."""

    def rename(given: Any) -> Any:
        if not isinstance(given, str):
            return given
        pairs = (item.strip().rpartition(":") for item in given.split(","))
        return ",".join(
            resolve(device) + colon + ("ponte" if backend.lower() == name else backend)
            for device, colon, backend in pairs
        )

    for function, position in (("init_process_group", 0), ("new_group", 2)):
        wrap(dist.distributed_c10d, function, "backend", position, rename)
        setattr(dist, function, wrap(dist.distributed_c10d, function, "device_id", None))
