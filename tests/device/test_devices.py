"""Several devices, the current one, and copies between them. The suite runs with two."""

import threading

import pytest
import torch
from support import IS_ON_A_CHIP, TARGET, assert_same, run_python

FIRST, SECOND = torch.device("ponte", 0), torch.device("ponte", 1)


@pytest.mark.devices(2)
def test_results_stay_on_their_arguments_device():
    x = torch.arange(6.0, device=SECOND)
    results = [x + 1, x.sum(), x[x > 2], x[torch.tensor([1])], x.new_zeros(0), torch.rand_like(x)]
    results += [x.clone().resize_(100), x.clone().set_(), *torch._foreach_neg([x, x])]
    assert {y.device for y in results} == {y.untyped_storage().device for y in results} == {SECOND}
    assert [y.tolist() for y in results[:4]] == [[1, 2, 3, 4, 5, 6], 15, [3, 4, 5], [1]]
    assert torch.ponte.current_device() == 0


@pytest.mark.falls_back
@pytest.mark.devices(2)
def test_so_does_a_fallbacks():
    assert torch.linalg.ldl_factor_ex(torch.eye(3, device=SECOND)).LD.device == SECOND


@pytest.mark.parametrize("non_blocking", [False, True])
@pytest.mark.devices(2)
def test_copies_between_devices(non_blocking):
    x = torch.randn(4, 6)
    source = x.to(FIRST)
    moved = source.t().to(SECOND, non_blocking=non_blocking)
    target = torch.zeros(4, 12, dtype=torch.float64, device=SECOND)
    target[:, ::2].copy_(source[0] * 2, non_blocking=non_blocking)
    source.zero_()
    assert moved.device == SECOND
    assert_same(moved, x.t())
    assert_same(target[:, ::2].contiguous(), (x[0] * 2).double().repeat(4, 1))


@pytest.mark.devices(2)
def test_a_model_trains_across_devices():
    gradients = []
    for first, second in [(FIRST, SECOND), ("cpu", "cpu")]:
        torch.manual_seed(0)
        lower, upper = torch.nn.Linear(3, 4).to(first), torch.nn.Linear(4, 2).to(second)
        upper(lower(torch.randn(5, 3).to(first)).tanh().to(second)).square().sum().backward()
        gradients.append([lower.weight.grad, upper.weight.grad])
    assert [gradient.device for gradient in gradients[0]] == [FIRST, SECOND]
    assert_same(*gradients)


@pytest.mark.parametrize(
    "mix",
    [
        torch.add,
        torch.mm,
        torch.linalg.solve,
        lambda x, y: torch.cat([x, y]),
        lambda x, y: torch.neg(x, out=y),
        lambda x, y: x[y.long()],
    ],
)
@pytest.mark.devices(2)
def test_mixing_two_devices_raises(mix):
    with pytest.raises(RuntimeError, match=r"device"):
        mix(torch.eye(2, device=FIRST), torch.eye(2, device=SECOND))


@pytest.mark.devices(2)
def test_the_current_device_is_each_threads_own():
    seen = []

    def look():
        seen.append(torch.ones(1, device="ponte").device)

    with torch.ponte.device("ponte:1"):
        look()
        assert torch.ones(1).to("ponte").device == SECOND
        assert torch.accelerator.current_device_index() == 1
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()
    with torch.accelerator.device_index(1), torch.ponte.device_of(torch.ones(1, device=FIRST)):
        look()
    torch.ponte.set_device(SECOND)
    look()
    torch.accelerator.set_device_index(0)
    assert seen == [SECOND, FIRST, FIRST, SECOND]


@pytest.mark.parametrize(
    "use",
    [
        lambda: torch.zeros(1, device="ponte:2"),
        lambda: torch.arange(3, device="ponte:2"),
        lambda: torch.ones(1).to("ponte:2"),
        lambda: torch.Generator("ponte:2"),
        lambda: torch.ponte.set_device(2),
        lambda: torch.ponte.synchronize(300),
        lambda: torch.accelerator.set_device_index(2),
    ],
)
def test_a_device_that_does_not_exist_is_named(use):
    with pytest.raises(RuntimeError, match="invalid device ordinal: there is no ponte:"):
        use()
    assert torch.ponte.current_device() == 0


def test_a_device_describes_itself():
    properties = torch.ponte.get_device_properties(torch.ponte.device_count() - 1)
    assert properties.name == torch.ponte.get_device_name()
    assert properties.total_memory == torch.accelerator.get_memory_info()[1] > 0
    dtypes = torch.accelerator.get_device_capability()["supported_dtypes"]
    assert {torch.complex64, torch.float8_e4m3fn} <= dtypes
    assert (torch.float64 in dtypes) == (TARGET != "neuron")
    assert torch.qint8 not in dtypes
    assert torch.accelerator.current_accelerator() == torch.device("ponte")
    with pytest.raises(ValueError, match="Expected a ponte device"):
        torch.ponte.get_device_name("cpu")


@pytest.mark.skipif(IS_ON_A_CHIP, reason="its devices are what they are")
def test_the_count_comes_from_the_environment_and_starts_nothing():
    run_python(
        """
        import os, torch
        assert torch.accelerator.device_count() == 1
        os.environ["LOCAL_WORLD_SIZE"] = "6"
        torch.ponte.set_device(5)
        torch.ponte.synchronize()
        assert torch.ponte.memory_allocated() == 0 and not torch.ponte.is_initialized()
        x = torch.ones(2, device="ponte") * 2
        assert (x.device.index, x.tolist(), torch.ponte.device_count()) == (5, [2, 2], 6)
        """,
        PONTE_DEVICE_COUNT="",
    )
