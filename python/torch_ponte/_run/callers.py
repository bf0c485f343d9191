"""Who is asking. A script is told that there is a GPU; PyTorch would crash if it believed that."""

import functools
import sys
from collections.abc import Callable
from typing import Any

# The libraries after PyTorch get the device under its own name, from an integration.
_TOLD_THE_TRUTH = {
    *("torch", "torch_ponte", "functorch"),
    *("transformers", "accelerate", "peft", "trl", "safetensors"),
    *("lightning", "lightning_fabric", "pytorch_lightning"),
}
# Here Dynamo asks on behalf of the code that it is tracing.
_TRACERS = {
    f"torch._dynamo.variables.{name}"
    for name in (
        "builtin",
        "constant",
        "descriptors",
        "functions",
        "misc",
        "tensor",
        "torch",
        "user_defined",
    )
}


def _is_building_a_guard() -> bool:
    """Dynamo reads what a guard expects in an `eval`, and later checks it from its own code."""
    evaluator = sys._getframe(2).f_back
    return evaluator is not None and evaluator.f_globals.get("__name__") == "torch._guards"


def is_pretended_to(module: str) -> bool:
    if not module and _is_building_a_guard():
        return False
    if module in _TRACERS:
        tracer = getattr(sys.modules["torch._dynamo.symbolic_convert"].tls, "current_tx", None)
        module = tracer.output.current_tx.f_globals.get("__name__", "") if tracer else module
    return module.partition(".")[0] not in _TOLD_THE_TRUTH


def by_caller(truth: Callable[..., Any], pretence: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(truth)
    def choose(*args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        return (pretence if is_pretended_to(caller) else truth)(*args, **kwargs)

    return choose
