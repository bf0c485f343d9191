"""Support for libraries that choose from a fixed list of devices. Each is adapted as it loads."""

import functools
import importlib
import os

from .._imports import when_imported

__all__ = ["enable"]

# The module that adapts each package, which is loaded only with it.
_ADAPTERS = {
    "accelerate": "_accelerate",
    "lightning.pytorch": "_lightning",
    "peft": "_peft",
    "pytorch_lightning": "_lightning",
    "safetensors": "_safetensors",
    "sentence_transformers": "_sentence_transformers",
    "torchvision": "_torchvision",
    "transformers": "_transformers",
}


def _adapt(package: str, _: object) -> None:
    from ._library import Library

    importlib.import_module(f".{_ADAPTERS[package]}", __name__).install(Library(package))


@functools.cache
def enable() -> None:
    """Switch the integrations on in this process, although PONTE_INTEGRATIONS is `off`.

    Call it before or after importing the libraries. It imports none of them.
    """
    for package in _ADAPTERS:
        when_imported(package, functools.partial(_adapt, package))


def are_wanted() -> bool:
    given = os.environ.get("PONTE_INTEGRATIONS", "")
    if given.strip().lower() not in ("", "on", "off"):
        raise ImportError(f"PONTE_INTEGRATIONS is {given!a}; it must be one of: on, off")
    return given.strip().lower() != "off"
