"""The `ponte` command."""

import argparse
import importlib.metadata
import sys
from collections.abc import Sequence

import torch

from . import _bridge, _device

_FALLBACK_POLICIES = ("warn", "allow", "error")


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
    for label, value in rows.items():
        print(f"{label:14}{value}")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="ponte", description="A native PyTorch device.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("info", help="show the target and its settings").set_defaults(run=_info)
    arguments = parser.parse_args(argv)
    try:
        arguments.run(arguments)
    except RuntimeError as error:
        print(f"ponte: {error}", file=sys.stderr)
        return 1
    return 0
