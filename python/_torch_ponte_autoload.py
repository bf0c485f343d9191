"""What `import torch` runs. It stands outside the package, because importing that is a request."""

import os
from importlib.metadata import entry_points


def _has_other_accelerator() -> bool:
    import torch

    if torch._C._get_privateuse1_backend_name() != "privateuseone":
        return True
    # A backend that loads after this one would fail, and take `import torch` with it.
    if any(entry.module != __name__ for entry in entry_points(group="torch.backends")):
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
