"""Traces, cross products, and elimination."""

import pytest
import torch
from operands import check_either, sample
from support import DTYPES, TARGET, assert_same, check, check_raises, host_only
from torch import linalg


def matrices(*shape):
    return torch.randn(shape, dtype=torch.float64)


def definite(*shape):
    a = matrices(*shape)
    return a @ a.mT + torch.eye(shape[-1])


@pytest.mark.parametrize("dtype", DTYPES if TARGET == "host" else [torch.float32])
def test_trace_and_cross(dtype):
    check_either(torch.trace, sample(dtype, 4, 7)[1:, ::2].t())
    check_either(linalg.cross, sample(dtype, 3, 5, 1), sample(dtype, 3, 1, 2), dim=0)


def lu_solve(a, b, **options):
    return linalg.lu_solve(*linalg.lu_factor(a), b, **options)


# The pivots differ within a batch, and a contiguous matrix is factored as its transpose.
CASES = {
    "det": lambda a, b: (linalg.det(a), linalg.slogdet(a.mT)),
    "inv": lambda a, b: linalg.inv(a),
    "solve": lambda a, b: (linalg.solve(a, b), linalg.solve(a, b[:, 0])),
    "solve on the right": lambda a, b: linalg.solve(a, b.mT, left=False),
    "adjoint": lambda a, b: lu_solve(a, b, adjoint=True),
    "oblong": lambda a, b: [linalg.lu(x) for x in (b, b.mT)],
    "lower": lambda a, b: linalg.solve_triangular(a, b, upper=False, unitriangular=True),
    "upper": lambda a, b: linalg.solve_triangular(a, b.mT, upper=True, left=False),
}


@pytest.mark.parametrize("size", [1, 2, 3, 4, 8, 33] if TARGET == "host" else [3])
@pytest.mark.parametrize("case", CASES if TARGET == "host" else ["det", "inv", "upper"])
def test_elimination(case, size):
    check(CASES[case], matrices(5, size, size).requires_grad_(), matrices(size, 2).requires_grad_())


@pytest.mark.parametrize("size", [9, 37, 130] if TARGET == "host" else [9])
@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("unit", [False, True])
def test_a_large_triangle(size, upper, unit):
    def program(a, b):
        options = {"upper": upper, "unitriangular": unit}
        return [
            linalg.solve_triangular(a, b, **options),
            linalg.solve_triangular(a[0], b.mT, left=False, **options),
        ]

    a = torch.randn(3, size, size) / size + 2 * torch.eye(size)
    unread = torch.full((size, size), torch.nan).triu(0 if unit else 1)
    a += unread.t() if upper else unread
    check(program, a.requires_grad_(), torch.randn(2, 1, size, 5).requires_grad_())


@pytest.mark.falls_back
def test_a_triangle_of_more_than_64_rows_goes_to_the_cpu_unless_the_target_can_solve():
    check(lambda a: linalg.solve_triangular(a, a, upper=True), torch.eye(65))
    expected = {} if TARGET in ("host", "tpu", "cuda") else {"aten::linalg_solve_triangular": 1}
    assert torch.ponte.stats()["fallbacks"] == expected


def test_substitution_does_not_magnify_float32_rounding():
    a, b = torch.randn(100, 4, 4), torch.randn(100, 4, 2)
    exact = linalg.solve_triangular(a.double(), b.double(), upper=False)
    assert_same(linalg.solve_triangular(a.to("ponte"), b.to("ponte"), upper=False), exact.float())


@pytest.mark.parametrize("upper", [False, True])
def test_cholesky_reads_one_triangle(upper):
    def program(a, b):
        factor = linalg.cholesky(a, upper=upper)
        return factor, torch.cholesky_solve(b, factor, upper=upper)

    unread = torch.full((3, 3), torch.nan).triu(1)
    check(program, definite(2, 3, 3) + (unread.t() if upper else unread), matrices(3, 2))


@host_only
def test_empty_matrices_and_batches():
    for case in CASES.values():
        check(case, matrices(3, 0, 0), matrices(0, 2))
        check(case, matrices(0, 3, 3), matrices(3, 2))


def test_failures_are_reported_as_lapack_does():
    a = torch.tensor([[[2.0, 1], [1, 2]], [[1, 2], [2, 4]], [[0, 0], [0, 1]], [[1, 3], [3, 1]]])
    check(lambda a: (linalg.lu_factor_ex(a), linalg.slogdet(a), linalg.cholesky_ex(a).info), a)
    check_raises(linalg.inv, a)
    check_raises(linalg.inv_ex, a, check_errors=True)
    check_raises(linalg.cholesky, a)
    assert linalg.inv_ex(a[0].to("ponte"), check_errors=True).info == 0


def test_a_bad_pivot_is_raised():
    a = torch.eye(2, device="ponte")
    with pytest.raises(RuntimeError, match="pivot 3 is not a row"):
        linalg.lu_solve(a, torch.tensor([1, 3], dtype=torch.int32, device="ponte"), a).cpu()


def test_a_multivariate_normal_stays_on_the_device():
    def program(mean, covariance, x):
        return torch.distributions.MultivariateNormal(mean, covariance).log_prob(x)

    check(program, matrices(2), definite(2, 2).requires_grad_(), matrices(7, 2))


@pytest.mark.falls_back
def test_a_large_matrix_goes_to_the_cpu_except_on_the_host():
    a = definite(9, 9)
    assert_same(linalg.inv(a.to("ponte")), linalg.inv(a))
    assert torch.ponte.stats()["fallbacks"] == (
        {} if TARGET == "host" else {"aten::linalg_inv_ex": 1}
    )


@host_only
def test_large_failures_are_reported_as_lapack_does():
    a = definite(3, 20, 20)
    a[1, 7, 7], a[2, :, 11] = -1, 0
    check(lambda a: (linalg.lu_factor_ex(a).info, linalg.cholesky_ex(a).info), a)


@pytest.mark.filterwarnings("ignore:torch.triangular_solve")
def test_the_older_forms():
    def program(a, b):
        return torch.cholesky_inverse(a, upper=True), torch.triangular_solve(b, a, transpose=True)

    check(program, definite(2, 3, 3).float(), torch.randn(3, 2))


def test_the_exponential_squares_each_matrix_as_often_as_it_needs():
    a = torch.randn(3, 4, 4) * torch.tensor([1e-3, 1, 9])[:, None, None]
    skew = a - a.mT
    assert_same(
        linalg.matrix_exp(skew.to("ponte")),
        linalg.matrix_exp(skew.double()).float(),
        rtol=0,
        atol=2e-5,
    )
