"""A check inside a process of the user's program, which `ponte check` has started.

Every such process writes its report into the command's folder, again and again, so that the last
one outlives a crash.
"""

import atexit
import contextlib
import io
import json
import multiprocessing.process
import os
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType
from typing import Any

from .. import _bridge
from . import chips, lone_rank
from .compiling.graphs import GraphLog
from .drift.seeds import seed_everything
from .protection.empty_checkpoints import emptying_handlers
from .protection.patching import handling
from .protection.renaming import renaming_handlers
from .protection.saving import diverting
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


class _Process:
    def __init__(self, settings: Settings, folder: Path) -> None:
        self.session, self.watching = Session(settings, self._publish), contextlib.ExitStack()
        self._folder = folder
        self._is_reporting, self._has_finished = True, False

    def after_fork(self) -> None:
        """Once the device has been used, a forked process cannot use it, and has nothing to add."""
        self._is_reporting = not _bridge.is_started()

    def _publish(self, report: ChipReport) -> None:
        if self._is_reporting:
            path = self._folder / REPORTS / f"{os.getpid()}.json"
            _write(path, report, has_ended=self.session.ending is not None)

    @contextlib.contextmanager
    def _printing_no_secrets(self) -> Iterator[None]:
        with contextlib.redirect_stderr(io.StringIO()) as text:
            yield
        print(self.session.without_secrets(text.getvalue()), end="", file=sys.stderr, flush=True)

    def follow_exceptions(self) -> None:
        of_main, of_thread = sys.excepthook, threading.excepthook

        def in_main(
            kind: type[BaseException], error: BaseException, trace: TracebackType | None
        ) -> None:
            self.session.raised(error)
            if not isinstance(error, KeyboardInterrupt):
                with self._printing_no_secrets():
                    of_main(kind, error, trace)

        def in_thread(raised: threading.ExceptHookArgs) -> None:
            # After the last step, a thread may raise only because the program was stopped.
            if isinstance(raised.exc_value, Exception) and self.session.ending is None:
                self.session.raised(raised.exc_value)
            with self._printing_no_secrets():
                of_thread(raised)

        sys.excepthook, threading.excepthook = in_main, in_thread

    def follow_workers(self) -> None:
        """One of multiprocessing's calls no exception hook, and no exit handler if it is forked."""
        base: Any = multiprocessing.process.BaseProcess
        bootstrap = base._bootstrap

        def followed(worker: Any, *args: Any, **kwargs: Any) -> Any:
            run = worker.run

            def run_and_report() -> None:
                try:
                    run()
                except Exception as error:
                    sys.excepthook(type(error), error, error.__traceback__)
                    sys.exit(1)

            worker.run = run_and_report
            try:
                return bootstrap(worker, *args, **kwargs)
            finally:
                self.finish()

        base._bootstrap = followed

    def finish(self) -> None:
        if self._has_finished or not self._is_reporting:
            return
        self._has_finished = True
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command does the stopping from here
        if self.session.ending != "steps" and (self._folder / TIMED_OUT).exists():
            self.session.ending = "timeout"
        self.watching.close()
        self.session.finish()


def set_up(description: str) -> None:
    given = json.loads(description)
    folder, protection = Path(given.pop("folder")), given.pop("protection")
    settings = Settings(**given)
    process = _Process(settings, folder)
    process.follow_exceptions()
    process.follow_workers()
    os.register_at_fork(after_in_child=process.after_fork)
    atexit.register(process.finish)
    if protection == "overlay":
        emptying = emptying_handlers() if settings.shapes_only else {}
        _for_ever.enter_context(handling(renaming_handlers() | emptying))
    else:
        _for_ever.enter_context(diverting(folder, skips_tensors=settings.shapes_only))
    seed_everything(is_second_seed=settings.purpose == "second seed")
    if settings.ranks:
        lone_rank.fake_every_group(settings.ranks)
    if settings.purpose == "graphs":
        process.watching.enter_context(
            GraphLog(chips.named(settings.chip).index, folder).installed()
        )
    process.watching.enter_context(process.session.watching())
