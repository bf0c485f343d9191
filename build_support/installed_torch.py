"""Prints the folder of the PyTorch that a source install is built for: the user's own."""

import site
import sys
from importlib.machinery import PathFinder


def installed_torch() -> str | None:
    """Found without importing it, which is slow and would load any installed Ponte."""
    # pip's isolation takes these off the path, but the interpreter is still the user's.
    user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    spec = PathFinder.find_spec("torch", [*sys.path, *user, *site.getsitepackages()])
    return spec.origin.removesuffix("/__init__.py") if spec and spec.origin else None


if __name__ == "__main__":
    print(installed_torch() or sys.exit("Building Ponte needs PyTorch, and none is installed."))
