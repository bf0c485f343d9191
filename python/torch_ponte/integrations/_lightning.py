"""Lightning registers an outside accelerator, then gives it the CPU and CUDA's autocast."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

import torch

from .. import _device
from .._aliases import resolve
from .._name import DEVICE_TYPE
from ._library import Library
from ._placement import is_ponte

_CONNECTOR = "trainer.connectors.accelerator_connector"


class _Accelerator:
    """Each of Lightning's two packages has a base class of its own to add to this."""

    @staticmethod
    def name() -> str:
        return DEVICE_TYPE

    @staticmethod
    def is_available() -> bool:
        return _device.is_available()

    @staticmethod
    def auto_device_count() -> int:
        """One for each rank that torchrun started. Any more would launch processes unasked."""
        return int(os.environ.get("LOCAL_WORLD_SIZE", 1))

    @staticmethod
    def parse_devices(devices: Any) -> list[int]:
        """A count, -1 for all, or indices. Each may be a string, the last with commas."""
        asked, present = devices, range(_device.device_count())
        if isinstance(asked, str):
            numbers = [int(part) for part in asked.split(",") if part.strip()]
            asked = numbers if "," in asked else int(asked)
        if isinstance(asked, int):
            asked = present if asked == -1 else range(asked)
        indices = list(asked)
        if not indices or len(set(indices).intersection(present)) < len(indices):
            raise ValueError(
                f"devices={devices!r} does not fit the {DEVICE_TYPE} devices, {list(present)}"
            )
        return indices

    @staticmethod
    def get_parallel_devices(devices: list[int]) -> list[torch.device]:
        return [torch.device(DEVICE_TYPE, index) for index in devices]

    def setup_device(self, device: torch.device) -> None:
        _device.set_device(device)

    def get_device_stats(self, device: torch.device) -> dict[str, Any]:
        return _device.memory_stats(device)

    def teardown(self) -> None:
        _device.empty_cache()

    def __reduce__(self) -> tuple[Any, ...]:
        # Spawned ranks receive the trainer pickled, and the class is made at run time.
        return _accelerator, (type(self).__bases__[1],)


@functools.cache
def _accelerator_class(base: type) -> type:
    return type("PonteAccelerator", (_Accelerator, base), {"__module__": __name__})


def _accelerator(base: type) -> Any:
    return _accelerator_class(base)()


def _register(accelerators: Any) -> None:
    accelerator = _accelerator_class(accelerators.Accelerator)
    # Lightning has a "tpu" of its own.
    accelerators.AcceleratorRegistry.register(DEVICE_TYPE, accelerator, "Ponte", override=True)


def _names_of(connector: Any) -> Any:
    """The connector's module, which has the classes of the right one of the two packages."""
    return sys.modules[type(connector).__module__]


def _choose_accelerator(
    original: Callable[..., None], connector: Any, *args: Any, **kwargs: Any
) -> None:
    original(connector, *args, **kwargs)
    names, asked = _names_of(connector), connector._accelerator_flag
    if not (asked == "auto" or is_ponte("cuda" if asked == "gpu" else asked)):
        return
    if isinstance(strategy := connector._strategy_flag, names.SingleDeviceStrategy):
        strategy._root_device = resolve(strategy.root_device)
        if not is_ponte(strategy.root_device):
            return
    connector._parallel_devices[:] = map(resolve, connector._parallel_devices)
    # An instance, because the name "tpu" would select XLA's strategies.
    connector._accelerator_flag = _accelerator(names.Accelerator)


def _choose_strategy(original: Callable[..., Any], connector: Any) -> Any:
    strategy, single = original(connector), _names_of(connector).SingleDeviceStrategy
    if isinstance(connector.accelerator, _Accelerator) and isinstance(strategy, single):
        return single(device=connector._parallel_devices[0])
    return strategy


def _choose_precision(original: Callable[..., Any], connector: Any) -> Any:
    precision = connector._precision_flag
    is_mixed = connector._precision_plugin_flag is None and precision in ("16-mixed", "bf16-mixed")
    if is_mixed and isinstance(connector.accelerator, _Accelerator):
        plugin = _names_of(connector).MixedPrecision(precision, DEVICE_TYPE)
        connector._precision_plugin_flag = plugin
    return original(connector)


def _ddp_device_ids(original: Callable[..., Any], strategy: Any) -> Any:
    # With any, Lightning makes a CUDA stream. It moves the batches itself, so DDP needs none.
    return None if is_ponte(strategy.root_device) else original(strategy)


def _default_location(original: Callable[..., Any], storage: Any, location: str) -> Any:
    # Lightning keeps a "cuda" checkpoint on the CPU when it finds no GPU.
    return original(storage, resolve(location))


def _count_as_gpu(module: Any) -> None:
    """For a CUDA script, `on_gpu` agrees with `is_cuda`."""
    truth = module.LightningModule.on_gpu.fget
    module.LightningModule.on_gpu = property(
        lambda self: truth(self) or (is_ponte("cuda") and is_ponte(self.device))
    )


def install(library: Library) -> None:
    library.adapt("accelerators", _register)
    for method, wrapper in (
        ("_check_config_and_set_final_flags", _choose_accelerator),
        ("_choose_strategy", _choose_strategy),
        ("_check_and_init_precision", _choose_precision),
    ):
        library.wrap(_CONNECTOR, f"_AcceleratorConnector.{method}", wrapper)
    library.wrap("strategies.ddp", "DDPStrategy.determine_ddp_device_ids", _ddp_device_ids)
    library.wrap("core.saving", "_default_map_location", _default_location)
    library.adapt("core.module", _count_as_gpu)
