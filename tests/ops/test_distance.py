"""Distances between every two points."""

import pytest
import torch
from support import check, host_only


@pytest.mark.parametrize("p", [0, 0.5, 1, 1.5, 2, 3, torch.inf])
def test_points_that_agree_in_some_coordinates_or_in_all(p):
    x = torch.randint(3, (6, 3)).double()
    x[1] = x[0]
    check(
        lambda x: (torch.cdist(x, x[:4].expand(2, 4, 3), p), torch.pdist(x, p)), x.requires_grad_()
    )


def test_nan_in_the_largest_difference():
    x = torch.tensor([[1, torch.nan], [3, 4]])
    check(lambda x: (torch.cdist(x, x, torch.inf), torch.pdist(x, torch.inf)), x)


@host_only
def test_a_problem_of_several_blocks():
    x, y = torch.randint(9, (2, 1100, 64)).float()
    check(torch.cdist, x, y, 1)
