"""PEFT reads an adapter onto the accelerator even for a model on the CPU, which would start it."""

import inspect
from collections.abc import Callable
from typing import Any

from ._library import Library
from ._placement import is_ponte


def _load_adapter(original: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
    call = inspect.signature(original).bind(model, *args, **kwargs)
    is_on_device = any(is_ponte(x.device) for x in model.parameters())
    if call.arguments.get("torch_device") is None and not is_on_device:
        call.arguments["torch_device"] = "cpu"
    return original(*call.args, **call.kwargs)


def install(library: Library) -> None:
    library.wrap("peft_model", "PeftModel.load_adapter", _load_adapter)
