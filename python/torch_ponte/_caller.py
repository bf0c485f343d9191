"""Finds the line of the user's program that led to an operator."""

import inspect
import os
import sysconfig

import torch


def _folders(*paths: str) -> tuple[str, ...]:
    return tuple(os.path.join(path, "") for path in paths)


_OURS = _folders(os.path.dirname(torch.__file__), os.path.dirname(__file__))
# These do only what their caller asks of a tensor.
_TENSOR_METHODS = (_OURS[1], *(_OURS[0] + x for x in ("_tensor", "overrides", "utils/_device")))
_INSTALLED = _OURS + _folders(*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))


def users_own(lines: list[tuple[str, int]]) -> tuple[str, int] | None:
    """The first line outside installed packages, or failing that, outside PyTorch."""
    for skipped in (_INSTALLED, _OURS):
        for file, line in lines:
            if not file.startswith((*skipped, "<frozen")):
                return file.encode(errors="replace").decode(), line
    return None


def is_users(file: str) -> bool:
    return not file.startswith((*_INSTALLED, "<frozen"))


def user_line(outside: str | None = None) -> tuple[str, int]:
    """The innermost of the user's lines on the stack, past any function that is named `outside`."""
    lines = []
    frame = inspect.currentframe()
    while frame is not None:
        lines.append((frame.f_code.co_filename, frame.f_lineno))
        if frame.f_code.co_name == outside:
            lines.clear()
        frame = frame.f_back
    return users_own(lines) or ("<unknown>", 0)


def library_function(counts_torch: bool) -> str:
    """Such as "transformers.generate", if a library and not the user's code is asking for work."""
    frame, skipped = inspect.currentframe(), _TENSOR_METHODS if counts_torch else _OURS
    while frame is not None and frame.f_code.co_filename.startswith(skipped):
        frame = frame.f_back
    if frame is None or is_users(frame.f_code.co_filename):
        return ""
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    return f"{package}.{frame.f_code.co_name}"
