"""The finished report: suppressions, the verdict, and its forms."""

import html
import importlib.metadata
import io
import json
from collections.abc import Collection

import torch
from rich.console import Console

from ..findings import NEVER_SUPPRESSED, NOWHERE, finding, is_ignored_by
from ..observe.timeline import BACKWARD_PASS, OPTIMIZER_STEP
from ..schema import FORMAT, VERSION, ChipReport, Document, Finding, Rank, Verdict
from . import page, sarif, terminal
from .verdict import DEFAULT_RANK, judge


def _is_suppressed(found: Finding, ignored: Collection[str]) -> bool:
    is_by_comment = is_ignored_by(found["code"], found["kind"])
    return found["kind"] not in NEVER_SUPPRESSED and (is_by_comment or found["kind"] in ignored)


def _fail_if_idle(chip: ChipReport) -> None:
    if chip["operators"] or chip["ending"] in ("crashed", "interrupted"):
        return
    fix = 'Move the model and its inputs to the device, with .to("cuda") or .to("ponte").'
    if chip["ending"] == "timeout":
        fix = "Give it more time to start."
    message = "No work reached the device, so nothing was checked."
    chip["ending"] = "idle"
    chip["findings"].insert(0, finding("idle", NOWHERE, message, fix, []))


class Report:
    """What a check found. Print it, or let a notebook show it. `data` is the JSON report."""

    def __init__(
        self,
        program: str,
        shapes_only: bool,
        chips: list[ChipReport],
        ignored: Collection[str] = (),
        fail_on: Rank = DEFAULT_RANK,
    ) -> None:
        for chip in chips:
            _fail_if_idle(chip)
            if chip["step_unit"] in (OPTIMIZER_STEP, BACKWARD_PASS) and not chip["losses"]:
                chip["not_checked"].insert(0, "How the loss strays over several steps.")
            for found in chip["findings"]:
                found["is_suppressed"] = _is_suppressed(found, ignored)
        self.data = Document(
            format=FORMAT,
            version=VERSION,
            ponte=importlib.metadata.version("torch-ponte"),
            torch=str(torch.__version__),
            program=program,
            shapes_only=shapes_only,
            chips=chips,
            verdict="incomplete",
        )
        judge(self.data, fail_on)

    @property
    def verdict(self) -> Verdict:
        """One of "pass", "fail" and "incomplete"."""
        return self.data["verdict"]

    @property
    def passed(self) -> bool:
        """Whether nothing fails, no answer is wrong, and no part of the check was left out."""
        return self.verdict == "pass"

    def json(self) -> str:
        return json.dumps(self.data, indent=1, allow_nan=False) + "\n"

    def html(self) -> str:
        """One page that needs no other file."""
        return page.render(self.data)

    def sarif(self) -> str:
        """The findings, for a service that shows them on a pull request."""
        return json.dumps(sarif.log_of(self.data), indent=1) + "\n"

    def __repr__(self) -> str:
        text = io.StringIO()
        terminal.show(self.data, Console(file=text, width=100, force_jupyter=False))
        return text.getvalue()

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 50rem; border: 0"
        source = html.escape(self.html())
        return f'<iframe title="ponte check" sandbox style="{style}" srcdoc="{source}"></iframe>'
