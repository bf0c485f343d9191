"""Every test starts with fresh seeds and counts, and fails on an unexpected fallback."""

import os
import signal
import tempfile
import zlib

# Also for child processes. Naming a target loads the device even on a machine with a GPU.
os.environ.setdefault("PONTE_TARGET", "host")
# The CPU is only the reference, and its spinning threads would crowd out the device's.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("PONTE_THREADS", "2")
os.environ.setdefault("PONTE_DEVICE_COUNT", "2")

import pytest
import torch
from torch_ponte import _bridge

pytest.register_assert_rewrite("support")

from support import IS_ON_A_CHIP, PADDING_SEED, limits_met  # noqa: E402

if torch.__version__ < "2.12":
    from torch_2_11 import pytest_collection_modifyitems  # noqa: F401


def pytest_configure(config):
    # An empty cache for each run, shared with its workers and child processes.
    if not hasattr(config, "workerinput"):
        cache = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        config.add_cleanup(cache.cleanup)
        os.environ["PONTE_CACHE_DIR"] = os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache.name
        # A shell's background job ignores Ctrl-C, and the programs under test would inherit that.
        signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("filterwarnings", "ignore:Ponte keeps compiling")
    config.addinivalue_line("markers", "slow: it is left to `make test-slow`")
    config.addinivalue_line("markers", "compiles_long: on a plugin, it is left to `make test-slow`")
    config.addinivalue_line("markers", "links: it is left to `make test-collectives`")
    config.addinivalue_line("markers", "short: a library's job that CI runs too")
    config.addinivalue_line("markers", "falls_back: the test may run operators on the CPU")
    config.addinivalue_line("markers", "devices(count): it is skipped on a chip that has fewer")
    config.addinivalue_line("filterwarnings", "ignore:aten.* ran on the CPU")


def pytest_runtest_setup(item):
    wanted = item.get_closest_marker("devices")
    if wanted and IS_ON_A_CHIP and torch.ponte.device_count() < wanted.args[0]:
        pytest.skip(f"it needs {wanted.args[0]} devices")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """A test that met a limit of the chip can still fail, but does not count as passed."""
    yield
    if not item.get_closest_marker("falls_back") and (limits := limits_met()):
        pytest.skip(f"right, but partly on the CPU: {min(limits)}")


@pytest.fixture(autouse=True)
def fresh_device(request):
    torch.manual_seed(0)
    torch.ponte.reset_stats()
    if PADDING_SEED:
        _bridge.pad_at_random(zlib.crc32(request.node.nodeid.encode()) + PADDING_SEED)
    yield
    for device in range(torch.ponte.device_count()):
        torch.ponte.synchronize(device)
    if not request.node.get_closest_marker("falls_back"):
        stats = torch.ponte.stats()
        assert set(stats["fallback_reasons"]) == limits_met(), stats["fallbacks"]
