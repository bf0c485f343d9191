"""Every collective, against the same arithmetic in one process."""

import functools

import pytest
import torch
import torch.distributed as dist
from ranks import on_ranks, same
from torch.distributed import ReduceOp

SIZE = 3
RANKS = range(SIZE)
on_both = pytest.mark.parametrize("device", ["ponte", "cpu"])
FOLDS = {
    ReduceOp.SUM: torch.add,
    ReduceOp.PRODUCT: torch.mul,
    ReduceOp.MIN: torch.minimum,
    ReduceOp.MAX: torch.maximum,
}
BITWISE = {
    ReduceOp.BAND: torch.bitwise_and,
    ReduceOp.BOR: torch.bitwise_or,
    ReduceOp.BXOR: torch.bitwise_xor,
}


def data(rank, *shape, dtype=torch.float32):
    """What a rank puts in: small whole numbers, which every dtype adds exactly."""
    generator = torch.Generator().manual_seed(rank)
    return torch.randint(1, 6, shape, generator=generator).to(dtype)


def own(*shape, dtype=torch.float32, device="ponte"):
    return data(dist.get_rank(), *shape, dtype=dtype).to(device)


def total(*shape, dtype=torch.float32, fold=torch.add):
    return functools.reduce(fold, [data(rank, *shape, dtype=dtype) for rank in RANKS])


@on_both
@on_ranks(SIZE)
def test_all_reduce_with_every_operator(device):
    floats = [torch.float32, torch.float64, torch.bfloat16, torch.float16]
    for dtype in [*floats, torch.int8, torch.uint8, torch.int32, torch.int64]:
        for op, fold in (FOLDS if dtype in floats else FOLDS | BITWISE).items():
            x = own(2, 5, dtype=dtype, device=device)
            dist.all_reduce(x, op)
            same(x, total(2, 5, dtype=dtype, fold=fold))
    for dtype in [*floats, torch.complex64]:
        x = own(7, dtype=dtype, device=device)
        dist.all_reduce(x, ReduceOp.AVG)
        same(x, total(7, dtype=dtype) / SIZE)


@on_ranks(SIZE)
def test_reductions_mean_what_they_do_in_nccl():
    rank = dist.get_rank()
    cases = [
        (torch.tensor([rank * 2 + 2, -rank * 2 - 2 + (rank == 0)]), ReduceOp.AVG, [4, -3]),
        (torch.tensor([60000.0], dtype=torch.float16), ReduceOp.AVG, [60000]),
        (torch.tensor([2**62 + rank]), ReduceOp.MAX, [2**62 + 2]),
        (torch.tensor([2.0]), dist._make_nccl_premul_sum(rank / 2), [3]),
        (torch.tensor([2.0]), dist._make_nccl_premul_sum(torch.ones(1).to("ponte") * rank), [6]),
    ]
    for given, op, expected in cases:
        x = given.to("ponte")
        dist.all_reduce(x, op)
        same(x, torch.tensor(expected, dtype=given.dtype))
    flags = torch.tensor([True, rank == 0, False]).to("ponte")
    dist.all_reduce(flags)
    assert flags.cpu().view(torch.uint8).tolist() == [1, 1, 0]


@on_ranks(SIZE)
def test_any_view_takes_part_and_nothing_else_changes():
    views = [
        lambda x: x[1],
        lambda x: x[:, 1:3],
        lambda x: x.T if dist.get_rank() else x.T.contiguous(),
        lambda x: x[2, 3],
        lambda x: x[:0],
    ]
    for view in views:
        base, expected = own(4, 6), own(4, 6, device="cpu")
        twin, doubled, part = base.clone(), base * 2, view(base)
        dist.all_reduce(part)
        same(part, view(total(4, 6)))
        same([twin, doubled], [expected, expected * 2])
        view(expected).copy_(view(total(4, 6)))
        same(base, expected)


@on_both
@on_ranks(SIZE)
def test_collectives_with_a_root(device):
    rank, root = dist.get_rank(), 1
    x = own(5, device=device)
    dist.broadcast(x, root)
    same(x, data(root, 5))

    x = own(5, device=device)
    dist.reduce(x, root, ReduceOp.AVG)
    if rank == root:
        same(x, total(5) / SIZE)
    elif device == "ponte":  # Gloo leaves partial sums in CPU tensors
        same(x, data(rank, 5))

    pieces = [torch.zeros(5, device=device) for _ in RANKS] if rank == root else None
    dist.gather(own(5, device=device), pieces, root)
    if rank == root:
        same(pieces, [data(peer, 5) for peer in RANKS])
    dist.scatter(x, pieces and pieces[::-1], root)
    same(x, data(SIZE - 1 - rank, 5))


