"""Opt-in support for libraries that choose a device by themselves."""

import functools

from . import _accelerate, _lightning, _safetensors, _transformers

__all__ = ["enable"]


def enable() -> None:
    """Make transformers, accelerate, PEFT, safetensors and Lightning use the device.

    Call it before or after importing them, any number of times. It imports none of them.
    """
    _install()


@functools.cache
def _install() -> None:
    _accelerate.install()
    _lightning.install()
    _safetensors.install()
    _transformers.install()
