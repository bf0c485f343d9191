"""Running one function on the CPU and on the device, and comparing all that a user can see."""

import os
import subprocess
import sys
import textwrap

import pytest
import torch
from torch.utils._pytree import tree_leaves
from torch_ponte._selftest.comparison import call_on, copies

# A strict plugin is given by its path, and takes its vendor's name.
STRICT_VENDOR = os.environ.get("STRICT_VENDOR")
TARGET = STRICT_VENDOR or os.environ["PONTE_TARGET"]
IS_ON_A_CHIP = TARGET not in ("host", "xla-cpu")
COMPUTES_ON_CPU = not IS_ON_A_CHIP or STRICT_VENDOR is not None
PADDING_SEED = int(os.environ.get("PADDING_SEED", 0))  # unless it is 0, random sizes are padded
host_only = pytest.mark.skipif(TARGET != "host", reason="a promise of the host target")
captures_graphs = pytest.mark.skipif(torch.__version__ < "2.12", reason="no accelerator.Graph")

INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
DTYPES = [torch.bool, *INTEGERS, *FLOATS]


def not_on_neuron(lacking):
    return pytest.mark.skipif(TARGET == "neuron", reason=f"the chip has no {lacking}")


def limits_met():
    """The reasons for fallbacks that docs/targets.md announces for this target."""
    announced = ("the target has no f64", "the target has no u64", "the target cannot sort")
    reasons = torch.ponte.stats()["fallback_reasons"] if TARGET == "neuron" else ()
    return {reason for reason in reasons if reason.startswith(announced)}


def layout(x):
    """The strides that mean something."""
    return [stride for size, stride in zip(x.shape, x.stride(), strict=True) if size > 1]


def assert_same(actual, expected, *, strides=True, **tolerances):
    """`actual` is on the device. Tolerances are PyTorch's own unless given."""
    for got, wanted in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        if isinstance(wanted, torch.Tensor):
            assert got.device.type == "ponte"
            torch.testing.assert_close(got.cpu(), wanted, equal_nan=True, **tolerances)
            assert not strides or not wanted.numel() or layout(got) == layout(wanted)
        else:
            assert got == wanted


def check(function, *args, strides=True, rtol=None, atol=None, **kwargs):
    """Compare the results, the arguments afterwards, and the gradients of those that want one."""
    actual, expected = (call_on(device, function, args, kwargs) for device in ("ponte", "cpu"))
    assert_same(actual[:2], expected[:2], strides=strides, rtol=rtol, atol=atol)
    assert_same(actual[2], expected[2], strides=False, rtol=rtol, atol=atol)


def check_raises(function, *args, **kwargs):
    """The device raises the very exception that the CPU does."""
    raised = []
    for device in ("cpu", "ponte"):
        inputs = copies((args, kwargs), device)
        with pytest.raises((RuntimeError, IndexError, ValueError, TypeError)) as caught:
            function(*inputs[0], **inputs[1])
        raised.append((caught.type, str(caught.value)))
    assert raised[1] == raised[0]


def run_python(source, *, succeeds=True, **variables):
    """Run a program in a process of its own, with these variables added to the environment."""
    path = os.pathsep.join([os.path.dirname(__file__), os.environ.get("PYTHONPATH", "")])
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(source)],
        env={**os.environ, "PYTHONPATH": path, **variables},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done
