"""Starting a program: what `ponte run` does before it becomes the supervisor."""

import argparse
import os
import re
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import NoReturn

from .. import _device
from . import MARK_VARIABLE, STYLE_VARIABLE


def split(words: Sequence[str], parser: argparse.ArgumentParser) -> tuple[list[str], list[str]]:
    """The command's own options, and the program with its arguments, which are Python's."""
    start = 0
    while start < len(words) and re.match(r"-(?!m|-$)", words[start]):
        option = parser._option_string_actions.get(words[start])
        start += 2 if option and option.nargs != 0 else 1
    return list(words[:start]), list(words[start:])


def check(program: Sequence[str]) -> None:
    if program in ([], ["-m"], ["--"]):
        raise RuntimeError("name a script, or a module after -m")
    script = program[program[0] == "--"]
    if not program[0].startswith("-m") and not os.path.exists(script):
        advice = " For torchrun, use -m torch.distributed.run." if script == "torchrun" else ""
        raise RuntimeError(f"there is no script '{script}'.{advice}")
    for entry in entry_points(group="torch.backends"):
        if entry.module != "_torch_ponte_autoload":
            raise RuntimeError(
                f"{entry.module} is installed, and PyTorch has room for only one such device. Run "
                "the program with python to use that one, or use Ponte in another environment."
            )


def _announce(style: str, report: Callable[[str], None]) -> None:
    """From a child, so that the chip is free again for the program."""
    sys.stderr.flush()
    child = os.fork()
    if child == 0:
        status = 1
        try:
            report(f"'{style}' runs on {_device.get_device_name()}")
            status = 0
        except RuntimeError as error:
            report(str(error))
        finally:
            sys.stderr.flush()
            os._exit(status)
    if os.waitpid(child, 0)[1] != 0:
        sys.exit(1)


def environment_for(style: str) -> dict[str, str]:
    environment = {**os.environ, STYLE_VARIABLE: style, "TORCH_DEVICE_BACKEND_AUTOLOAD": "1"}
    # With a target named, the device loads even beside a usable GPU.
    environment["PONTE_TARGET"] = environment.get("PONTE_TARGET", "").strip() or "auto"
    if style != "cuda":
        environment["PONTE_DEVICE_NAME"] = style
    return environment


def launch(style: str, program: Sequence[str], report: Callable[[str], None]) -> NoReturn:
    check(program)
    _announce(style, report)
    environment = environment_for(style)
    supervisor = [sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py"))]
    os.execve(sys.executable, [*supervisor, MARK_VARIABLE, sys.executable, *program], environment)
