"""Tensors made from numbers, where the CPU's rounding is hard to meet."""

import pytest
import torch
from support import assert_same, check


def check_factory(factory, *args, **kwargs):
    assert_same(factory(*args, **kwargs, device="ponte"), factory(*args, **kwargs))


@pytest.mark.parametrize("dtype", [torch.int64, torch.bfloat16, torch.float32])
def test_whole_powers_are_exact(dtype):
    check_factory(torch.logspace, 0, 15, 16, dtype=dtype)
    check_factory(torch.logspace, 3, 9, 1, base=2, dtype=dtype)


def test_logspace_is_accurate_at_the_ends_of_float32():
    check_factory(torch.logspace, -37.3, 38.1, 101)


@pytest.mark.filterwarnings("ignore:torch.range is deprecated")
@pytest.mark.parametrize("dtype", [torch.int32, torch.float32])
def test_range_takes_in_its_end(dtype):
    for bounds in [(1, 4), (2, 2), (9, 1, -4), (0, 4.5, 1.5)]:
        check_factory(torch.range, *bounds, dtype=dtype)
    check(torch.ops.aten.range.out_, 1, 4, out=torch.empty(0, dtype=dtype))


@pytest.mark.filterwarnings("ignore:torch.range is deprecated")
def test_a_range_of_halves_is_counted_in_float32():
    check_factory(torch.range, 0, 30, 0.3, dtype=torch.bfloat16)


@pytest.mark.parametrize("window", ["bartlett", "blackman", "hamming", "hann", "kaiser"])
def test_windows(window):
    for length, periodic in [(0, True), (1, True), (10, True), (10, False)]:
        check_factory(getattr(torch, f"{window}_window"), length, periodic)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_kaiser_windows_of_every_steepness(dtype):
    check_factory(torch.kaiser_window, 33, dtype=dtype)
    for beta in (0.0, -3.0, 14.769656459379492, 50.0):
        check_factory(torch.kaiser_window, 33, False, beta, dtype=dtype)
