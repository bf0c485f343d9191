"""Every collective as a program on the plugin's devices, against Gloo's result."""

import os
import re

import pytest
import torch
import torch.distributed as dist
from ranks import same
from support import not_on_neuron
from threads import meet, on_threads
from torch.distributed import ReduceOp
from torch_ponte import _bridge

OPERATIONS = {"all_reduce", "all_gather", "reduce_scatter", "all_to_all", "collective_permute"}


def operations_in(module):
    return set(re.findall(r'"stablehlo\.(\w+)"', module.read_text()))


class Rank:
    """Makes one rank's tensors. It uploads them at once, so that a collective itself need not."""

    def __init__(self, group):
        self.group, self.rank, self.size = group, group.rank(), group.size()
        self.ranks, self.uploads = range(self.size), 0
        self.generator = torch.Generator().manual_seed(dist.get_rank())

    def own(self, *shape, dtype=torch.float32):
        """Small whole numbers, which every dtype adds exactly."""
        before = _bridge.transfer_count()
        x = torch.randint(1, 3, shape, generator=self.generator).to(dtype).to("ponte")
        self.uploads += _bridge.transfer_count() - before
        return x

    def each(self, sizes, **options):
        return [self.own(size, **options) for size in sizes]


def all_reduce(r):
    dist.all_reduce(x := r.own(2, 5) * 3, group=r.group)
    dist.all_reduce((base := r.own(4, 6))[:, 1:3], ReduceOp.AVG, group=r.group)
    return [x, base]


def all_gather(r):
    dist.all_gather_single(whole := r.own(r.size * 2, 3), r.own(2, 3), r.group)
    uneven = r.each(3 * i % 4 for i in r.ranks)
    dist.all_gather(uneven, r.own(3 * r.rank % 4), r.group)
    return [whole, *uneven]


def reduce_scatter(r):
    dist.reduce_scatter_single(part := r.own(3), r.own(r.size, 3), group=r.group)
    pieces = r.each(3 * i % 4 for i in r.ranks)
    dist.reduce_scatter(uneven := r.own(3 * r.rank % 4), pieces, ReduceOp.MAX, r.group)
    return [part, uneven]


def all_to_all(r):
    dist.all_to_all_single(even := r.own(r.size, 2), r.own(r.size, 2), group=r.group)
    sent, received = (
        [(r.rank + 2 * i) % 5 for i in r.ranks],
        [(i + 2 * r.rank) % 5 for i in r.ranks],
    )
    uneven = r.own(sum(received), 2)
    dist.all_to_all_single(uneven, r.own(sum(sent), 2), received, sent, r.group)
    dist.all_to_all(pieces := r.each(received), r.each(sent), r.group)
    return [even, uneven, *pieces]


def with_a_root(r):
    root, group = r.size - 1, r.group
    dist.broadcast(copied := r.own(5), group=group, group_src=root)
    dist.reduce(summed := r.own(5), group=group, group_dst=root)
    pieces = r.each([5] * r.size) if r.rank == root else None
    dist.gather(r.own(5), pieces, group=group, group_dst=root)
    dist.scatter(piece := r.own(5), pieces and pieces[::-1], group=group, group_src=root)
    return [copied, summed, piece, *(pieces or ())]


def send_and_receive(r):
    left, right, grid = (r.rank - 1) % r.size, (r.rank + 1) % r.size, r.own(3, 5)
    sending = dist.isend(grid[1] + 1, group=r.group, group_dst=right)
    dist.recv(grid[0], group=r.group, group_src=left)
    sending.wait()
    batch = [
        dist.P2POp(dist.irecv, grid[2], group=r.group, group_peer=right),
        dist.P2POp(dist.isend, grid[0], group=r.group, group_peer=left),
    ]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    return [grid]


CASES = [all_reduce, all_gather, reduce_scatter, all_to_all, with_a_root, send_and_receive]


def staged_twin(partition):
    """A group of the same ranks, whose collectives Gloo carries."""
    meet()
    os.environ["PONTE_COLLECTIVES"] = "staged"
    group, _ = dist.new_subgroups_by_enumeration(partition)
    meet()
    os.environ["PONTE_COLLECTIVES"] = "chip"
    return group


def compare_with_gloo(cases, partition):
    linked, _ = dist.new_subgroups_by_enumeration(partition)
    staged = staged_twin(partition)
    for case in cases if linked else ():
        rank, before = Rank(linked), _bridge.transfer_count()
        actual = case(rank)
        assert _bridge.transfer_count() - before == rank.uploads, "a tensor went through the CPU"
        same(actual, [x.cpu() for x in case(Rank(staged))], msg=lambda x: f"{case.__name__}: {x}")  # noqa: B023


