"""Ranks that overlap, differ, share a machine and die."""

import datetime
import os
import signal
import time

import pytest
import torch
import torch.distributed as dist
from ranks import on_ranks, same
from support import host_only


def signals():
    return dist.distributed_c10d._get_default_store()


@on_ranks(2, backend=None)
def test_it_is_the_default_backend_for_both_kinds_of_tensor():
    assert dist.get_default_backend_for_device("ponte") == "ponte"
    assert dist.get_default_backend_for_device("cpu") == "gloo"
    x = torch.ones(2)
    dist.all_reduce(x)
    dist.barrier()
    assert not torch.ponte.is_initialized()
    y = x.to("ponte")
    dist.all_reduce(y, group=dist.new_group([0, 1]))
    same([x, y], [torch.full((2,), 2.0), torch.full((2,), 4.0)])


@pytest.mark.skipif(torch.__version__ < "2.14", reason="its split_group is only for NCCL")
@on_ranks(4)
def test_a_group_that_is_bound_to_its_device_is_split():
    from torch.distributed.device_mesh import init_device_mesh

    rank, timeout = dist.get_rank(), datetime.timedelta(seconds=50)
    dist.group.WORLD.bound_device_id = torch.device("ponte", rank)  # as `device_id=` does
    rows = init_device_mesh("ponte", (2, 2)).get_group(1)
    for device in ("ponte", "cpu"):
        dist.all_reduce(x := torch.tensor(float(rank), device=device), group=rows)
        assert x.item() == [1, 1, 5, 5][rank]
    ends = dist.split_group(None, [[0, 3]], timeout)
    if rank in (0, 3):
        dist.broadcast(x := torch.tensor(float(rank), device="ponte"), 3, group=ends)
        assert (x.item(), dist.get_process_group_ranks(ends)) == (3, [0, 3])
    else:
        assert not isinstance(ends, dist.ProcessGroup)


@on_ranks(2, backend="cpu:gloo,ponte:ponte")
def test_it_can_be_named_for_one_device():
    for device in ("cpu", "ponte"):
        dist.all_reduce(x := torch.ones(1, device=device))
        assert x.item() == 2


@host_only
@on_ranks(2)
def test_gloo_works_on_the_devices_own_memory():
    x = torch.ones(1 << 20).to("ponte") * 3
    torch.ponte.synchronize()
    torch.ponte.reset_stats()
    torch.ponte.reset_peak_memory_stats()
    for is_async in (False, True, True, False):
        dist.all_reduce(x, async_op=is_async)
    torch.ponte.synchronize()
    assert torch.ponte.memory_stats()["active_bytes.all.peak"] == x.nbytes
    assert (torch.ponte.stats()["kernels"], torch.ponte.stats()["host_reads"]) == (0, 0)
    assert (x == 48).all()


@on_ranks(2)
def test_a_rank_computes_while_its_collectives_are_under_way():
    """Rank 1 joins only after rank 0 has results, so without overlap this could not end."""
    x, y, z = (torch.ones(4).to("ponte") for _ in range(3))
    if dist.get_rank() == 1:
        signals().wait(["computed"])
    work = dist.all_reduce(x, async_op=True)
    with torch.ponte.stream(torch.ponte.Stream()):  # as FSDP does
        dist.all_reduce(y)
    if dist.get_rank() == 0:
        assert (z * 2).sum().item() == 8
        assert not work.is_completed()
        with pytest.raises(dist.DistBackendError, match="all_reduce timed out after 10 ms"):
            work.wait(datetime.timedelta(milliseconds=10))
        signals().set("computed", "")
    same(x + y, torch.full((4,), 4.0))


@on_ranks(2)
def test_a_send_takes_its_tensor_as_it_was():
    x = torch.ones(1 << 16).to("ponte")
    if dist.get_rank() == 0:
        dist.isend(x, 1)  # its work is dropped
        assert x.mul_(5).sum().item() == 5 << 16
        signals().set("changed", "")
    else:
        signals().wait(["changed"])
        dist.recv(x.zero_(), 0)
        assert x.sum().item() == 1 << 16
    dist.barrier()


@on_ranks(2)
def test_one_rank_may_print_save_and_compute_alone(tmp_path):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 3).to("ponte"))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        loss = model(torch.full((2, 3), float(dist.get_rank())).to("ponte")).square().mean()
        loss.backward()
        optimizer.step()
        if dist.get_rank() == 0:
            assert "device='ponte" in str(loss.exp())
            torch.save(model.state_dict(), tmp_path / "model.pt")
    dist.barrier()
    same(model.module.weight, torch.load(tmp_path / "model.pt", "cpu")["module.weight"])


