"""What one rank's failure does to the others, when the collectives are programs."""

import datetime

import pytest
import torch
import torch.distributed as dist
from support import captures_graphs
from threads import meet, on_threads

MB = 1 << 20


def assert_the_group_still_works():
    dist.all_reduce(x := torch.ones(3).to("ponte"))
    assert x.tolist() == [dist.get_world_size()] * 3


def index_that_is_bad_on(rank):
    return torch.tensor([9 if dist.get_rank() == rank else 1]).to("ponte")


def raises_bad_index(culprit):
    if dist.get_rank() == culprit:
        return pytest.raises(IndexError, match="index 9")
    return pytest.raises(RuntimeError, match=f"failed on rank {culprit} of its group: .*index 9")


@on_threads(3)
def test_a_bad_index_raises_on_every_rank():
    table, whole = torch.arange(3.0).to("ponte"), torch.full((3,), 7.0).to("ponte")
    dist.all_gather_single(whole, table[index_that_is_bad_on(2)])
    with raises_bad_index(2):
        whole.tolist()
    assert whole.tolist() == [7, 7, 7]
    assert_the_group_still_works()


@pytest.mark.links
@on_threads(2)
def test_no_rank_steps_after_a_failed_reduction():
    weight = torch.nn.Parameter(torch.ones(1).to("ponte"))
    optimizer = torch.optim.AdamW([weight])
    weight.grad = torch.arange(3.0).to("ponte")[index_that_is_bad_on(1)]
    dist.all_reduce(weight.grad)
    with raises_bad_index(1):
        optimizer.step()
    assert weight.item() == 1
    assert not optimizer.state


@captures_graphs
@pytest.mark.links
@on_threads(2)
def test_a_bad_index_inside_a_captured_program():
    table, total = torch.arange(3.0).to("ponte"), torch.zeros(1).to("ponte")
    index, graph = index_that_is_bad_on(None), torch.accelerator.Graph()
    with graph:
        picked = table[index] * 2
        dist.all_reduce(picked)
        total += picked
    graph.replay()
    index.copy_(index_that_is_bad_on(0))
    graph.replay()
    with raises_bad_index(0):
        total.item()
    index.fill_(2)
    graph.replay()
    assert total.item() == 4 + 8


@pytest.mark.links
@pytest.mark.parametrize("ballast", [44 * MB, 0])
@on_threads(2, variables=lambda ballast: {"PONTE_MEMORY_LIMIT": "64M"})
def test_a_rank_that_runs_out_of_memory(ballast):
    """With ballast its program does not fit. Without, it asks for more than could ever fit."""
    rank = dist.get_rank()
    held = torch.ones(ballast * rank, dtype=torch.uint8).to("ponte")
    x = torch.ones(3 * MB).to("ponte")
    given = x[:1].expand(32 * MB) if rank and not ballast else x

    def reduce():
        dist.reduce(given, 0)
        torch.ponte.synchronize()

    theirs = pytest.raises(RuntimeError, match=r"failed on rank 1 of its group: .*out of memory")
    with pytest.raises(torch.OutOfMemoryError) if rank else theirs:
        reduce()
    assert x[-1].item() == 1
    del held
    assert_the_group_still_works()


@pytest.mark.links
@on_threads(2)
def test_ranks_that_disagree_are_told_so():
    rank = dist.get_rank()
    calls = [
        lambda x: dist.all_reduce(x[: 2 + rank]),
        lambda x: dist.all_reduce(x, dist.ReduceOp.MAX if rank else dist.ReduceOp.SUM),
        lambda x: dist.broadcast(x, rank),
        lambda x: dist.send(x, 1 - rank),
        lambda x: dist.recv(x, 0, tag=1) if rank else dist.send(x, 1, tag=2),
    ]
    for call in calls:
        call(x := torch.ones(4).to("ponte"))
        with pytest.raises(RuntimeError, match="another rank called a different collective"):
            torch.ponte.synchronize()
        assert x.tolist() == [1] * 4
    assert_the_group_still_works()


@pytest.mark.links
@on_threads(3)
def test_a_silent_rank_makes_the_others_time_out():
    group, x = dist.new_group(timeout=datetime.timedelta(seconds=2)), torch.ones(2).to("ponte")
    if dist.get_rank() < 2:
        work = dist.all_reduce(x, group=group, async_op=True)
        assert not work.is_completed()
        with pytest.raises(dist.DistBackendError, match="timed out after 10 ms"):
            work.wait(datetime.timedelta(milliseconds=10))
        with pytest.raises(RuntimeError, match="all_reduce failed"):
            x.tolist()
        assert x.tolist() == [1, 1]
        with pytest.raises(dist.DistBackendError, match="an earlier all_reduce failed"):
            dist.broadcast(x, 0, group)
    meet()
    assert_the_group_still_works()


@pytest.mark.links
@on_threads(2)
def test_what_the_links_cannot_do_says_why():
    x = torch.ones(2).to("ponte")
    with pytest.raises(NotImplementedError, match="recv needs a src"):
        dist.recv(x)
    with pytest.raises(RuntimeError, match="made its process group on device"):
        dist.all_reduce(torch.ones(2).to(f"ponte:{1 - dist.get_rank()}"))
    assert_the_group_still_works()
