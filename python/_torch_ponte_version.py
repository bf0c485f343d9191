"""Whether this build fits the installed PyTorch. Loading one that does not could crash."""

import importlib.metadata
import sys
import types
from typing import NoReturn


def mismatch() -> str | None:
    """What is wrong and how to mend it, or None."""
    import torch  # not above: importing it runs the autoload, which needs this module whole
    from _torch_ponte_built import TORCH_VERSION

    built = ".".join(TORCH_VERSION.split(".")[:2])
    if torch.__version__.startswith(f"{built}."):
        return None
    return (
        f"Ponte was built for PyTorch {built}, and this is {torch.__version__}. Build it again with"
        f" `pip install --force-reinstall --no-deps --no-cache-dir {_source()}`,"
        f" or go back with `pip install 'torch=={built}.*'`."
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
