"""One run of the program under protection, and the report that its processes leave."""

import contextlib
import ctypes
import dataclasses
import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from .._caller import is_users
from .._run import launch
from . import CHECK_VARIABLE, child, lone_rank
from .findings import MEND, NOWHERE, finding
from .protection.start import Method, protected
from .report.merging import merged
from .schema import ChipReport, Ending
from .session import Session
from .settings import Settings

_PR_SET_PDEATHSIG = 1
_SECONDS_TO_WRAP_UP = 5


@dataclasses.dataclass(frozen=True)
class Program:
    words: Sequence[str]  # what follows "python"
    style: str
    timeout: float
    may_go_unprotected: bool


def _prepare_child(is_quiet: bool) -> None:
    for stream in (1, 2) if is_quiet else ():
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background job ignores it
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _signal(process: subprocess.Popen[bytes], number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)


def _await(process: subprocess.Popen[bytes], folder: Path, timeout: float) -> Ending | None:
    """How it was cut short, if it was. Measuring drift may take as long again as the program."""
    ending: Ending | None = None
    try:
        try:
            process.wait(timeout)
        except subprocess.TimeoutExpired:
            ending = "timeout"
            (folder / child.TIMED_OUT).touch()
            _signal(process, signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(timeout, _SECONDS_TO_WRAP_UP))
    except KeyboardInterrupt:
        ending = "interrupted"
        _signal(process, signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
            process.wait(_SECONDS_TO_WRAP_UP)
    _signal(process, signal.SIGKILL)  # and any worker that it left
    process.wait()
    return ending


def _cause_of_death(status: int) -> tuple[str, str]:
    fix = MEND
    if status >= 0:
        return f"The program exited with status {status}.", fix
    if status == -signal.SIGKILL:
        fix = "If this machine ran out of memory, use --shapes-only."
    return f"The program was ended by a signal: {signal.strsignal(-status)}.", fix


def _read_reports(folder: Path, status: int, cut: Ending | None) -> dict[int, ChipReport]:
    """By process."""
    reports = {}
    for path in sorted((folder / child.REPORTS).glob("*.json")):
        written = json.loads(path.read_text())
        report = reports[int(path.stem)] = written["report"]
        if not written["has_ended"]:  # it was killed, or it called os._exit
            report["ending"] = cut or ("crashed" if status else "finished")
    return reports


def _has_crash(report: ChipReport) -> bool:
    return any(found["kind"] == "crash" for found in report["findings"])


def _is_launchers(report: ChipReport) -> bool:
    return not report["operators"] and not any(is_users(x["file"]) for x in report["findings"])


def _collect(
    folder: Path, settings: Settings, process: subprocess.Popen[bytes], cut: Ending | None
) -> ChipReport:
    status = process.returncode
    reports = _read_reports(folder, status, cut)
    first = reports.get(process.pid)
    if first and _is_launchers(first) and sum(map(_has_crash, reports.values())) > 1:
        del reports[process.pid]  # its crash only says that a worker failed
    nothing = Session(settings).report()
    nothing["ending"] = "finished"
    report = merged([*reports.values()] or [nothing])
    # Time may run out while drift is measured, when the program itself has already ended.
    had_ended = first is not None and first["ending"] in ("steps", "finished")
    if cut == "interrupted" or (cut and not had_ended and report["ending"] != "crashed"):
        report["ending"] = cut
    elif _has_crash(report):
        report["ending"] = "crashed"
    elif not cut and status != 0 and report["ending"] == "steps":
        report["incomplete"].append("the program failed after it was stopped")
    elif not cut and status != 0:
        report["ending"] = "crashed"
        report["findings"].insert(0, finding("crash", NOWHERE, *_cause_of_death(status), []))
    return report


@contextlib.contextmanager
def ran(
    program: Program, settings: Settings, say: Callable[[str], None]
) -> Iterator[tuple[ChipReport, Path]]:
    """Its report, and its shared folder, which is then removed. Only an emulation prints."""

    def environment(method: Method, folder: Path) -> dict[str, str]:
        (folder / child.REPORTS).mkdir()
        description = {"folder": str(folder), "protection": method, **dataclasses.asdict(settings)}
        return {
            "PYTHONHASHSEED": "0",  # so that each run orders its sets alike
            **launch.environment_for(program.style),
            **(lone_rank.variables(settings.ranks) if settings.ranks else {}),
            "PONTE_TARGET": "host",
            CHECK_VARIABLE: json.dumps(description),
        }

    command, is_quiet = [sys.executable, *program.words], settings.purpose != "emulation"
    with protected(
        command,
        environment,
        lambda: _prepare_child(is_quiet),
        (lambda _: None) if is_quiet else say,
        program.may_go_unprotected,
    ) as started:
        cut = _await(started.process, started.shared, program.timeout)
        yield _collect(started.shared, settings, started.process, cut), started.shared
