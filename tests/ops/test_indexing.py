"""Reading and writing by indices: along an axis, by subscripts, and through masks."""

import pytest
import torch
import torch.nn.functional as F
from support import DTYPES, check, check_raises, copies

T = torch.tensor
ALL = slice(None)
ROWS = T([2, 0, 2])
GRID = T([[0, 2, 1], [2, 2, 0]])
MASK = T([[True, False, True, True], [False, False, True, False], [True, True, False, False]])


def leaf(*sizes):
    return torch.randn(sizes).requires_grad_()


def sample(dtype, *sizes):
    return torch.randint(0, 5, sizes).to(dtype)


MOVES = {
    "index_select": lambda x, y, rows, grid, mask: x.index_select(1, rows),
    "index_select_int32": lambda x, y, rows, grid, mask: x.index_select(0, rows.int()),
    "gather": lambda x, y, rows, grid, mask: (x.gather(0, grid), x.gather(-1, grid)),
    "take": lambda x, y, rows, grid, mask: x.take(grid),
    "put": lambda x, y, rows, grid, mask: x.put(rows, y[0, :3], accumulate=True),
    "scatter": lambda x, y, rows, grid, mask: x.scatter(1, grid[:1], y[:1, :3]),
    "scatter_value": lambda x, y, rows, grid, mask: x.scatter(0, grid, 1),
    "scatter_add": lambda x, y, rows, grid, mask: x.scatter_add(1, grid, y[:2, :3]),
    "index_add": lambda x, y, rows, grid, mask: x.index_add(0, rows, y),
    "index_copy": lambda x, y, rows, grid, mask: x.index_copy(1, rows[:2], y[:, :2]),
    "index_fill": lambda x, y, rows, grid, mask: x.index_fill(1, rows, 1),
    "index": lambda x, y, rows, grid, mask: (x[grid], x[grid, rows], x[mask]),
    "index_put": lambda x, y, rows, grid, mask: x.index_put((rows,), y, accumulate=True),
    "masked_select": lambda x, y, rows, grid, mask: x[0].masked_select(mask),
    "masked_scatter": lambda x, y, rows, grid, mask: x.masked_scatter(mask, y),
    "nonzero": lambda x, y, rows, grid, mask: x.nonzero(),
}


@pytest.mark.parametrize("name", MOVES)
def test_every_dtype(name):
    for dtype in DTYPES:
        check(MOVES[name], sample(dtype, 3, 4), sample(dtype, 3, 4), ROWS, GRID, MASK)


@pytest.mark.parametrize("name", MOVES)
def test_gradients_of_strided_operands(name):
    x, y = torch.randn(4, 3).T.requires_grad_(), torch.randn(3, 8)[:, ::2].requires_grad_()
    check(MOVES[name], x, y, ROWS, GRID.T.contiguous().T, MASK)


@pytest.mark.parametrize("options", [{}, {"padding_idx": 2}, {"scale_grad_by_freq": True}])
@pytest.mark.parametrize("indices", [GRID, GRID.int().T, T(1), ROWS[:0]])
def test_embedding(indices, options):
    check(F.embedding, indices, leaf(4, 5), **options)


def test_no_dimensions_and_no_elements():
    for x, index in [(leaf(), T(0)), (leaf(), T([0])), (leaf(3), T(2)), (leaf(0), ROWS[:0])]:
        check(torch.index_select, x, 0, index)
        check(torch.gather, x, 0, index)
        check(torch.index_fill, x, 0, index, 2)
        check(torch.scatter, x, 0, index, 2)
        check(torch.nonzero, x)


def test_in_place_writes_reach_the_base():
    check(lambda x, i: x[1].T.scatter_(1, i, 7), torch.randn(2, 3, 4), GRID)
    check(
        lambda x, i, y: x[1].index_add_(0, i, y, alpha=2), torch.randn(2, 3), ROWS, torch.randn(3)
    )
    check(lambda x, i, out: torch.gather(x, 0, i, out=out), torch.randn(3, 3), GRID, torch.empty(0))


