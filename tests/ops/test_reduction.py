"""Reductions and scans."""

import math

import pytest
import torch
from support import DTYPES, FLOATS, check, check_raises

vector_norm = torch.linalg.vector_norm

ON_ANYTHING = [torch.sum, torch.nansum, torch.amax, torch.amin, torch.all, torch.any]
STATISTICS = [torch.mean, torch.var, torch.std, torch.var_mean, torch.std_mean, vector_norm]
ALONG_ONE_AXIS = [torch.prod, torch.max, torch.min, torch.argmax, torch.argmin, torch.aminmax]
SCANS = [torch.cumsum, torch.cumprod]


def each(functions):
    return pytest.mark.parametrize("function", functions, ids=lambda f: f.__name__)


def views(x):
    return x, x.permute(2, 0, 1), x[:, ::2, 1:], x[:, :1].expand(x.shape)


@each([*ON_ANYTHING, *STATISTICS, torch.logsumexp])
def test_sets_of_axes(function):
    for x in views(torch.randn(3, 4, 5)):
        for dim in (1, (0, 2), (-1, 1), (0, 1, 2)):
            check(function, x, dim=dim)
        check(function, x, dim=(0, 2), keepdim=True)


@each(ALONG_ONE_AXIS)
def test_one_axis_with_ties(function):
    for x in views(torch.randint(3, (3, 4, 5)).float()):
        check(function, x)
        for dim in (0, 1, -1):
            check(function, x, dim=dim, keepdim=dim == 1)


@each(SCANS)
def test_scans(function):
    for x in (*views(torch.randn(3, 4, 5)), torch.ones(2, 0), torch.tensor(3)):
        for dim in (0, -1):
            check(function, x, dim)
    check(getattr(torch.Tensor, function.__name__ + "_"), torch.arange(1, 6, dtype=torch.int32), 0)


@pytest.mark.parametrize("dtype", DTYPES)
def test_dtypes(dtype):
    x = torch.randint(-2, 3, (3, 4)).to(dtype)
    for function in [*ON_ANYTHING, *ALONG_ONE_AXIS, *SCANS, torch.count_nonzero, torch.logsumexp]:
        if dtype != torch.bool or function not in (torch.argmax, torch.argmin):
            check(function, x, dim=1)
    for function in STATISTICS if dtype in FLOATS else []:
        check(function, x, dim=1)
    for function in (torch.sum, torch.prod):
        check(function, torch.rand(3, 4) * 3, dtype=dtype)
    check(torch.mean, x, dtype=torch.float64)


@each([*ON_ANYTHING, *STATISTICS, *ALONG_ONE_AXIS, *SCANS, torch.logsumexp, torch.count_nonzero])
def test_nan_and_infinity(function):
    nan, inf = math.nan, math.inf
    rows = [[1, nan, 3, nan], [-inf, -inf, -inf, -inf], [0, inf, inf, 2], [inf, 1, nan, -inf]]
    # The mean that comes with a variance is NaN on the CPU, where mean() alone gives infinity.
    check(function, torch.tensor(rows[:1] if "_mean" in function.__name__ else rows), dim=1)


@each([*ON_ANYTHING, *ALONG_ONE_AXIS, torch.mean, vector_norm, torch.logsumexp])
def test_scalars_and_empty_results(function):
    check(function, torch.tensor(-2.0), dim=0)
    check(function, torch.ones(0, 3), dim=1)


@each([torch.sum, torch.prod, torch.mean, torch.all, torch.any, vector_norm, torch.logsumexp])
def test_identities(function):
    check(function, torch.ones(0, 3), dim=0)


@each([torch.sum, torch.amax, torch.max, torch.cumsum, torch.logsumexp, *STATISTICS])
def test_gradients(function):
    check(function, torch.randn(4, 5, requires_grad=True), dim=1)


def test_an_empty_list_of_dimensions():
    for function in (torch.sum, torch.amax, torch.any, torch.count_nonzero):
        check(function, torch.randint(2, (2, 3)), dim=())


@pytest.mark.parametrize("order", [0, 1, 2, 3, 0.5, -1, math.inf, -math.inf])
def test_norms(order):
    x = torch.randn(4, 5)
    x[0, 0] = 0
    check(vector_norm, x, order, 1, dtype=torch.float64)
    check(torch.ops.aten.norm, x, order, [0], True)
    check(torch._foreach_norm, [x.T, x[1].double(), x[1, 1]], order)


def test_the_norm_of_one_element_cannot_overflow():
    check(vector_norm, torch.full((2, 1), -1e30), dim=1)


def test_foreach_max():
    check(torch._foreach_max, [torch.randn(3, 4), torch.arange(5)])


def test_variance_far_from_zero():
    x = torch.randn(3, 1000) + 1e4
    check(torch.var, x, dim=1, correction=0.5)


def test_the_variance_of_nothing():
    check(torch.var, torch.ones(0, 4), 0, correction=-1)


def test_no_degrees_of_freedom_warns():
    one = torch.ones(1, device="ponte")
    with pytest.warns(UserWarning, match=r"^var\(\): degrees of freedom"):
        assert one.var().cpu().isnan()
    with pytest.warns(UserWarning, match=r"^std_mean\(\): degrees of freedom"):
        assert torch.std_mean(one)[1].item() == 1


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
def test_a_correction_that_leaves_no_freedom():
    ramp = torch.arange(3.0)
    for x in ramp[:0], ramp[:1], ramp, ramp * 1j:
        check(lambda x: (torch.var_mean(x, correction=4), x.std(correction=3)), x)


def test_half_sums_do_not_saturate():
    check(torch.sum, torch.ones(5000, dtype=torch.bfloat16))
    check(torch.mean, torch.full((5000,), 100, dtype=torch.float16))


def test_out():
    x = torch.randn(3, 4)
    check(torch.sum, x, 1, out=torch.empty(3, dtype=torch.float64))
    check(torch.any, x > 1, 1, out=torch.empty(0, dtype=torch.uint8))
    check(torch.max, x, 0, out=(torch.empty(8)[::2], torch.empty(0, dtype=torch.int64)))


@each([*ON_ANYTHING, *STATISTICS, *ALONG_ONE_AXIS, *SCANS])
def test_a_dimension_out_of_range(function):
    check_raises(function, torch.ones(2, 3), dim=2)


def test_errors():
    empty, integers = torch.ones(0, 3), torch.ones(2, 3, dtype=torch.int64)
    for function in (torch.amax, torch.max, torch.argmin, torch.aminmax):
        check_raises(function, empty)
        check_raises(function, empty, dim=0)
    for function in STATISTICS:
        check_raises(function, integers)
    check_raises(torch.sum, integers, (0, -2))
    check_raises(torch.argmax, integers.bool())
    check_raises(torch.count_nonzero, integers.to(torch.uint16))
    check_raises(vector_norm, empty, math.inf)
    check_raises(vector_norm, empty.double(), dtype=torch.float32)
    check_raises(torch.sum, empty, 0, dtype=torch.float64, out=torch.empty(3))
