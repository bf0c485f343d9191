"""Which of the bridges fits the running PyTorch. Loading one that does not could crash."""

import importlib.metadata
import os
import sys
import types
from typing import NoReturn

_LIBRARIES = os.path.join(os.path.dirname(__file__), "torch_ponte", "lib")


def bridge_folder() -> str:
    import torch  # not above: importing it runs the autoload, which needs this module whole

    major, minor = torch.__version__.split(".")[:2]
    return os.path.join(_LIBRARIES, f"torch-{major}.{minor}")


def mismatch() -> str | None:
    """What is wrong and how to mend it, or None."""
    import torch

    if os.path.isdir(bridge_folder()):
        return None
    folders = [name for name in os.listdir(_LIBRARIES) if name.startswith("torch-")]
    built = sorted((name.removeprefix("torch-") for name in folders), key=type(torch.__version__))
    return (
        f"This Ponte was built for PyTorch {', '.join(built)}, and not for {torch.__version__}."
        f" Build it again with `pip install --force-reinstall --no-deps --no-cache-dir"
        f" {_source()}`, or go back with `pip install 'torch=={built[-1]}.*'`."
    )


def _source() -> str:
    """Where pip had it from, if that can be built again."""
    import json
    import shlex

    record = importlib.metadata.distribution("torch-ponte").read_text("direct_url.json")
    origin = json.loads(record or "{}")
    if not origin or origin["url"].endswith(".whl"):
        return "--no-binary torch-ponte torch-ponte"
    system = origin.get("vcs_info", {}).get("vcs")
    return shlex.quote(f"{system}+{origin['url']}" if system else origin["url"])


def register_refusal(problem: str) -> None:
    """Take the device's name, only to say at its first use why it cannot work."""
    import torch
    from torch.utils.backend_registration import rename_privateuse1_backend

    def refuse(*arguments: object) -> NoReturn:
        raise RuntimeError(problem)

    def find(name: str) -> object:
        if name.startswith("_") or name in ("manual_seed_all", "get_rng_state"):
            raise AttributeError(name)
        return refuse

    module = types.ModuleType("torch.ponte")
    vars(module).update(
        __getattr__=find,
        _lazy_init=refuse,
        _is_in_bad_fork=lambda: False,
        is_available=lambda: False,
        is_initialized=lambda: False,
        device_count=lambda: 0,
        manual_seed_all=lambda seed: None,
    )
    rename_privateuse1_backend("ponte")
    vars(torch)["ponte"] = sys.modules["torch.ponte"] = module
