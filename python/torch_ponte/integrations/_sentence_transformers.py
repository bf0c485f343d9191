"""sentence-transformers picks from a fixed list of devices, where a model is given none."""

from collections.abc import Callable

from ._library import Library
from ._placement import own_device


def _device_name(original: Callable[[], str]) -> str:
    return str(own_device())


def install(library: Library) -> None:
    library.wrap("base.model", "get_device_name", _device_name)
