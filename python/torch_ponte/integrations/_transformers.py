"""transformers picks from a fixed list of devices, in `Trainer` and in `pipeline`."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from .. import _bridge, _device
from .._aliases import resolve
from .._first_use import at_first_use
from .._name import DEVICE_TYPE
from ._library import Library
from ._placement import is_ponte, own_device


def _setup_devices(original: Callable[..., Any], arguments: Any) -> Any:
    """Follow accelerate, which has already weighed `use_cpu`, the variables and the rank."""
    device = original(arguments)
    chosen: Any = getattr(arguments.distributed_state, "device", None)
    if arguments.use_cpu or not is_ponte(chosen):
        return device
    arguments._n_gpu = 1  # more would mean DataParallel, whose copies go through the CPU
    return own_device() if chosen.index is None else chosen


def _has_bfloat16(original: Callable[[], bool]) -> bool:
    return _device.is_bf16_supported()


def _has_tf32(original: Callable[[], bool]) -> bool:
    return is_ponte("cuda") or original()


def _allow_tf32(original: Callable[[bool], None], enable: bool) -> None:
    # A CUDA script's tf32=True only permits less precision, so it is safe to ignore.
    if not is_ponte("cuda"):
        original(enable)


def _generator_file(trainer: Any, checkpoint: str) -> Path:
    return Path(checkpoint, f"device_rng_state_{trainer.args.process_index}.pth")


def _save_generators(original: Callable[..., None], trainer: Any, output_dir: str) -> None:
    original(trainer, output_dir)
    if is_ponte(trainer.args.device):
        torch.save(_device.get_rng_state(trainer.args.device), _generator_file(trainer, output_dir))


def _load_generators(original: Callable[..., None], trainer: Any, checkpoint: str | None) -> None:
    original(trainer, checkpoint)
    if checkpoint is not None and is_ponte(trainer.args.device):
        file = _generator_file(trainer, checkpoint)
        if file.exists():
            _device.set_rng_state(torch.load(file, weights_only=True), trainer.args.device)


def _check_device_map(original: Callable[..., Any], device_map: Any) -> Any:
    device_map = resolve(device_map)
    # A bare name is the rank's device, as "cuda" is.
    device_map = original(own_device() if device_map == DEVICE_TYPE else device_map)
    if isinstance(device_map, dict):
        return {name: resolve(device) for name, device in device_map.items()}
    return device_map


def _note_device_map(original: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
    # A map with one device leaves no trace, and a pipeline would undo device_map="cpu".
    model._ponte_had_device_map = True
    return original(model, *args, **kwargs)


def _indexed(device: Any) -> Any:
    is_index = isinstance(device, int) and device >= 0
    return torch.device(DEVICE_TYPE, device) if is_index else resolve(device)


def _start_pipeline(original: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    call = inspect.signature(original).bind(*args, **kwargs)
    pipeline, model, device = args[0], call.arguments["model"], call.arguments.get("device")
    spread_over = getattr(model, "hf_device_map", None)
    if device is None and spread_over is None:
        is_placed = is_ponte(model.device) or hasattr(model, "_ponte_had_device_map")
        device = model.device if is_placed else own_device()
    call.arguments["device"] = _indexed(device)
    original(*call.args, **call.kwargs)
    # Such a model may not be given a device, and its map's indices are taken for the CPU.
    if spread_over and isinstance(first := next(iter(spread_over.values())), int):
        pipeline.device = _indexed(first)


def _generate(original: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
    """The next prompt will have another length, so even the first is worth padding."""
    prompt: Any = args[0] if args else kwargs.get("input_ids", kwargs.get("inputs"))
    if not isinstance(prompt, torch.Tensor) or not is_ponte(prompt.device) or prompt.dim() != 2:
        return original(model, *args, **kwargs)
    rows, length = prompt.shape
    config = kwargs.get("generation_config") or getattr(model, "generation_config", None)

    def option(name: str) -> int:
        return int(kwargs.get(name) or getattr(config, name, None) or 0)

    beams, new = option("num_beams") or 1, option("max_new_tokens")
    # The length is known only by its value, and none of these may be padded in its place.
    expected = 0 if length in (rows, beams, 2 * beams, rows * beams) else length
    longest = length + new if new else option("max_length")
    _bridge.expect_changing_size(prompt.device.index, expected, longest)
    try:
        return original(model, *args, **kwargs)
    finally:
        _bridge.expect_changing_size(prompt.device.index, 0, 0)


def _kernelize(original: Callable[..., Any], model: Any, **options: Any) -> Any:
    """The hub has no kernel for the device, and refuses its name. Nor has it any for this one."""
    if is_ponte(options.get("device")):
        options["device"] = torch.device("meta")
    return original(model, **options)


def _serve_offloaded_cache() -> None:
    """It asks CUDA for the default stream of whatever device its tensors are on."""
    original = torch.cuda.default_stream

    @functools.wraps(original)
    def default_stream(device: Any = None) -> Any:
        return _device.default_stream(resolve(device)) if is_ponte(device) else original(device)

    torch.cuda.default_stream = default_stream


def install(library: Library) -> None:
    library.wrap("integrations.hub_kernels", "_kernels_kernelize", _kernelize, optional=True)
    library.adapt("cache_utils", lambda _: at_first_use(_serve_offloaded_cache))
    library.wrap("training_args", "TrainingArguments._setup_devices.func", _setup_devices)
    library.wrap("training_args", "is_torch_bf16_gpu_available", _has_bfloat16)
    library.wrap("training_args", "is_torch_tf32_available", _has_tf32)
    library.wrap("training_args", "enable_tf32", _allow_tf32)
    library.wrap("trainer", "Trainer._save_rng_state", _save_generators)
    library.wrap("trainer", "Trainer._load_rng_state", _load_generators)
    library.wrap("modeling_utils", "check_and_set_device_map", _check_device_map)
    library.wrap("modeling_utils", "_get_device_map", _note_device_map)
    library.wrap("generation.utils", "GenerationMixin.generate", _generate)
    library.wrap("pipelines.base", "Pipeline.__init__", _start_pipeline)
