"""Whether a chip's losses stay as near to exact ones, over all the steps, as another seed's do."""

from collections.abc import Callable

from ..schema import NOT_FINITE, ChipReport, Losses, finite
from ..settings import Purpose

# Under this, no second seed is needed to say that a gap is small.
_NEGLIGIBLE_GAP = 1e-4


def losses_of(report: ChipReport) -> list[float]:
    """Empty unless every step has one."""
    losses = [step["loss"] for step in report["steps"] if step["loss"] is not None]
    return losses if len(losses) == len(report["steps"]) else []


def _gap(losses: list[float], reference: list[float]) -> float:
    distance = sum(abs(x - y) for x, y in zip(losses, reference, strict=True))
    size = sum(map(abs, reference))
    return finite(distance / size) if size else NOT_FINITE * (distance != 0)


def compare(
    losses: list[float], tolerance: float, losses_for: Callable[[Purpose], list[float]]
) -> Losses | None:
    """None if the program, run again, did not take as many steps."""
    reference = losses_for("reference")[: len(losses)]
    if len(reference) < len(losses):
        return None
    gap, other = _gap(losses, reference), None
    if gap >= _NEGLIGIBLE_GAP and len(other := losses_for("second seed")[: len(losses)]) < len(
        losses
    ):
        other = None
    seed_gap = _gap(other, reference) if other else None
    return Losses(
        chip=losses,
        reference=reference,
        second_seed=other,
        gap=gap,
        seed_gap=seed_gap,
        limit=max(tolerance, seed_gap or 0),
    )
