"""`torch.accelerator.Graph`, by CUDA's rules."""

import copy
import gc
import threading

import pytest
import torch
from support import TARGET, assert_same, captures_graphs
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

pytestmark = [
    captures_graphs,
    pytest.mark.filterwarnings("ignore:This instance was constructed with capturable"),
]


def capture(function):
    graph = torch.accelerator.Graph()
    with torch.Stream(), graph:
        result = function()
    return graph, result


def on_device(*numbers):
    return torch.tensor(numbers).to("ponte")


def assert_bit_equal(actual, expected):
    """Only the host promises that, since a plugin compiles a replay as one program."""
    assert_same(
        actual, [x.cpu() for x in expected], **({"rtol": 0, "atol": 0} if TARGET == "host" else {})
    )


def test_a_capture_runs_nothing_and_each_replay_runs_once():
    x = on_device(1.0, 2.0)
    graph, y = capture(lambda: x.add_(1) * 10)
    assert x.tolist() == [1, 2]
    for turn in (1, 2, 3):
        graph.replay()
        assert (x.tolist(), y.tolist()) == ([1 + turn, 2 + turn], [10 + 10 * turn, 20 + 10 * turn])


def test_a_replay_records_nothing_and_compiles_once():
    x = torch.ones(8, 8).to("ponte")
    graph, _ = capture(lambda: x.copy_((x @ x).softmax(0)))
    graph.replay()
    torch.ponte.synchronize()
    torch.ponte.reset_stats()
    for _ in range(5):
        graph.replay()
    torch.ponte.synchronize()
    stats = torch.ponte.stats()
    assert (stats["flushes"], stats["compilations"]) == (5, 0)


def test_an_input_may_be_filled_in_any_way():
    x = torch.empty(2, 2, device="ponte")
    graph, y = capture(lambda: x.t() + 1)
    fills = [
        lambda: x.copy_(torch.full((2, 2), 2.0)),
        lambda: x.view(4).copy_(torch.full((4,), 2.0).to("ponte")),
        lambda: x.view(torch.int32).copy_(torch.full((2, 2), 2.0).view(torch.int32)),
        lambda: [row.fill_(2) for row in x],
    ]
    for fill in fills:
        x.zero_()
        fill()
        graph.replay()
        assert y.tolist() == [[3, 3], [3, 3]]


def test_tensors_that_shared_their_contents_at_the_capture_go_their_own_ways():
    x = on_device(1.0)
    y = x.clone()
    graph, (total, same) = capture(lambda: (x + y * 10, y.clone()))
    y.fill_(5)
    graph.replay()
    y.zero_()
    assert (total.item(), same.item()) == (51, 5)


def test_a_copy_of_an_updated_tensor_keeps_its_contents():
    x = on_device(0.0, 0.0)
    graph, _ = capture(lambda: x[1:].add_(1))
    copies = []
    for _ in range(3):
        graph.replay()
        copies.append(x.clone())
    assert [c.tolist() for c in copies] == [[0, 1], [0, 2], [0, 3]]


def test_a_graph_keeps_what_it_reads_until_it_is_reset():
    gc.collect()
    before = torch.ponte.memory_stats()["active_bytes.all.current"]
    table, total = [torch.ones(1 << 18).to("ponte")], on_device(0.0)
    graph, _ = capture(lambda: total.add_(table[0].sum()))
    table.clear()
    torch.zeros(1 << 18).to("ponte")
    graph.replay()
    assert total.item() == 1 << 18
    graph.reset()
    assert torch.ponte.memory_stats()["active_bytes.all.current"] - before < 1 << 16
    with pytest.raises(RuntimeError, match="without a preceding successful capture"):
        graph.replay()


def test_each_replay_draws_what_eager_mode_would():
    own = torch.Generator("ponte")

    def draw():
        return (
            torch.rand(5, device="ponte"),
            torch.randn(3, device="ponte", generator=own),
            F.dropout(torch.ones(9, device="ponte")),
        )

    def seed():
        torch.manual_seed(1)
        own.manual_seed(1)

    seed()
    expected = [[x.cpu() for x in draw()] for _ in range(3)]
    seed()
    graph, drawn = capture(draw)
    for _ in range(2):
        for turn in range(3):
            graph.replay()
            assert_same(list(drawn), expected[turn])
        seed()
    assert not expected[0][0].equal(expected[1][0])


def test_a_checkpointed_dropout_is_drawn_alike_in_backward():
    x = torch.ones(64, device="ponte", requires_grad=True)

    def step():
        y = checkpoint(lambda x: F.dropout(x) * x, x, use_reentrant=False)
        return y.detach(), *torch.autograd.grad(y.sum(), x)

    graph, (y, grad) = capture(step)
    for _ in range(2):
        graph.replay()
        assert grad.tolist() == (2 * y).tolist()


