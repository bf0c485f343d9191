"""Before PyTorch 2.16, `flex_attention` refuses every device that is not on its list."""

from typing import Any

import torch

from .._name import DEVICE_TYPE


def install(module: Any) -> None:
    if torch.__version__ >= "2.16":
        return
    check = module._validate_device

    def check_other_devices(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> None:
        if query.device.type != DEVICE_TYPE:
            check(query, key, value)

    module._validate_device = check_other_devices
