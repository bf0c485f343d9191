"""`ponte check`: one run of the program for each chip, and then the report."""

import argparse
import contextlib
import ctypes
import dataclasses
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console

from .._run import CHECK_VARIABLE, launch
from . import child, terminal
from .hazards import MEND, NOWHERE, finding
from .report import Report
from .schema import ChipReport, Ending
from .session import Session
from .settings import Settings

_PR_SET_PDEATHSIG = 1
_SECONDS_TO_WRAP_UP = 5
FOUND, INTERRUPTED = 1, 128 + signal.SIGINT


def _prepare_child() -> None:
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


def _collect(folder: Path, settings: Settings, status: int, cut: Ending | None) -> ChipReport:
    written = [json.loads(x.read_text()) for x in sorted((folder / child.REPORTS).glob("*.json"))]
    nothing: dict[str, Any] = {
        "has_ended": status == 0,
        "report": {**Session(settings).report(), "ending": "finished"},
    }
    busiest = max(written, key=lambda x: x["report"]["operators"], default=nothing)
    report: ChipReport = busiest["report"]
    if sum(x["report"]["operators"] > 0 for x in written) > 1:
        report["not_checked"].insert(0, "The other processes: this is the busiest one's report.")
    if cut == "interrupted" or (cut and not busiest["has_ended"]):
        report["ending"] = cut
    elif not cut and status != 0 and report["ending"] != "steps":
        report["ending"] = "crashed"
        if not any(x["kind"] == "crash" for x in report["findings"]):
            report["findings"].insert(0, finding("crash", NOWHERE, *_cause_of_death(status), []))
    elif not busiest["has_ended"]:
        report["ending"] = "finished"  # by os._exit
    return report


def _check_for(
    settings: Settings, style: str, program: Sequence[str], timeout: float
) -> ChipReport:
    with tempfile.TemporaryDirectory(prefix="ponte-check-", ignore_cleanup_errors=True) as folder:
        Path(folder, child.REPORTS).mkdir()
        environment = {
            **launch.environment_for(style),
            "PONTE_TARGET": "host",
            CHECK_VARIABLE: json.dumps({"folder": folder, **dataclasses.asdict(settings)}),
        }
        # In a session of its own, it gets each signal once, and from here.
        process = subprocess.Popen(
            [sys.executable, *program],
            env=environment,
            start_new_session=True,
            preexec_fn=_prepare_child,
        )
        cut = _await(process, Path(folder), timeout)
        return _collect(Path(folder), settings, process.returncode, cut)


def _save(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise RuntimeError(f"cannot write '{path}': {error.strerror}") from None


def run(options: argparse.Namespace, program: Sequence[str], say: Callable[[str], None]) -> int:
    launch.check(program)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    chips: list[ChipReport] = []
    for name in options.chips:
        say(f"checking for {name}")
        settings = Settings(name, options.steps, options.tolerance, options.shapes_only)
        chips.append(_check_for(settings, options.style, program, options.timeout))
        if chips[-1]["ending"] == "interrupted":
            break
    report = Report(shlex.join(program), options.shapes_only, chips, options.ignore)
    terminal.show(report.data, Console())
    if options.json:
        _save(options.json, report.json())
    if options.html:
        _save(options.html, report.html())
    if chips[-1]["ending"] == "interrupted":
        return INTERRUPTED
    return FOUND if report._has(options.fail_on) else 0
