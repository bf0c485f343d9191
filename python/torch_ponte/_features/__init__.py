"""PyTorch's own features that know only a fixed list of devices, taught this one.

Each patch acts only on the device's tensors, and passes any other call on unchanged.
"""

from .._first_use import at_first_use
from .._imports import when_imported
from . import data_parallel, default_backend, dlpack


def register() -> None:
    data_parallel.install()
    default_backend.install()
    dlpack.install()
    at_first_use(_install_attention)


def _install_attention() -> None:
    from . import flex_attention, jagged

    when_imported("torch.nn.attention.flex_attention", flex_attention.install)
    when_imported("torch.nested._internal.ops", jagged.install)