@on_ranks(3, doomed=2, timeout=60)
def test_a_killed_rank_makes_the_others_raise():
    kept, lost = torch.ones(3).to("ponte"), torch.ones(3).to("ponte")
    other_group = dist.new_group([0, 1, 2], datetime.timedelta(seconds=3))
    dist.all_reduce(kept)
    dist.barrier()
    if dist.get_rank() == 2:
        signals().wait(["ready/0", "ready/1"])
        os.kill(os.getpid(), signal.SIGKILL)
    dist.all_reduce(lost, group=other_group, async_op=True)
    signals().set(f"ready/{dist.get_rank()}", "")
    with pytest.raises(RuntimeError, match="all_reduce failed"):
        (lost + 1).cpu()
    with pytest.raises(dist.DistBackendError, match="an earlier all_reduce failed"):
        dist.broadcast(kept, 0, group=other_group)
    with pytest.raises(RuntimeError, match=r"[Cc]onnection"):
        dist.recv(kept, 2)
    assert kept.tolist() == [3, 3, 3]
    torch.ponte.synchronize()


@host_only
@on_ranks(2, doomed=1, timeout=200)
def test_a_death_in_shared_memory_is_seen_before_the_timeout():
    dist.all_reduce(x := torch.ones(1 << 20, device="ponte"))
    if dist.get_rank() == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(dist.DistBackendError, match=r"all_reduce failed.*rank 1"):
        dist.all_reduce(x)


@host_only
@on_ranks(2)
def test_neighbors_that_disagree_are_told_so():
    with pytest.raises(dist.DistBackendError, match="differ"):
        dist.all_reduce(torch.ones(3 + dist.get_rank(), device="ponte"))


@on_ranks(2, timeout=60)
def test_no_sum_leaves_out_a_rank_whose_input_failed():
    rank, group = dist.get_rank(), dist.new_group([0, 1], datetime.timedelta(seconds=2))
    picked = torch.ones(3, device="ponte")[torch.tensor([9 * rank], device="ponte")]
    with pytest.raises(IndexError if rank else dist.DistBackendError):
        dist.all_reduce(picked, group=group)
    dist.barrier()


@on_ranks(2)
def test_a_silent_rank_makes_the_others_time_out():
    group = dist.new_group([0, 1], datetime.timedelta(seconds=2))
    if dist.get_rank() == 0:
        with pytest.raises(dist.DistBackendError, match=r"all_reduce failed.*Timed out.*2000ms"):
            dist.all_reduce(torch.ones(1).to("ponte"), group=group)
        torch.ponte.synchronize()  # it is raised only once
    dist.barrier()


@pytest.mark.parametrize("has_views", [False, pytest.param(True, marks=pytest.mark.slow)])
@on_ranks(2)
def test_a_rank_keeps_its_weights_when_another_is_gone(has_views):
    groups = [dist.new_group([0, 1], datetime.timedelta(seconds=2)) for _ in range(3)]
    layer = torch.nn.Linear(2, 2).to("ponte")
    model = torch.nn.parallel.DistributedDataParallel(
        layer, process_group=groups[0], gradient_as_bucket_view=has_views
    )
    optimizer, weights = torch.optim.AdamW(model.parameters()), layer.weight.detach()
    before = weights.tolist()

    def step():
        model(torch.ones(2).to("ponte")).sum().backward()
        optimizer.step()

    attempts = [
        step,
        lambda: dist.broadcast(weights, 1, group=groups[1]),
        lambda: dist.broadcast(weights[1], 1, group=groups[2], async_op=True).wait(),
    ]
    for attempt in attempts if dist.get_rank() == 0 else ():
        with pytest.raises(RuntimeError, match=r"(all_reduce|broadcast) failed"):
            attempt()
        assert weights.tolist() == before
    assert not optimizer.state
    dist.barrier()


@on_ranks(2)
def test_leaving_finishes_collectives_and_drops_receives():
    x = torch.ones(3).to("ponte")
    dist.irecv(x.clone(), 1 - dist.get_rank())
    time.sleep(0.2 * dist.get_rank())
    dist.all_reduce(x, async_op=True)
    dist.destroy_process_group()
    assert x.tolist() == [2, 2, 2]


@host_only
@pytest.mark.parametrize("setting", ["", "5"])
@on_ranks(2, backend="gloo")
def test_ranks_divide_their_cores(setting):
    os.environ["PONTE_THREADS"] = setting
    cores, rank, store = len(os.sched_getaffinity(0)), dist.get_rank(), signals()
    torch.set_num_threads(cores)
    if rank == 0:  # the other's device starts after the group does
        assert torch.ones(1 << 20, device="ponte").sum().item() == 1 << 20
    dist.destroy_process_group()
    dist.init_process_group("ponte", store=store, rank=rank, world_size=2)
    assert f" {setting or max(cores // 2, 1)} thread" in torch.ponte.get_device_name()
    dist.all_reduce(x := torch.ones(1 << 20, device="ponte"))
    assert x.sum().item() == 2 << 20


@on_ranks(2)
def test_a_store_can_be_used_again():
    rank, store = dist.get_rank(), signals()
    for late_rank in (0, 1, 0):
        dist.destroy_process_group()
        time.sleep(0.1 * (rank == late_rank))
        dist.init_process_group("ponte", store=store, rank=rank, world_size=2)
        dist.all_reduce(x := torch.ones(1).to("ponte"))
        assert x.item() == 2
