"""Interpolation and grid sampling, at sizes and points where the rounding of a position shows."""

import pytest
import torch
import torch.nn.functional as F
from support import assert_same, check, check_raises, host_only

SMOOTH = [("bilinear", False), ("bicubic", False), ("bilinear", True), ("bicubic", True)]
SMOOTH += [("lanczos", True)]


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


@host_only
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_nearest_pixel_is_the_cpus(mode, dtype):
    def every_size(x):
        rows = [F.interpolate(x, size, mode=mode) for size in range(1, 130, 4)]
        images = [F.interpolate(x[None], (1, size), mode=mode) for size in range(1, 160, 8)]
        return rows, images, F.interpolate(x[None], scale_factor=(1.1, 2.1), mode=mode)

    for size in (2, 6, 14, 26, 58):
        check(every_size, torch.randn(1, 1, size, dtype=dtype, requires_grad=True))


@pytest.mark.parametrize(("mode", "antialias"), SMOOTH)
def test_resizing_keeps_channels_last(mode, antialias):
    x = channels_last(torch.randn(2, 3, 9, 20)).requires_grad_()
    check(F.interpolate, x, (14, 6), mode=mode, antialias=antialias)


def test_positions_far_along_a_row_are_rounded_once():
    """Whether the CPU's are depends on how its compiler contracted them, so they are worked out."""
    x, scale = torch.randn(1, 8, 1920), torch.tensor(1920 / 1333).double()
    positions = (scale * (torch.arange(1333).double() + 0.5) - 0.5).float()
    before = positions.long()
    expected = x[..., before].lerp(x[..., (before + 1).clamp(max=1919)], positions - before)
    torch.testing.assert_close(F.interpolate(x.to("ponte"), 1333, mode="linear").cpu(), expected)


@pytest.mark.parametrize(("mode", "antialias"), SMOOTH)
def test_bytes_are_resized_exactly(mode, antialias):
    x = torch.randint(256, (1, 3, 37, 150), dtype=torch.uint8)
    check(F.interpolate, x, (64, 41), mode=mode, antialias=antialias)


def test_a_filter_that_ends_exactly_on_a_pixel():
    """Positions and weights must agree on which pixel is the first."""
    x = torch.randn(1, 3, 6, 10, dtype=torch.float64, requires_grad=True)
    check(F.interpolate, x, (12, 10), mode="bicubic", align_corners=True, antialias=True)


def test_antialiasing_a_column():
    """The CPU gives every row the first one's weights here, so its row is the reference."""
    x = torch.randn(1, 1, 8, 1)
    row = F.interpolate(x.mT, (1, 5), mode="bicubic", antialias=True)
    assert_same(F.interpolate(x.to("ponte"), (5, 1), mode="bicubic", antialias=True), row.mT)


def test_infinity_stays_within_the_filters_reach():
    x = torch.zeros(1, 1, 2, 30)
    x[..., 13] = torch.inf
    check(F.interpolate, x, (2, 7), mode="bilinear", antialias=True)


@pytest.mark.parametrize(
    ("mode", "padding", "sizes"),
    [
        ("bilinear", "zeros", (2, 16, 4, 5)),
        ("bilinear", "reflection", (2, 3, 4, 2, 5)),
        ("nearest", "border", (2, 16, 4, 2, 5)),
        ("bicubic", "reflection", (2, 3, 1, 5)),
    ],
)
@pytest.mark.parametrize("align_corners", [False, True])
def test_sampling_on_edges_and_between_pixels(mode, padding, sizes, align_corners):
    rank = len(sizes) - 2
    grid = torch.randint(-12, 13, (2, *[4] * rank, rank)).double() / 4
    x = torch.randn(sizes, dtype=torch.float64, requires_grad=True)
    check(F.grid_sample, x, grid.requires_grad_(), mode, padding, align_corners)


@pytest.mark.parametrize("rank", [2, 3])
def test_sampling_at_points_that_are_not_finite(rank):
    grid = torch.rand(1, *[3] * rank, rank)
    grid.view(-1)[:16:4] = torch.tensor([torch.nan, torch.inf, -torch.inf, 1e20])
    check(
        lambda x, grid: [F.grid_sample(x, grid, "bilinear", p, False) for p in ("zeros", "border")],
        torch.randn(1, 2, *[4] * rank),
        grid,
    )


def test_affine_grid():
    check(F.affine_grid, torch.randn(2, 2, 3, requires_grad=True), (2, 1, 4, 5), False)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda x: F.interpolate(x, (0, 2)),
        lambda x: F.interpolate(x[:, :0], (2, 2)),
        lambda x: F.interpolate(x.long(), (2, 2)),
        lambda x: F.interpolate(x.half(), (2, 2), mode="bilinear", antialias=True),
        lambda x: F.grid_sample(x, x[..., :3], align_corners=True),
        lambda x: F.grid_sample(x, x[..., :2].double(), align_corners=True),
    ],
)
def test_misuse(misuse):
    check_raises(misuse, torch.randn(1, 2, 5, 5))
