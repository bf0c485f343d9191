"""Other libraries get a copy on the CPU, and PyTorch shares the memory."""

import numpy as np
import pytest
import torch
from support import assert_same
from torch.utils import dlpack


def test_another_library_gets_a_copy():
    x = torch.arange(6.0, device="ponte").view(2, 3).T[1:]
    array = np.from_dlpack(x)
    x.zero_()
    assert array.tolist() == [[1, 4], [2, 5]]
    with pytest.raises(BufferError, match="only by a copy"):
        np.from_dlpack(x, copy=False)
    with pytest.raises(BufferError, match="require gradient"):
        np.from_dlpack(torch.ones(1, device="ponte", requires_grad=True))


def test_another_librarys_array_is_copied_in():
    array = np.arange(6).reshape(2, 3).T
    x = torch.from_dlpack(array, device="ponte")
    expected = torch.tensor(array)
    array[:] = 0
    assert_same(x, expected, strides=False)
    with pytest.raises(ValueError, match="without copying"):
        torch.from_dlpack(array, device="ponte", copy=False)


@pytest.mark.parametrize("export", [lambda x: x, dlpack.to_dlpack])
def test_pytorch_shares_the_memory(export):
    x = torch.zeros(4, device="ponte")
    dlpack.from_dlpack(export(x[1::2])).add_(1)
    assert_same(x, torch.tensor([0.0, 1, 0, 1]))


def test_pytorch_copies_when_asked_to():
    x = torch.zeros(2, device="ponte")
    torch.from_dlpack(x, copy=True).add_(1)
    assert torch.equal(torch.from_dlpack(x, device="cpu"), torch.zeros(2))
    with pytest.raises(ValueError, match="without a copy"):
        torch.from_dlpack(x, device="cpu", copy=False)