def test_scatter_reads_the_corner_of_a_larger_source():
    check(torch.scatter_add, torch.randn(3, 4), 0, GRID, torch.randn(5, 6))


SUBSCRIPTS = [
    (T([-1, 0]),),
    (ALL, T([[0, -1]])),
    (ALL, T([[0], [2]]), T([1, -1])),
    (T([[0], [1]]), ALL, T([1, 3, 0])),
    (ALL, T([0, 2], dtype=torch.int32), None, ALL, T([4, 1])),
    (T([1, 0, 1]), ALL, T([3, 0, 2]), T([4, 4, -5])),
    (T([[1], [0]]), T([2, 0]), ALL, T([0, 3])),
    (ALL, MASK),
    (T([True, False]), MASK),
    (T([1]), ALL, MASK[0]),
    (..., ROWS[:0]),
    (ALL, MASK & False),
]


@pytest.mark.parametrize("subscript", SUBSCRIPTS)
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_subscripts(subscript, memory_format):
    def assign(x, subscript, values):
        x = x.clone()
        x[subscript] = values
        return x

    x = torch.randn(2, 3, 4, 5).contiguous(memory_format=memory_format).requires_grad_()
    shape = x[subscript].shape
    check(lambda x, subscript: x[subscript], x, subscript)
    for values in (leaf(*shape), leaf(shape[-1]), 2.5):
        check(assign, x, subscript, values)


def test_subscript_follows_the_layout_of_its_index():
    check(lambda x, i: x[i], leaf(3, 4), GRID.T)


def test_indices_may_stay_on_the_cpu():
    check(lambda x: (x[ROWS], x[MASK], x[[0, 1], [3, 2]]), leaf(3, 4))


def test_filling_through_a_mask_reads_nothing():
    x, mask = copies((torch.zeros(2, 3, 4), MASK), "ponte")
    x[:, mask] = 1.0
    assert torch.ponte.stats()["host_reads"] == 0
    assert torch.equal(x.cpu(), MASK.expand(2, 3, 4).float())


@pytest.mark.parametrize("mask", [T(True), T(False), MASK[0], MASK[0, 2]])
def test_masks_broadcast(mask):
    check(torch.masked_scatter, leaf(3, 4), mask, leaf(4, 4))
    check(torch.masked_select, leaf(3, 4), mask)


def test_nan_is_not_zero():
    check(torch.nonzero, T([0.0, -0.0, torch.nan, 0.25]))


@pytest.mark.parametrize("repeats", [T([0, 2, 0, 0, 3, 0]), T([1, 2]).int(), T([0]), ROWS[:0]])
def test_repeat_interleave(repeats):
    check(torch.repeat_interleave, repeats)
    check(torch.repeat_interleave, repeats, output_size=int(repeats.sum()))


@pytest.mark.parametrize("invert", [False, True])
def test_isin(invert):
    for elements, candidates in [
        (GRID.T, ROWS),
        (GRID, T([1.0, 2.5])),
        (GRID, ROWS[:0]),
        (GRID, 2),
        (2, GRID),
        (T([torch.nan, 1.0]), T([torch.nan, 1.0])),
    ]:
        check(torch.isin, elements, candidates, invert=invert)


@pytest.mark.parametrize("window", [(0, 2, 1), (1, 3, 2), (-1, 1, 3)])
def test_gradient_of_unfold(window):
    check(lambda x: x.unfold(*window), leaf(3, 8, 4))


# Each takes x[3, 3] and one index.
INDEXED = {
    "embedding": lambda x, i: F.embedding(i, x),
    "index_select": lambda x, i: x.index_select(0, i),
    "index_select columns": lambda x, i: x.index_select(1, i),
    "index_select vector": lambda x, i: x[0].index_select(0, i),
    "gather": lambda x, i: x.gather(1, i[None]),
    "take": lambda x, i: x[0].take(i),
    "put": lambda x, i: x[0].put(i, x[1, :1]),
    "scatter": lambda x, i: x.scatter(0, i[None], 1.0),
    "scatter_add": lambda x, i: x.scatter_add(1, i[None], x),
    "index_add": lambda x, i: x.index_add(0, i, x[:1]),
    "index_add columns": lambda x, i: x.index_add(1, i, x[:, :1]),
    "index_add scaled": lambda x, i: x.index_add(0, i, x[:1], alpha=2),
    "index_add vector": lambda x, i: x[0].index_add(0, i, x[0, :1]),
    "index_copy": lambda x, i: x.index_copy(0, i, x[:1]),
    "index_fill": lambda x, i: x.index_fill(0, i, 1.0),
    "index": lambda x, i: x[:, i],
    "index pair": lambda x, i: x[i.new_ones(1), i],
    "index_put": lambda x, i: x.index_put((i,), x[0]),
}


