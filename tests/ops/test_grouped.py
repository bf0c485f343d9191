"""The grouped matrix product."""

import pytest
import torch
from support import assert_same, check, check_raises, copies, host_only

grouped_mm = torch._grouped_mm


def matrices(*shape, dtype=torch.float32):
    """Small integers, whose products are exact in any order."""
    return torch.randint(-3, 4, shape).to(dtype)


def offsets(*ends):
    return torch.tensor(ends, dtype=torch.int32)


def test_experts_and_their_gradients():
    rows, weights = matrices(24, 8).requires_grad_(), matrices(4, 16, 8).mT.requires_grad_()
    check(grouped_mm, rows, weights, offsets(1, 1, 23, 24))


@host_only
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_every_form(dtype):
    rows, weights = matrices(24, 8, dtype=dtype), matrices(4, 5, 8, dtype=dtype)
    check(grouped_mm, weights, weights.mT)
    for x, y in [(rows, weights.mT), (weights, rows.t()), (rows.t(), rows)]:
        check(grouped_mm, x, y, offsets(0, 7, 24, 99))


@host_only
@pytest.mark.parametrize(("rows", "groups"), [(0, 3), (1, 1), (3, 16), (17, 4), (900, 3)])
def test_any_division(rows, groups):
    x, weights, y = matrices(rows, 8), matrices(groups, 6, 8).mT, matrices(rows, 4)
    for _ in range(10):
        ends = torch.randint(rows + 1, (groups,), dtype=torch.int32).sort().values
        ends[-1] = rows
        check(grouped_mm, x, weights, ends)
        check(grouped_mm, x.t(), y, ends)


@host_only
def test_large_experts_go_in_turns():
    x, ends = matrices(9, 1300), offsets(1, 5, 9)
    check(grouped_mm, x, matrices(1300, 1300) * ends.view(3, 1, 1), ends)
    check(grouped_mm, x.t(), x, ends)


def test_infinity_stays_in_its_group_and_spare_rows_are_zero():
    x, weights, ends = matrices(8, 4), matrices(2, 4, 4), offsets(3, 6)
    x[3], x[7] = torch.inf, torch.nan
    check(grouped_mm, x.t(), x, ends)
    expected = torch.cat([x[:3] @ weights[0], x[3:6] @ weights[1], torch.zeros(2, 4)])
    assert_same(grouped_mm(*copies((x, weights, ends), "ponte")), expected)


def test_new_offsets_read_and_compile_nothing():
    x, weights = copies((matrices(12, 4), matrices(3, 4, 4)), "ponte")
    for ends in (offsets(4, 8, 12), offsets(0, 1, 12)):
        ends = ends.to("ponte")
        torch.ponte.synchronize()
        torch.ponte.reset_stats()
        product = grouped_mm(x, weights, ends)
        torch.ponte.synchronize()
    stats = torch.ponte.stats()
    assert (stats["compilations"], stats["host_reads"]) == (0, 0)
    assert_same(product[1:], x[1:].cpu() @ weights[2].cpu())


def test_errors():
    x, weights, ends = matrices(8, 4), matrices(2, 4, 4), offsets(3, 8)
    check_raises(grouped_mm, x, weights)
    check_raises(grouped_mm, x, weights, ends.long())
    check_raises(grouped_mm, x, weights, offsets(8))
    check_raises(grouped_mm, x.double(), weights.double(), ends)
    check_raises(grouped_mm, matrices(8, 3), matrices(2, 3, 4), ends)
    with pytest.raises(RuntimeError, match="offset 3 is negative, or less"):
        grouped_mm(*copies((x, weights, offsets(5, 3)), "ponte")).cpu()
