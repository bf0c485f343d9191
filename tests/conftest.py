"""Every test starts with fresh seeds and counts, and fails if an operator falls back unexpectedly."""

import pytest
import torch

pytest.register_assert_rewrite("support")


def pytest_configure(config):
    config.addinivalue_line("markers", "falls_back: the test may run operators on the CPU")
    config.addinivalue_line("filterwarnings", "ignore:aten.* ran on the CPU")


@pytest.fixture(autouse=True)
def fresh_device(request):
    torch.manual_seed(0)
    torch.ponte.reset_stats()
    yield
    torch.ponte.synchronize()
    if not request.node.get_closest_marker("falls_back"):
        assert torch.ponte.stats()["fallbacks"] == {}
