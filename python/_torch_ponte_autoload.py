"""What `import torch` runs. It stands outside the package, because importing that is a request."""

import os
from importlib.metadata import distributions

_GROUP = "torch.backends"


def _has_other_accelerator() -> bool:
    import torch

    if torch._C._get_privateuse1_backend_name() != "privateuseone":
        return True
    # A backend that loads after this one would fail, and take `import torch` with it.
    for package in distributions():  # entry_points() would take twice as long, parsing them all
        if _GROUP in (package.read_text("entry_points.txt") or "") and any(
            entry.module != __name__ for entry in package.entry_points.select(group=_GROUP)
        ):
            return True
    # Unlike is_available(), counting does not start CUDA, which would break forked children.
    return torch.accelerator.device_count() > 0


def autoload() -> None:
    """Register the device, unless another accelerator has a better claim. Never raises."""
    is_asked_for = bool(os.environ.get("PONTE_TARGET", "").strip())
    try:
        if not is_asked_for and _has_other_accelerator():
            return
        import _torch_ponte_version

        if problem := _torch_ponte_version.mismatch():
            _torch_ponte_version.register_refusal(problem)
        else:
            import torch_ponte  # noqa: F401
    except Exception as error:
        import warnings

        warnings.warn(f"The ponte device is not available: {error}", stacklevel=1)
