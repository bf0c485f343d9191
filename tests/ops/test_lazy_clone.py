"""A copy that PyTorch would make only at the first write."""

import torch
from support import check


def test_a_write_reaches_only_its_own_copy():
    def program(x):
        first, second = torch._lazy_clone(x).add_(1), torch._lazy_clone(x)
        x.mul_(2)
        return first, second

    check(program, torch.randn(4, 6)[1:, ::2])
    check(lambda x: torch._lazy_clone(x.conj()), torch.randn(3, dtype=torch.complex64))
    check(torch._lazy_clone, torch.randn(3, requires_grad=True))