class Training:
    def __init__(self, model):
        self.model = copy.deepcopy(model).to("ponte")
        self.rate = torch.tensor(0.01).to("ponte")
        self.optimizer = torch.optim.AdamW(self.model.parameters(), self.rate, capturable=True)
        self.x = torch.zeros(8, 6, device="ponte")
        self.labels = torch.zeros(8, dtype=torch.int64, device="ponte")

    def step(self):
        self.optimizer.zero_grad()
        loss = F.cross_entropy(self.model(self.x), self.labels)
        loss.backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.step()
        return loss.detach()

    def state(self):
        tensors = [x for state in self.optimizer.state.values() for x in state.values()]
        return [x.detach().clone() for x in (*self.model.parameters(), *tensors)]


def test_a_training_step_with_a_changing_rate_gives_eager_modes_bits():
    model = nn.Sequential(nn.Linear(6, 16), nn.GELU(), nn.Dropout(0.2), nn.Linear(16, 3))
    batches = [(torch.randn(8, 6), torch.randint(3, (8,))) for _ in range(5)]
    outcomes = []
    for is_captured in (False, True):
        torch.manual_seed(1)
        run, losses = Training(model), []
        run.step()
        graph, loss = capture(run.step) if is_captured else (None, None)
        for x, labels in batches:
            run.x.copy_(x), run.labels.copy_(labels), run.rate.mul_(0.9)
            losses.append((graph.replay() or loss.clone()) if graph else run.step())
        outcomes.append(losses + run.state())
    assert_bit_equal(outcomes[1], outcomes[0])


def test_a_bad_label_in_a_replay_changes_no_parameter_and_no_state():
    run = Training(nn.Linear(6, 3))
    run.x.copy_(torch.randn(8, 6))
    run.step()
    graph, loss = capture(run.step)
    graph.replay()
    before = [x.cpu() for x in run.state()]
    run.labels.fill_(7)
    graph.replay()
    with pytest.raises(IndexError, match="7"):
        loss.item()
    assert_same(run.state(), before, rtol=0, atol=0)
    run.labels.zero_()
    graph.replay()
    assert loss.isfinite().item()
    assert not run.state()[0].cpu().equal(before[0])


def test_an_optimizer_must_be_capturable():
    weight = torch.ones(2, device="ponte", requires_grad=True)
    weight.grad = torch.ones_like(weight)
    with pytest.raises(RuntimeError, match="capturable is False"):
        capture(torch.optim.Adam([weight]).step)


@pytest.mark.falls_back
@pytest.mark.parametrize(
    "forbidden",
    [
        lambda x: x.sum().item(),
        lambda x: x.cpu(),
        lambda x: x.nonzero(),
        lambda x: x + torch.ones(2, 2).to("ponte"),
        lambda x: torch.linalg.ldl_factor_ex(x),
        lambda x: torch.accelerator.synchronize(),
        lambda x: torch.accelerator.current_stream().record_event().synchronize(),
    ],
    ids=["item", "cpu", "nonzero", "upload", "fallback", "synchronize", "event"],
)
def test_a_transfer_or_a_wait_fails_and_so_does_the_capture(forbidden):
    x, graph = torch.ones(2, 2).to("ponte"), torch.accelerator.Graph()
    graph.capture_begin()
    x += 1
    with pytest.raises(RuntimeError, match="not permitted when stream is capturing"):
        forbidden(x)
    with pytest.raises(RuntimeError, match="previous error during capture"):
        graph.capture_end()
    assert not torch.ponte.is_current_stream_capturing()
    with graph:
        x += 2
    graph.replay()
    assert x.tolist() == [[3, 3], [3, 3]]


def test_misuse_is_named():
    graph, other = torch.accelerator.Graph(), torch.accelerator.Graph()
    with pytest.raises(RuntimeError, match="must end on the thread that began it"):
        graph.capture_end()
    with graph, pytest.raises(RuntimeError, match="already capturing"):
        other.capture_begin()
    with pytest.raises(RuntimeError, match="already owns a captured graph"):
        graph.capture_begin()
    with pytest.raises(RuntimeError, match="seeded during a capture"):
        capture(lambda: (torch.rand(2, device="ponte"), torch.manual_seed(5)))


def test_another_thread_uses_the_same_tensors_during_a_capture():
    x, seen = on_device(1.0), []
    with (graph := torch.accelerator.Graph()):
        x *= 10
        thread = threading.Thread(target=lambda: seen.append(x.add_(1).item()))
        thread.start()
        thread.join()
    graph.replay()
    assert (seen, x.item()) == ([2], 20)


def test_a_compiled_function_and_a_second_graph_join_in():
    compiled, x = torch.compile(lambda x: x * 2 + 1, backend="ponte"), on_device(1.0)
    for _ in range(3):
        compiled(x)
    first, y = capture(lambda: compiled(x))
    second, z = capture(lambda: y * y)
    x.fill_(2)
    first.replay()
    second.replay()
    assert z.item() == 25


def test_the_dump_is_the_graphs_text(tmp_path):
    x = on_device(1.0)
    graph, _ = capture(x.exp)
    graph.debug_dump(str(tmp_path / "graph"))
    assert (tmp_path / "graph").read_text() == "%0 = input : f32[1]\n%1 = exp %0 : f32[1] output\n"