def check_faults(name, function, *args):
    """A read raises the CPU's class of exception, and names the operator."""
    with pytest.raises((IndexError, RuntimeError)) as expected:
        function(*args)
    on_device = copies(args, "ponte")
    with pytest.raises(expected.type, match=f"{name}: "):
        function(*on_device).cpu()
    assert torch.equal(on_device[0].flip(0).cpu(), args[0].flip(0))


@pytest.mark.parametrize("name", INDEXED)
def test_bad_indices(name):
    x, function = torch.randn(3, 3), INDEXED[name]
    operator = name.split()[0]
    for index in (3, -4, 2**62, -(2**63)):
        check_faults(operator, function, x, T([index]))
    if operator in ("take", "put", "index_fill", "index", "index_put"):
        check(function, x, T([-3]))
    else:
        check_faults(operator, function, x, T([-1]))


def test_bad_counts():
    check_faults("masked_scatter", torch.masked_scatter, torch.randn(3, 4), MASK, torch.randn(5))
    check_faults("masked_scatter", torch.masked_scatter, torch.randn(3, 4), MASK, torch.randn(0))
    check_faults("repeat_interleave", torch.repeat_interleave, T([2, -1]))
    check_faults("repeat_interleave", lambda r: torch.repeat_interleave(r, output_size=3), ROWS)


def test_a_bad_index_is_raised_even_if_its_result_is_dropped():
    torch.ones(3, device="ponte")[T([3], device="ponte")]
    with pytest.raises(IndexError, match="index 3 is out of bounds for size 3"):
        torch.ponte.synchronize()


def test_assert_async():
    torch._assert_async(T(0.5, device="ponte"))
    torch.ponte.synchronize()
    torch._assert_async(T([False], device="ponte"), "no luck")
    with pytest.raises(RuntimeError, match="no luck"):
        torch.ponte.synchronize()


@pytest.mark.parametrize(
    "misuse",
    [
        lambda x, i: F.embedding(x, x),
        lambda x, i: x.index_select(0, i),
        lambda x, i: x.index_select(2, i[0]),
        lambda x, i: x[:0].index_select(0, i[0]),
        lambda x, i: x.gather(0, i[0]),
        lambda x, i: x[:1].gather(1, i),
        lambda x, i: torch.gather(i, 1, i.clone(), out=i),
        lambda x, i: x.scatter(0, i, x[:1]),
        lambda x, i: x.scatter(0, i, x.double()),
        lambda x, i: x.scatter_(0, i, x),
        lambda x, i: x.index_add(0, i[0], x[:1]),
        lambda x, i: x.index_copy(0, i[0].int(), x),
        lambda x, i: x[i, i, i],
        lambda x, i: x[i[0], i[:, 0]],
        lambda x, i: x[i.bool()],
        lambda x, i: x[x],
        lambda x, i: x.index_put((i[0],), x[:2]),
        lambda x, i: x.index_put((i[0],), x.double()),
        lambda x, i: x.masked_select(x),
        lambda x, i: x.masked_scatter(x.bool(), x.double()),
        lambda x, i: torch.isin(x.bool(), x),
        lambda x, i: x.to(torch.uint16).take(i),
        lambda x, i: x.to(torch.uint32).nonzero(),
        lambda x, i: torch._assert_async(x),
    ],
)
def test_misuse(misuse):
    check_raises(misuse, torch.randn(3, 4), GRID)
