"""What it means for a model to match the CPU, and which models run."""

import os

import pytest
import torch
from torch.utils._pytree import tree_map_only

only_with_all_models = pytest.mark.skipif(
    os.environ.get("ALL_MODELS") != "1", reason="ALL_MODELS=1 runs every model"
)


def moved(tree, device):
    return tree_map_only(torch.Tensor, lambda x: x.to(device), tree)


def magnitude(x):
    return x.nan_to_num(0, 0, 0).abs().max().item() if x.numel() else 0


def assert_agrees(actual, expected, floor=0.0):
    """Both map names to tensors, and `actual` is on the device.

    Rounding gathers over the layers, and an element's error follows the terms that were summed for
    it rather than their sum. So floats agree to 1e-4 of their tensor's largest, plus `floor`.
    """
    assert expected
    assert actual.keys() == expected.keys()
    for name, wanted in expected.items():
        assert actual[name].device.type == "ponte"
        atol = 1e-4 * magnitude(wanted) + floor if wanted.is_floating_point() else 0
        torch.testing.assert_close({name: actual[name].cpu()}, {name: wanted}, rtol=0, atol=atol)