@pytest.mark.parametrize("size", [2, *(pytest.param(x, marks=pytest.mark.links) for x in (4, 8))])
@on_threads()
def test_every_collective(size, dump):
    compare_with_gloo(CASES, [list(range(size))])
    meet()
    programs = [operations_in(module) for module in dump.glob("*.mlir")]
    assert set().union(*programs) >= OPERATIONS
    # Each stands alone. A broadcast pads and slices besides.
    assert all(x <= OPERATIONS | {"constant", "pad", "slice"} for x in programs if x & OPERATIONS)


@pytest.mark.links
@pytest.mark.parametrize(
    ("size", "partition"),
    [
        (4, [[0, 2], [1, 3]]),
        (4, [[0, 1, 3]]),
        (8, [[0, 1, 2, 3], [4, 5, 6, 7]]),
        (8, [[1, 2], [3, 6, 7]]),
    ],
)
@on_threads()
def test_subgroups(size, partition):
    compare_with_gloo(CASES, partition)


def every_operator(r):
    results, folds = [], [ReduceOp.SUM, ReduceOp.PRODUCT, ReduceOp.MIN, ReduceOp.MAX]
    bitwise = [ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR]
    operators = {
        **dict.fromkeys([torch.float64, torch.bfloat16, torch.float16], (*folds, ReduceOp.AVG)),
        **dict.fromkeys([torch.int8, torch.uint8, torch.int64], (*folds, *bitwise, ReduceOp.AVG)),
        torch.bool: (*folds, *bitwise),
        torch.complex64: (ReduceOp.SUM,),
    }
    for dtype, ops in operators.items():
        for op in ops:
            x = r.own(6, dtype=dtype)
            results.append(x := x != x[0] if dtype == torch.bool else x)
            dist.all_reduce(x, op, r.group)
    large = r.own(r.size * 2, dtype=torch.int64) * (2**40 + 1)
    for op in (ReduceOp.SUM, ReduceOp.BXOR):
        dist.reduce_scatter_single(part := torch.empty_like(large[:2]), large, op, r.group)
        results.append(part)
    return results


def every_dtype(r):
    results = []
    for dtype in (torch.bool, torch.int16, torch.int64, torch.float8_e4m3fn, torch.complex128):
        pieces = r.each(r.ranks, dtype=dtype)
        dist.all_gather(pieces, r.own(r.rank, dtype=dtype), r.group)
        dist.broadcast(x := r.own(5, dtype=dtype), group=r.group, group_src=1)
        results += [x, *pieces]
    return results


@pytest.mark.links
@not_on_neuron("float64")
@on_threads(3)
def test_every_operator_and_dtype():
    compare_with_gloo([every_operator, every_dtype], [[0, 1, 2]])


@pytest.mark.links
@on_threads(2)
def test_a_broadcast_keeps_every_bit():
    bits = torch.tensor([-(2**31), 0x7FC01234, 1, 0x7F800000], dtype=torch.int32)
    x = (bits * (dist.get_rank() == 0)).view(torch.float32).to("ponte")
    dist.broadcast(x, 0)
    assert torch.equal(x.cpu().view(torch.int32), bits)


@on_threads(2)
def test_ranks_need_not_cut_their_graphs_alike():
    rank = dist.get_rank()
    for length in range(200, 210):  # so that the graphs are padded
        x = torch.ones(length, 3).to("ponte") * 2
        if rank == 0:
            kept = x.clone()
            assert x.sum().item() == length * 6
        dist.all_reduce(x.view(-1) if rank else x)
        assert (x + 1).sum().item() == length * 15
    assert rank > 0 or kept.max().item() == 2


@on_threads(2)
def test_a_collective_runs_though_one_rank_drops_its_result():
    dist.all_reduce(x := torch.ones(3, device="ponte"))
    if dist.get_rank() == 0:
        assert x.tolist() == [2, 2, 2]
    del x
    meet()


@pytest.mark.links
@on_threads(4, variables=lambda tmp_path: {"PONTE_CACHE_DIR": str(tmp_path)})
def test_ranks_share_each_compile(tmp_path):
    x = torch.ones(64, 64).to("ponte")
    dist.all_reduce(y := (x @ x).tanh())
    assert y.sum().item() == 4 * 64 * 64
    meet()
    entries = list((tmp_path / "executables").iterdir())
    assert torch.ponte.stats()["compilations"] == len(entries) == 3  # before, it, and after


@on_threads(2)
def test_a_group_of_one_stages_nothing():
    alone, _ = dist.new_subgroups(1)
    x, whole = torch.arange(3.0, device="ponte"), torch.empty(3, device="ponte")
    dist.all_reduce(x, ReduceOp.AVG, alone)
    dist.all_gather_single(whole, x, alone)
    assert whole.tolist() == [0, 1, 2]
    assert torch.ponte.stats()["staged_collectives"] == 0
