"""A warm call is a replay, which must suit whatever inputs it is given, or else step aside."""

import gc
import threading
import weakref

import pytest
import torch
from compiling import CALLS, compiled, graphs, python_calls
from support import assert_same, host_only
from torch_ponte import _bridge


def chain(length):
    def program(x):
        for _ in range(length):
            x = x.sin() + 1
        return x

    return program


def test_a_warm_call_runs_no_python_for_each_operator():
    x, counts = torch.ones(4).to("ponte"), []
    for length in (1, 20):
        torch.compiler.reset()
        program = compiled(chain(length))
        for _ in range(CALLS):
            program(x)
        torch.ponte.reset_stats()
        counts.append(python_calls(program, x))
        assert torch.ponte.stats()["ops"] == 2 * length
    assert counts[0] == counts[1]


def test_one_recording_serves_every_offset():
    table = torch.randn(12, 5, 6)
    program, placed = compiled(lambda x: (x[1:, ::2].t() * 2, x[2])), table.to("ponte")
    counts, results, interpreted = [], [], []
    for i in range(1, 12):
        _bridge.executed_operators(forgets=True)
        counts.append(python_calls(lambda x: results.append(program(x)), placed[i]))
        interpreted.append(bool(_bridge.executed_operators()))
        assert_same(results[-1], (table[i, 1:, ::2].t() * 2, table[i, 2]))
        assert results[-1][1].storage_offset() == table[i, 2].storage_offset()
    assert len(set(counts[2:])) == 1
    assert interpreted[0]
    assert not any(interpreted[2:])


def test_autograd_learns_of_aliases_and_writes():
    program = compiled(lambda x, y: (x[1:], x.detach(), y.add_(1)))
    for _ in range(CALLS):
        x, y = torch.ones(3).to("ponte"), torch.ones(3).to("ponte")
        view, detached, same = program(x, y)
        assert (view._base is x, detached._base, same is y, y._version > 0) == (
            True,
            None,
            True,
            True,
        )
        detached.zero_()
        assert (view._version, x.tolist()) == (1, [0, 0, 0])


@pytest.mark.falls_back
def test_the_rest_is_replayed_around_a_step_that_must_run():
    counts = []
    for length in (1, 20):
        torch.compiler.reset()
        around = chain(length)
        program = compiled(lambda x, f=around: f(torch.linalg.ldl_factor_ex(f(x))[0]))
        for _ in range(CALLS + 1):
            program(torch.eye(3).to("ponte"))
        counts.append(python_calls(program, torch.eye(3).to("ponte")))
    assert counts[0] == counts[1]


@pytest.mark.devices(2)
def test_a_recording_is_for_one_autocast_state_and_one_current_device():
    program, x = compiled(lambda x: x @ x), torch.ones(2, 2).to("ponte")
    for enabled in [False] * CALLS + [True] * CALLS + [False]:
        with torch.autocast("ponte", torch.bfloat16, enabled=enabled):
            assert program(x).dtype == (torch.bfloat16 if enabled else torch.float32)
    factory = compiled(lambda: torch.ones(2, device="ponte") * 2)
    for device in [0] * CALLS + [1] * CALLS + [0]:
        with torch.ponte.device(device):
            assert factory().device.index == device


def test_a_write_lands_at_each_offset():
    program, rows = compiled(lambda x: x.add_(1).sum()), torch.zeros(3, 4).to("ponte")
    for i in [0, 0, 0, 1, 2, 1, 1, 0]:
        program(rows[i])
    assert rows[:, 0].tolist() == [4, 3, 1]


def test_inputs_that_start_or_stop_sharing_their_contents():
    program = compiled(lambda x, y: x * 2 - y)
    x, other = torch.tensor([1.0, 2.0]).to("ponte"), torch.tensor([5.0, 5.0]).to("ponte")
    for y, expected in [(x.clone(), [1, 2]), (x[:], [1, 2]), (other, [-3, -1])] * CALLS:
        assert program(x, y).tolist() == expected


def test_inputs_that_are_pending_unwritten_or_of_another_type():
    program = compiled(lambda x: (x + 1, x.clone()))
    bits = torch.full((4,), 2.0).view(torch.int32)
    makers = [
        lambda: torch.ones(4, device="ponte") * 2,
        lambda: torch.full((2, 2), 2.0).to("ponte").view(4),
        lambda: bits.to("ponte").view(torch.float32),
    ]
    for make in makers * CALLS:
        program(torch.empty(4, device="ponte"))
        x = make()
        results = program(x)
        x.zero_()
        assert [y.tolist() for y in results] == [[3] * 4, [2] * 4]


def test_an_operator_that_copies_its_inputs_whole_storage():
    program = compiled(lambda x: x.slice_scatter(x[:1] * 10, end=1))
    table = torch.arange(8.0).to("ponte").view(4, 2)
    for i in [1, 1, 1, 2, 3]:
        assert program(table[i]).tolist() == [20 * i, 2 * i + 1]


def test_a_stretch_that_changes_the_shape_of_an_earlier_result():
    def program(x):
        y = x.cpu().to("ponte")
        y.add_(1).t_()
        return x.cpu(), y

    optimized = compiled(program)
    for _ in range(CALLS + 1):
        assert optimized(torch.zeros(1, 2).to("ponte"))[1].tolist() == [[1], [1]]


