"""`ponte check`: the runs of the program that each chip needs, and then the report."""

import argparse
import contextlib
import dataclasses
import os
import signal
from collections.abc import Callable, Sequence
from pathlib import Path

from rich.console import Console

from .._run import launch
from . import chips
from .compiling.compiler import Compiler, Unavailable
from .compiling.graphs import written_in
from .compiling.outcomes import compile_into
from .drift import losses
from .findings import finding, precedence
from .report import terminal, wording
from .report.redaction import Secrets, command_line
from .report.report import Report
from .running import Program, ran
from .schema import ChipReport, Verdict
from .settings import Purpose, Settings

_STATUSES: dict[Verdict, int] = {"pass": 0, "fail": 1, "incomplete": 3}
_INTERRUPTED = 128 + signal.SIGINT
_WHOLE = ("steps", "finished")
_LAUNCHERS = ("torch.distributed.run", "torch.distributed.launch")


class _Check:
    def __init__(self, program: Program, say: Callable[[str], None]) -> None:
        self._program, self._say = program, say
        self._losses: dict[Purpose, list[float]] = {}  # they are the same for every chip

    def _losses_for(self, settings: Settings, purpose: Purpose) -> list[float]:
        if purpose not in self._losses:
            self._say(f"running again, for the {purpose}'s losses")
            again = dataclasses.replace(settings, purpose=purpose)
            with ran(self._program, again, self._say) as (report, _):
                if report["ending"] == "interrupted":
                    raise KeyboardInterrupt
                self._losses[purpose] = losses.losses_of(report)
        return self._losses[purpose]

    def _compare_losses(self, report: ChipReport, settings: Settings) -> None:
        own = losses.losses_of(report)
        if len(own) < 2:
            return
        found = losses.compare(own, settings.tolerance, lambda x: self._losses_for(settings, x))
        report["losses"] = found
        if found is None:
            report["incomplete"].append("a second run, for its losses, took fewer steps")
        elif found["gap"] > found["limit"] and not any(
            x["rank"] == "wrong answer" for x in report["findings"]
        ):
            message = f"Over {len(own)} steps, the loss is off by {wording.error(found['gap'])}"
            message += " of its size, which is more than a second seed moves it."
            fix = "Look at the modules with the largest own error."
            if chips.named(settings.chip).rule_with("splits_products"):
                fix = 'Call torch.set_float32_matmul_precision("highest") at the start.'
            site = report["steps"][-1]["loss_file"], report["steps"][-1]["loss_line"]
            report["findings"].append(finding("drift", site, message, fix, [report["software"]]))

    def _compile(self, report: ChipReport, settings: Settings) -> None:
        with contextlib.closing(Compiler(chips.named(settings.chip).index)) as compiler:
            try:
                compiler.start()
                self._say(f"running again, to compile its graphs for {settings.chip}")
                again = dataclasses.replace(settings, purpose="graphs")
                with ran(self._program, again, self._say) as (second, folder):
                    if second["ending"] == "interrupted":
                        raise KeyboardInterrupt
                    if second["ending"] not in _WHOLE:
                        report["incomplete"].append("the run for its graphs ended early")
                    compile_into(report, compiler, written_in(folder), self._program.timeout)
            except Unavailable as reason:
                report["incomplete"].append("its graphs were not compiled")
                report["not_checked"].insert(0, f"Compiling: {reason}")

    def for_chip(self, settings: Settings, compiles: bool) -> ChipReport:
        self._say(f"checking for {settings.chip}")
        with ran(self._program, settings, self._say) as (report, _):
            pass
        if report["ending"] in _WHOLE and report["operators"]:
            try:
                self._compare_losses(report, settings)
                if compiles:
                    self._compile(report, settings)
            except KeyboardInterrupt:
                report["ending"] = "interrupted"
        report["findings"].sort(key=precedence)
        return report


def _save(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise RuntimeError(f"cannot write '{path}': {error.strerror}") from None


def run(options: argparse.Namespace, words: Sequence[str], say: Callable[[str], None]) -> int:
    launch.check(words)
    if options.ranks and any(x.removeprefix("-m") in _LAUNCHERS for x in words[:2]):
        raise RuntimeError("--chips takes the place of torchrun, so name the script itself")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    check = _Check(Program(words, options.style, options.timeout, options.unprotected), say)
    reports: list[ChipReport] = []
    secrets = Secrets()
    secrets.learn(words, os.environ)
    for name in options.chips:
        settings = Settings(
            name, options.steps, options.tolerance, options.shapes_only, options.ranks
        )
        reports.append(check.for_chip(settings, options.compile))
        secrets.hide_in(reports[-1])
        if reports[-1]["ending"] == "interrupted":
            break
    report = Report(
        command_line(words), options.shapes_only, reports, options.ignore, options.fail_on
    )
    terminal.show(report.data, Console())
    forms = {"json": report.json, "html": report.html, "sarif": report.sarif}
    for form, text in forms.items():
        if path := getattr(options, form):
            _save(path, text())
    if reports[-1]["ending"] == "interrupted":
        return _INTERRUPTED
    return _STATUSES[report.verdict]
