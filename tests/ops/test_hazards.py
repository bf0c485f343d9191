"""Kinds of silent wrong answer that users have met on other devices, eager and compiled."""

import pytest
import torch
from support import assert_same, host_only
from torch_ponte._selftest.checks.hazards import CASES, adam_on_strided_parameters, counting


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
@pytest.mark.parametrize("is_compiled", [False, True], ids=["eager", "compiled"])
def test_the_answer_is_the_cpus(function, is_compiled):
    expected = function("cpu")
    if is_compiled:
        torch.compiler.reset()
        function = torch.compile(function, backend="ponte")
    for _ in range(3 if is_compiled else 1):  # interpreted, recorded, replayed
        got = torch.utils._pytree.tree_map(lambda x: x.cpu(), function("ponte"))
        torch.testing.assert_close(got, expected, equal_nan=True)


def test_foreach_adam_on_strided_parameters():
    """Only eagerly: Dynamo cannot trace a second such optimizer, even on the CPU."""
    kinds = [{"foreach": True}]
    assert_same(*(adam_on_strided_parameters(device, kinds) for device in ("ponte", "cpu")))


@pytest.mark.falls_back
def test_a_fallback_keeps_a_write_through_a_view():
    def factor(device):
        base = torch.zeros(4, 5, device=device)
        torch.linalg.eigvalsh(torch.eye(3, device=device).cfloat() * 4, out=base[1:, 2])
        return base + 1

    assert_same(factor("ponte"), factor("cpu"))
    assert torch.ponte.stats()["fallbacks"]


@host_only
def test_a_tensor_may_have_more_than_two_billion_elements():
    count = 2**31 + 10
    x = torch.zeros(count, dtype=torch.uint8, device="ponte")
    x[-3] = 7
    assert x[torch.tensor([count - 3, 5])].tolist() == [7, 0]
    assert x.add_(1).sum().item() == count + 7
    assert x[2**31 :].tolist() == [1] * 7 + [8, 1, 1]
    assert x.view(2, -1)[:, -3].tolist() == [1, 8]
    del x
    torch.ponte.empty_cache()


def test_absurd_sizes_and_ranks_are_refused_at_once():
    x = torch.ones(1, device="ponte")
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(2**50, device="ponte")
    with pytest.raises(torch.OutOfMemoryError):
        x.expand(2**45) + 1
    with pytest.raises(RuntimeError, match="overflow"):
        torch.zeros(2**40, 2**40, device="ponte")
    assert x.item() == 1


@pytest.mark.falls_back
def test_a_tensor_of_too_many_dimensions_falls_back():
    def flip(device):
        return counting(device, *[2] * 13).permute(*reversed(range(13))) + 1

    assert_same(flip("ponte"), flip("cpu"))
    assert "aten::add.Tensor" in torch.ponte.stats()["fallbacks"]
