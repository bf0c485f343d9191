"""The options of `ponte check`. Anything wrong with them is told before the program runs."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from . import chips
from .findings import KINDS, NEVER_SUPPRESSED
from .report.wording import printable
from .schema import RANKS, Rank
from .settings import STEPS, TOLERANCE, positive, words_in

_T = TypeVar("_T")


def explained(read: Callable[[str], _T]) -> Callable[[str], _T]:
    """argparse would hide a ValueError's message."""

    def reader(text: str) -> _T:
        try:
            return read(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(printable(str(error))) from None

    return reader


def _kinds(text: str) -> list[str]:
    valid = [kind for kind in KINDS if kind not in NEVER_SUPPRESSED]
    for word in words_in(text):
        if word not in valid:
            raise ValueError(f"the kind is {word!r}; it must be one of: {', '.join(valid)}")
    return words_in(text)


def _rank(text: str) -> Rank:
    for rank in RANKS:
        if text.strip().lower().replace("-", " ") == rank:
            return rank
    raise ValueError(f"the rank is {text!r}; it must be one of: fails, wrong-answer, slow")


def destination(text: str) -> Path:
    path = Path(text).expanduser().absolute()
    is_writable = os.access(path if path.exists() else path.parent, os.W_OK)
    if path.is_dir() or not path.parent.is_dir() or not is_writable:
        raise ValueError(f"cannot write {text!r}")
    if path.suffix == ".py":
        raise ValueError(f"{text!r} looks like a script; name a file for the report first")
    return path


def add_to(parser: argparse.ArgumentParser) -> None:
    def add(flag: str, read: Callable[[str], object], name: str, words: str, **rest: Any) -> None:
        parser.add_argument(flag, type=explained(read), metavar=name, help=words, **rest)

    add(
        "--for",
        chips.chosen,
        "CHIPS",
        f"any of {', '.join(chips.names())} (default: %(default)s)",
        dest="chips",
        default=",".join(chips.DEFAULT),
    )
    add(
        "--chips",
        lambda x: positive("count", int(x)),
        "N",
        "run as the first of so many ranks, with no other process",
        dest="ranks",
        default=0,
    )
    add(
        "--steps",
        lambda x: positive("count", int(x)),
        "N",
        "stop after so many optimizer steps (default: %(default)s)",
        default=STEPS,
    )
    add(
        "--timeout",
        lambda x: positive("timeout", float(x)),
        "S",
        "or after so many seconds, for each chip (default: %(default)s)",
        default=300,
    )
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--shapes-only", action="store_true", help="allocate no large tensor")
    either.add_argument(
        "--compile", action="store_true", help="give each graph to the chip's own compiler"
    )
    add(
        "--tolerance",
        lambda x: positive("tolerance", float(x)),
        "E",
        "the relative error to allow in outputs and the loss (default: %(default)s)",
        default=TOLERANCE,
    )
    add("--json", destination, "F", "write the report there as JSON")
    add("--html", destination, "F", "write it there as one page")
    add("--sarif", destination, "F", "write its findings there as SARIF, for a pull request")
    add(
        "--fail-on",
        _rank,
        "RANK",
        "exit with 1 from this rank up: fails, wrong-answer (default) or slow",
        default="wrong-answer",
    )
    parser.add_argument(
        "--unprotected",
        action="store_true",
        help="run even if Linux cannot keep the program from changing your files",
    )
    add(
        "--ignore",
        _kinds,
        "KINDS",
        "suppress these kinds, as '# ponte: ignore[kind]' does for a line",
        action="extend",
        default=[],
    )