def test_as_strided_keeps_its_own_offset():
    program = compiled(lambda x: x.as_strided((2,), (1,), 0) + x)
    table = torch.arange(8.0).to("ponte").view(4, 2)
    for i in [1, 1, 1, 2, 3]:
        assert program(table[i]).tolist() == [2 * i, 2 * i + 2]


@host_only
def test_a_strided_input_is_not_copied():
    x = torch.randn(1024, 2048).to("ponte").t()[::2]
    program = compiled(lambda x: (x * 2).sum(1))
    for _ in range(CALLS):
        torch.ponte.synchronize()
        torch.ponte.reset_peak_memory_stats()
        torch.ponte.reset_stats()
        result = program(x)
        torch.ponte.synchronize()
        memory = torch.ponte.memory_stats()
        assert memory["active_bytes.all.peak"] - memory["active_bytes.all.current"] < x.nbytes / 4
        assert torch.ponte.stats()["kernels"] == 1
    assert_same(result, (x.cpu() * 2).sum(1), rtol=1e-4, atol=1e-3)


@host_only
def test_an_input_is_updated_in_place():
    cache = torch.zeros(1024, 1024).to("ponte")
    program = compiled(lambda cache, at, row: cache.index_copy_(0, at, row)[:2].sum())
    for i in range(CALLS + 1):
        torch.ponte.reset_peak_memory_stats()
        total = program(cache, torch.tensor([i]).to("ponte"), torch.ones(1, 1024).to("ponte"))
        assert total.item() == 1024 * min(i + 1, 2)
        memory = torch.ponte.memory_stats()
        assert memory["active_bytes.all.peak"] - memory["active_bytes.all.current"] < 1 << 20


def test_a_recording_keeps_no_tensor_alive():
    program = compiled(lambda x: x.exp() * x)
    gc.collect()
    before = torch.ponte.memory_allocated()
    for _ in range(CALLS):
        x = torch.ones(1000, device="ponte", requires_grad=True)
        program(x).sum().backward()
        alive = weakref.ref(x)
        del x
        assert (alive(), torch.ponte.memory_allocated()) == (None, before)


def test_threads_share_a_compiled_function():
    program, wrong = compiled(lambda x, y: (x + y).cumsum(0) * y), []
    shared = torch.ones(4).to("ponte")
    program(shared * 0, shared)

    def work(start):
        for i in range(start, start + 50):
            if program(shared * i, shared).tolist() != [(i + 1) * n for n in (1, 2, 3, 4)]:
                wrong.append(i)

    threads = [threading.Thread(target=work, args=(100 * i,)) for i in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert wrong == []


@pytest.mark.parametrize("dynamic", [None, True, False])
def test_each_setting_of_dynamic(dynamic):
    def program(x, count):
        return x[: count // 2].flatten().softmax(0) * x.shape[1], count + x.shape[0]

    optimized = compiled(program, dynamic=dynamic)
    for rows in [4, 5, 6] * CALLS:
        x = torch.randn(rows + 3, 3)
        assert_same(optimized(x.to("ponte"), rows), program(x, rows))
    assert graphs() == {None: 2, True: 1, False: 3}[dynamic]


def test_a_float_that_changes():
    program, x = compiled(lambda x, rate: x * rate + 1, dynamic=True), torch.ones(2).to("ponte")
    for rate in [0.5, 0.25, 0.5, 0.5, 0.5, 2.0, 4.0]:
        assert program(x, rate).tolist() == [rate + 1] * 2


@pytest.mark.parametrize("kind", [torch.optim.AdamW, torch.optim.SGD])
def test_an_optimizers_step_is_replayed_while_its_rate_changes(kind):
    start, gradients, outcomes = torch.randn(6, 4), torch.randn(8, 6, 4), []
    for device in ("cpu", "ponte"):
        weights = [row.to(device, copy=True).requires_grad_() for row in start]
        optimizer = kind(weights, lr=torch.tensor(0.1))
        scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        step = optimizer.step if device == "cpu" else compiled(optimizer.step, fullgraph=False)
        interpreted = []
        for gradient in gradients:
            for weight, row in zip(weights, gradient, strict=True):
                weight.grad = row.to(device, copy=True)
            _bridge.executed_operators(forgets=True)
            step()
            interpreted.append(bool(_bridge.executed_operators()))
            scheduler.step()
        outcomes.append([x.detach() for x in weights])
    assert_same(outcomes[1], outcomes[0])
    assert interpreted[0]
    assert not any(interpreted[CALLS + 1 :])


def test_a_cpu_number_that_the_graph_changes_is_read_when_it_should_be():
    def program(x, rate):
        first = x * rate
        rate.mul_(2)
        return first + x * (rate + 1)

    optimized, rate = compiled(program), torch.tensor(1.0)
    for value in (1, 2, 4, 8):
        assert optimized(torch.ones(2).to("ponte"), rate).tolist() == [3 * value + 1] * 2


def test_a_write_to_one_of_two_inputs_that_start_to_alias():
    program = compiled(lambda x, y: x.add_(1) + y)
    for _ in range(CALLS):
        assert program(torch.ones(2).to("ponte"), torch.ones(2).to("ponte")).tolist() == [3, 3]
    x = torch.ones(2).to("ponte")
    assert program(x, x[:]).tolist() == [4, 4]
