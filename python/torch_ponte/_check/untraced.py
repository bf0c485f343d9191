"""Keeping the check's own work from being compiled by torch.compile, or taken for the program's."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from torch._C._dynamo import eval_frame

from .. import _bridge

_Function = TypeVar("_Function", bound=Callable[..., Any])


def untraced(function: _Function) -> _Function:
    """For one that may be called in the middle of compiled code. It covers all that it calls."""
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))
    return function


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    was = _bridge.set_unobserved(True)
    try:
        yield
    finally:
        _bridge.set_unobserved(was)
