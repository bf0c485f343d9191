"""`torch_ponte.check`: a check of one function, in this process."""

import contextlib
import gc
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from .. import _device
from .._name import DEVICE_TYPE
from . import chips as known_chips
from .hooks import live_optimizers
from .report import Report
from .saving import diverting
from .schema import ChipReport
from .session import EnoughSteps, Session
from .settings import STEPS, TOLERANCE, Settings
from .tensors import ByStorage, is_ours, whole_storage

_checking = threading.Lock()


def _copy_of_state(state: dict[str, Any]) -> Any:
    """A step count is a tensor on the CPU."""
    return tree_map_only(torch.Tensor, lambda x: x.clone() if x.is_cpu else x, state)


@contextlib.contextmanager
def _undoing_training() -> Iterator[None]:
    """A copy of a storage shares its memory, until one of them is written."""
    tensors, seen, saved = [x for x in gc.get_objects() if is_ours(x)], ByStorage[bool](), []
    gradients = [(x, x.grad) for x in tensors if x.is_leaf and x.requires_grad]
    for x in tensors:
        if not seen.get(x):
            seen.put(x, True)
            whole = whole_storage(x)
            saved.append((whole, whole.clone()))
    optimizers = [
        (
            x,
            {key: _copy_of_state(y) for key, y in x.state.items()},
            [dict(y) for y in x.param_groups],
        )
        for x in live_optimizers()
    ]
    try:
        with torch.random.fork_rng(range(_device.device_count()), device_type=DEVICE_TYPE):
            yield
    finally:
        for whole, before in saved:
            whole.copy_(before)
        for x, gradient in gradients:
            x.grad = gradient
        for optimizer, state, groups in optimizers:
            optimizer.state.clear()
            optimizer.state.update(state)
            for group, before_group in zip(optimizer.param_groups, groups, strict=False):
                group.update(before_group)


def _check_for(settings: Settings, run: Callable[[], object]) -> ChipReport:
    session = Session(settings)
    with tempfile.TemporaryDirectory(prefix="ponte-check-") as folder, _undoing_training():
        try:
            with diverting(Path(folder), skips_tensors=settings.shapes_only), session.watching():
                result = run()
            session.returned(result)
        except EnoughSteps:
            pass
        except (Exception, KeyboardInterrupt) as error:
            session.raised(error)
    try:
        return session.finish()
    except KeyboardInterrupt:
        session.ending = "interrupted"
        return session.report()


def check(
    fn: Callable[..., object],
    *args: object,
    chips: str | Sequence[str] = ("tpu", "trainium"),
    steps: int = STEPS,
    tolerance: float = TOLERANCE,
    shapes_only: bool = False,
) -> Report:
    """What each chip would do to `fn(*args)`, which must use the "ponte" device.

    It is called once for each chip, and stopped after `steps` optimizer steps. Each time, the
    tensors on the device, their gradients, the optimizers and the random generators are put back.
    """
    names = known_chips.chosen(chips)
    reports: list[ChipReport] = []
    if not callable(fn):
        raise TypeError(f"check needs a function to call, but was given a {type(fn).__name__}")
    if not _checking.acquire(blocking=False):
        raise RuntimeError("another check is under way")
    try:
        for name in names:
            settings = Settings(name, steps, tolerance, shapes_only)
            reports.append(_check_for(settings, lambda: fn(*args)))
            if reports[-1]["ending"] == "interrupted":
                break
    finally:
        _checking.release()
    return Report(f"{getattr(fn, '__qualname__', type(fn).__name__)}()", shapes_only, reports)