@on_both
@on_ranks(SIZE)
def test_all_gather(device):
    expected = [data(rank, 2, 3) for rank in RANKS]
    pieces = [torch.empty(2, 3, device=device) for _ in RANKS]
    dist.all_gather(pieces, own(2, 3, device=device))
    same(pieces, expected)

    whole = torch.zeros(SIZE * 2, 3, device=device)
    share = whole.chunk(SIZE)[dist.get_rank()].copy_(own(2, 3))
    dist.all_gather_single(whole, share)
    same(whole, torch.cat(expected))

    wholes = [torch.empty(SIZE * n, device=device) for n in (1, 4)]
    with dist._coalescing_manager():
        for whole in wholes:
            dist.all_gather_single(whole, own(len(whole) // SIZE, device=device))
    same(wholes, [torch.cat([data(rank, n) for rank in RANKS]) for n in (1, 4)])


@on_ranks(SIZE)
def test_gathering_uneven_pieces_and_any_dtype():
    pieces = [torch.empty(rank * 2, device="ponte") for rank in RANKS]
    dist.all_gather(pieces, own(dist.get_rank() * 2))
    same(pieces, [data(rank, rank * 2) for rank in RANKS])
    for dtype in (torch.bool, torch.int16, torch.float8_e4m3fn, torch.complex128):
        whole = torch.empty(SIZE, 4, dtype=dtype, device="ponte")
        dist.all_gather_single(whole, own(4, dtype=dtype))
        same(whole, torch.stack([data(rank, 4, dtype=dtype) for rank in RANKS]))
    lists = [[torch.empty(n, device="ponte") for n in (1, 2)] for _ in RANKS]
    dist.group.WORLD.allgather_coalesced(lists, [own(1), own(2)]).wait()
    same(lists, [[data(rank, n) for n in (1, 2)] for rank in RANKS])


@on_both
@on_ranks(SIZE)
def test_reduce_scatter(device):
    rank = dist.get_rank()
    whole, share = own(SIZE * 2, device=device), torch.empty(2, device=device)
    dist.reduce_scatter_single(share, whole, ReduceOp.AVG)
    same([share, whole], [total(SIZE * 2).chunk(SIZE)[rank] / SIZE, data(rank, SIZE * 2)])
    dist.reduce_scatter(share, list(whole.chunk(SIZE)), ReduceOp.MAX)
    same(share, total(SIZE * 2, fold=torch.maximum).chunk(SIZE)[rank])

    shares = [torch.empty(n, device=device) for n in (1, 4)]
    with dist._coalescing_manager():
        for share in shares:
            dist.reduce_scatter_single(share, own(SIZE * len(share), device=device))
    same(shares, [total(SIZE * n).chunk(SIZE)[rank] for n in (1, 4)])

    share = torch.empty(rank + 1, device=device)
    dist.reduce_scatter(share, list(whole.split([1, 2, 3])))
    same(share, total(6).split([1, 2, 3])[rank])


@on_both
@on_ranks(SIZE)
def test_all_to_all(device):
    rank = dist.get_rank()
    output = torch.empty(SIZE, 2, device=device)
    dist.all_to_all_single(output, own(SIZE, 2, device=device))
    same(output, torch.stack([data(peer, SIZE, 2)[rank] for peer in RANKS]))

    def splits(sender):
        return [sender * receiver for receiver in RANKS]

    def sent(sender):
        return data(sender, sum(splits(sender)), 2)

    expected = [sent(peer).split(splits(peer))[rank] for peer in RANKS]
    output = torch.empty_like(sent(rank), device=device)
    dist.all_to_all_single(output, sent(rank).to(device), splits(rank), splits(rank))
    same(output, torch.cat(expected))
    if device == "ponte":  # Gloo's own takes only lists of one shape
        outputs = [torch.empty_like(x, device=device) for x in expected]
        dist.all_to_all(outputs, list(sent(rank).to(device).split(splits(rank))))
        same(outputs, expected)


@on_both
@on_ranks(SIZE)
def test_send_and_receive(device):
    rank = dist.get_rank()
    x = own(4, device=device)
    if rank == 0:
        senders = {dist.recv(x, tag=7) for _ in range(SIZE - 1)}
        assert senders == {1, 2}
        dist.recv(x, 2)
        same(x, data(2, 4) * 2)
    else:
        dist.send(x, 0, tag=7)
        if rank == 2:
            dist.send(x * 2, 0)

    # Each receive is posted first, into the tensor that the sends are then computed from.
    left, right, grid = (rank - 1) % SIZE, (rank + 1) % SIZE, own(4, 5, device=device)
    works = [dist.irecv(grid[0], left)]
    works += dist.batch_isend_irecv(
        [dist.P2POp(dist.irecv, grid[3], right), dist.P2POp(dist.isend, grid[1], left)]
    )
    works.append(dist.isend(grid[2] + 1, right))
    for work in works:
        work.wait()
    same([grid[0], grid[3]], [data(left, 4, 5)[2] + 1, data(right, 4, 5)[1]])


@on_ranks(SIZE)
def test_objects_subgroups_and_barriers():
    rank, gathered = dist.get_rank(), [None] * SIZE
    dist.all_gather_object(gathered, {"rank": rank, "tensor": own(2)})
    same([item["tensor"] for item in gathered], [data(peer, 2) for peer in RANKS])
    words = [f"from {rank}"]
    dist.broadcast_object_list(words, 2, device=torch.device("ponte"))
    assert words == ["from 2"]
    dist.scatter_object_list(words, ["a", "bb", "ccc"], 0)
    dist.gather_object(words[0], gathered if rank == 0 else None)
    assert rank > 0 or gathered == ["a", "bb", "ccc"]

    ends, x = dist.new_group([0, 2]), own(3)
    if rank != 1:
        dist.all_reduce(x, group=ends)
        same(x, data(0, 3) + data(2, 3))
        dist.broadcast(y := own(3), 2, group=ends)
        same(y, data(2, 3))
    dist.barrier()
    dist.barrier(device_ids=[0])


@on_ranks(SIZE)
def test_asynchronous_work():
    xs = [own(n) for n in range(1, 5)]
    works = [dist.all_reduce(x, async_op=True) for x in xs]
    works[0].wait()
    while not works[1].is_completed():
        pass
    doubled = works[2].get_future().then(lambda future: future.value()[0] * 2)
    same(doubled.wait(), total(3) * 2)
    same(xs, [total(n) for n in range(1, 5)])  # the last was never waited for

    xs = [own(2), own(3, dtype=torch.int64)]
    with dist._coalescing_manager(device=torch.device("ponte"), async_ops=True) as manager:
        for x in xs:
            dist.all_reduce(x)
    manager.wait()
    same(xs, [total(2), total(3, dtype=torch.int64)])

    with torch.inference_mode():
        x, share = own(SIZE), torch.empty(1, device="ponte")
        dist.reduce_scatter_single(share, x, ReduceOp.AVG, async_op=True).wait()
        same(share, total(SIZE)[dist.get_rank()][None] / SIZE)


@on_ranks(SIZE)
def test_a_bad_call_says_why_and_loses_nothing():
    x, rank = own(SIZE), dist.get_rank()
    calls = {
        "bitwise reduction cannot take Float": lambda: dist.all_reduce(x, ReduceOp.BAND),
        "cannot reduce Short": lambda: dist.all_reduce(x.short()),
        "needs a tensor of 9 elements": lambda: dist.all_gather_single(x, x),
        "one dtype": lambda: dist.reduce_scatter_single(x[:1].long(), x),
        "each of 3 ranks, but got 2": lambda: dist.all_gather([x, x], x),
        "a tensor on cpu": lambda: dist.all_gather_single(x, torch.ones(1)),
        "Split sizes": lambda: dist.all_to_all_single(x, x, [1, 1, 2], [1, 1, 1]),
        "more than one element": lambda: dist.all_reduce(x[:1].expand(2)),
        "itself": lambda: dist.group.WORLD.send([x], rank, 0),
        "no rank 5": lambda: dist.broadcast(x, group_src=5),
        "no sparse tensors": lambda: dist.all_reduce(torch.eye(2).to_sparse().to(x.device)),
    }
    for message, call in calls.items():
        with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
            call()
    with pytest.raises(IndexError, match="index 9"):
        dist.all_reduce(x[torch.tensor([9]).to("ponte")])
    dist.all_reduce(x)
    same(x, total(SIZE))
