"""StableHLO bodies from JAX and Pallas functions."""

import importlib
from collections.abc import Callable
from typing import Any

import torch

from .. import _export
from ._call import tensors_in
from ._stablehlo_body import CHIPS

# JAX exports only the custom calls that it promises to keep, and a module here is never stored.
_KERNEL_CALLS = (
    *("tpu_custom_call", "AwsNeuronCustomNativeKernel"),
    *("mosaic_gpu_v2", "__gpu$xla.gpu.triton"),
)


def _export_module(jax: Any, function: Callable[..., Any], args: Any, kwargs: Any) -> str:
    def call(*arrays: Any) -> Any:
        remaining = iter(arrays)

        def take(x: Any) -> Any:
            return next(remaining) if isinstance(x, torch.Tensor) else x

        return function(*map(take, args), **{name: take(x) for name, x in kwargs.items()})

    tensors, target = tensors_in((*args, *kwargs.values())), _export.target_of_bodies()
    exporter = jax.export.export(
        jax.jit(call, keep_unused=True),
        platforms=[target if target in CHIPS else "cpu"],
        disabled_checks=[jax.export.DisabledSafetyCheck.custom_call(x) for x in _KERNEL_CALLS],
    )
    # Otherwise JAX narrows them. With it always on, Pallas would index with 64 bits.
    with jax.enable_x64(any(x.element_size() == 8 for x in tensors)):
        shapes = [
            jax.ShapeDtypeStruct(
                tuple(x.shape),
                jax.numpy.dtype(str(x.dtype).removeprefix("torch.")),
                weak_type=hasattr(x, "is_python_float"),  # so that it widens no half
            )
            for x in tensors
        ]
        return str(exporter(*shapes).mlir_module())


def jax_op(function: Callable[..., Any]) -> Callable[..., str]:
    """Make a body for `register_stablehlo` from a JAX or Pallas function.

    It takes the kernel's arguments: tensors and floats are traced, and ints and bools are static.
    It returns the new values of any mutated arguments, and then the results.
    """
    try:
        jax = importlib.import_module("jax")
    except ImportError as error:
        raise ImportError("jax_op needs JAX: pip install jax") from error
    importlib.import_module("jax.export")
    return lambda *args, **kwargs: _export_module(jax, function, args, kwargs)
