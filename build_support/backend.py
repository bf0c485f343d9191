"""scikit-build-core, which is asked to fetch PyTorch only where the user has none."""

from typing import Any

from installed_torch import installed_torch
from scikit_build_core import build
from scikit_build_core.build import build_sdist, build_wheel, prepare_metadata_for_build_wheel

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    tools = build.get_requires_for_build_wheel(config_settings)
    is_given = "cmake.define.PONTE_TORCH_FOLDERS" in (config_settings or {})
    return tools if is_given or installed_torch() else [*tools, "torch>=2.11"]
