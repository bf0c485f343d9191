"""PyTorch's own features that know only a fixed list of devices, taught this one.

Each patch acts only on the device's tensors, and passes any other call on unchanged.
"""

from .._first_use import at_first_use
from .._imports import when_imported
from . import byteswap, data_parallel, default_backend, dlpack


def register() -> None:
    byteswap.install()
    data_parallel.install()
    default_backend.install()
    dlpack.install()
    at_first_use(_install_for_device_tensors)


def _install_for_device_tensors() -> None:
    from . import (
        chunked_loss,
        compiled_optimizers,
        flex_attention,
        fork_rng,
        jagged,
        printing,
        sharded_attention,
        varlen_attention,
    )

    fork_rng.install()
    printing.install()
    when_imported("torch._dynamo.variables.optimizer", compiled_optimizers.install)
    when_imported("torch.nn.attention.flex_attention", flex_attention.install)
    when_imported("torch.nn.modules.linear_cross_entropy_options", chunked_loss.install)
    when_imported("torch.nested._internal.ops", jagged.install)
    when_imported("torch.nn.attention.varlen", varlen_attention.install)
    when_imported("torch.distributed.tensor", sharded_attention.install)
