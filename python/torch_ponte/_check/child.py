"""A check inside a process of the user's program, which `ponte check` has started.

Every such process writes its report into the command's folder, again and again, so that the last
one outlives a crash.
"""

import atexit
import contextlib
import json
import os
import signal
import sys
from pathlib import Path
from types import TracebackType

from .saving import diverting
from .schema import ChipReport
from .session import Session
from .settings import Settings

TIMED_OUT = "timed-out"  # a file, which tells the command's signal from Ctrl-C
REPORTS = "reports"

_for_ever = contextlib.ExitStack()  # since other handlers may still save, at exit


def _write(path: Path, report: ChipReport, has_ended: bool) -> None:
    draft = path.with_suffix(".draft")
    with contextlib.suppress(OSError):  # the command may have gone, and its folder with it
        draft.write_text(json.dumps({"has_ended": has_ended, "report": report}))
        draft.replace(path)


def set_up(description: str) -> None:
    given, process = json.loads(description), os.getpid()
    folder = Path(given.pop("folder"))
    path = folder / REPORTS / f"{process}.json"

    def publish(report: ChipReport) -> None:
        if os.getpid() == process:
            _write(path, report, has_ended=session.ending is not None)

    session, watching = Session(Settings(**given), publish), contextlib.ExitStack()
    print_exception = sys.excepthook

    def on_exception(
        kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        session.raised(error)
        if not isinstance(error, KeyboardInterrupt):
            print_exception(kind, error, trace)

    def finish() -> None:
        if os.getpid() != process:
            return
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command does the stopping from here
        if session.ending != "steps" and (folder / TIMED_OUT).exists():
            session.ending = "timeout"
        watching.close()
        session.finish()

    sys.excepthook = on_exception
    atexit.register(finish)
    _for_ever.enter_context(diverting(folder, skips_tensors=given["shapes_only"]))
    watching.enter_context(session.watching())
