"""Libraries that only a GPU can run. A script that needs one is told what to use instead."""

import functools
import importlib.util
import os
import re
import sys
from importlib.machinery import ModuleSpec
from typing import Any, NoReturn

from .._imports import when_imported

_KERNELS = "plain PyTorch, which Ponte fuses, or a custom kernel (torch_ponte.kernel)"
_ATTENTION = 'F.scaled_dot_product_attention (in transformers, attn_implementation="sdpa")'
_SUBSTITUTES = {
    "triton": _KERNELS,
    "flash_attn": _ATTENTION,
    "xformers": _ATTENTION,
    "bitsandbytes": "bfloat16 weights, and torch.optim.AdamW or Adafactor",
    "apex": "torch.autocast, torch.nn.LayerNorm and torch.optim with fused=True",
}
_CUDA_LIBRARY = re.compile(r"\blib(torch_cuda|c10_cuda|cudart|cuda|cublas|cudnn|nvrtc)\.so")


def _advice(what: str, substitute: str) -> str:
    return f"{what} needs an NVIDIA GPU, which `ponte run` only stands in for. Use {substitute}."


class _Finder:
    """Failing as a missing module does lets a program take whatever other path it has."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name not in _SUBSTITUTES:
            return
        frame: Any = sys._getframe(1)
        is_import = False  # importlib.util.find_spec only asks, and must not raise
        while frame and frame.f_globals.get("__name__", "").startswith(("importlib", "_frozen")):
            is_import |= frame.f_code.co_name == "_find_and_load"
            frame = frame.f_back
        if is_import:
            raise ModuleNotFoundError(_advice(name, _SUBSTITUTES[name]), name=name)


def _hide_installed() -> None:
    """PyTorch's wheel brings Triton, and a library that finds it will use it on "cuda"."""
    find_spec = importlib.util.find_spec

    @functools.wraps(find_spec)
    def find_usable(name: str, package: str | None = None) -> ModuleSpec | None:
        return None if name in _SUBSTITUTES else find_spec(name, package)

    importlib.util.find_spec = find_usable


def _refuse_extension(*args: Any, **kwargs: Any) -> NoReturn:
    raise NotImplementedError(_advice("A CUDA extension", _KERNELS))


def _guard_extensions(module: Any) -> None:
    load, load_inline = module.load, module.load_inline

    @functools.wraps(load)
    def checked_load(name: str, sources: Any, *args: Any, **kwargs: Any) -> Any:
        paths = [sources] if isinstance(sources, str) else sources
        if kwargs.get("with_cuda") or any(os.fspath(x).endswith(".cu") for x in paths):
            _refuse_extension()
        return load(name, sources, *args, **kwargs)

    @functools.wraps(load_inline)
    def checked_inline(
        name: str, cpp_sources: Any, cuda_sources: Any = None, *a: Any, **k: Any
    ) -> Any:
        if cuda_sources or k.get("with_cuda"):
            _refuse_extension()
        return load_inline(name, cpp_sources, cuda_sources, *a, **k)

    module.load, module.load_inline = checked_load, checked_inline
    module.CUDAExtension = _refuse_extension


def set_up() -> None:
    sys.meta_path.insert(0, _Finder())
    _hide_installed()
    when_imported("torch.utils.cpp_extension", _guard_extensions)
    show = sys.excepthook

    def show_with_advice(kind: Any, error: BaseException, traceback: Any) -> None:
        show(kind, error, traceback)
        if isinstance(error, ImportError | OSError) and _CUDA_LIBRARY.search(str(error)):
            print(f"ponte: {_advice('A CUDA extension', _KERNELS)}", file=sys.stderr)

    sys.excepthook = show_with_advice
