"""The `ponte` command."""

import argparse
import importlib.metadata
import os
import sys
from collections.abc import Sequence

import torch

from . import _bridge, _device

_FALLBACK_POLICIES = ("warn", "allow", "error")


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _show(rows: dict[str, str]) -> None:
    for label, value in rows.items():
        print(f"{label:14}{_printable(value)}")


def _info(arguments: argparse.Namespace) -> None:
    device = _bridge.info()
    rows = {
        "Ponte": importlib.metadata.version("torch-ponte"),
        "PyTorch": torch.__version__,
        "Target": _device.get_device_name(),
        "Memory limit": f"{device['memory_bytes'] / 2**20:,.0f} MiB",
        "Eager mode": _device._EAGER_MODES[device["eager_mode"]],
        "Fallback": _FALLBACK_POLICIES[device["fallback"]],
        "Lowered": f"{len(_bridge.lowered_overloads())} ATen overloads",
    }
    _show(rows)


def _cache(arguments: argparse.Namespace) -> None:
    usage = _bridge.cache(arguments.action == "clear")
    size = f"{usage['bytes'] / 2**20:,.1f} MiB of {usage['limit_bytes'] / 2**20:,.0f} MiB"
    folder = os.fsdecode(usage["folder"]) or "none; set PONTE_CACHE_DIR"
    _show({"Folder": folder, "Executables": f"{usage['entries']:,}", "Size": size})


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="ponte", description="A native PyTorch device.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("info", help="show the target and its settings").set_defaults(run=_info)
    cache = commands.add_parser("cache", help="show or clear the cache of compiled graphs")
    cache.add_argument("action", nargs="?", choices=("show", "clear"), default="show")
    cache.set_defaults(run=_cache)
    arguments = parser.parse_args(argv)
    try:
        arguments.run(arguments)
    except RuntimeError as error:
        print(f"ponte: {_printable(str(error))}", file=sys.stderr)
        return 1
    return 0
