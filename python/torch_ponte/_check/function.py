"""`torch_ponte.check`: a check of one function, in this process."""

import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from . import chips as known_chips
from .protection.saving import diverting
from .report.report import Report
from .restoring import restoring
from .schema import ChipReport
from .session import EnoughSteps, Session
from .settings import STEPS, TOLERANCE, Settings

_checking = threading.Lock()


def _check_for(
    settings: Settings, fn: Callable[..., object], args: tuple[object, ...]
) -> ChipReport:
    session = Session(settings)
    with tempfile.TemporaryDirectory(prefix="ponte-check-") as folder, restoring(args):
        try:
            with diverting(Path(folder), skips_tensors=settings.shapes_only), session.watching():
                result = fn(*args)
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
    chips: str | Sequence[str] = known_chips.DEFAULT,
    steps: int = STEPS,
    tolerance: float = TOLERANCE,
    shapes_only: bool = False,
) -> Report:
    """What each chip would do to `fn(*args)`, which must use the "ponte" device.

    It is called once for each chip, and stopped after `steps` optimizer steps. Each time, the
    models, optimizers, schedulers, random generators and the device's tensors are put back.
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
            reports.append(_check_for(settings, fn, args))
            if reports[-1]["ending"] == "interrupted":
                break
    finally:
        _checking.release()
    return Report(f"{getattr(fn, '__qualname__', type(fn).__name__)}()", shapes_only, reports)
