"""One report from those of a program's processes."""

import copy
import statistics
from collections.abc import Sequence

from ..findings import precedence
from ..schema import ChipReport, Ending, Finding
from .verdict import peak_bytes

# The ending that says most about the run comes first.
_ENDINGS: tuple[Ending, ...] = ("interrupted", "crashed", "timeout", "steps", "finished", "idle")
# The other kinds' messages hold sizes, which differ from rank to rank.
_TOLD_APART_BY_MESSAGE = ("crash", "unsupported", "fallback", "host-read")


def _identity(found: Finding) -> tuple[object, ...]:
    message = found["message"] if found["kind"] in _TOLD_APART_BY_MESSAGE else ""
    return found["kind"], found["file"], found["line"], found["rule"], message


def _excess(report: ChipReport) -> float:
    results = report["drift"]["results"] if report["drift"] else []
    return max((x["error"] / x["limit"] for x in results), default=-1)


def merged(reports: Sequence[ChipReport]) -> ChipReport:
    """All findings and doubts, the worst drift, the largest steps and the mean loss."""
    # A run that is not observed has steps, but counts no operators.
    workers = [x for x in reports if x["operators"] or x["step_unit"]] or reports
    result = copy.deepcopy(max(workers, key=lambda x: (peak_bytes(x), x["operators"])))
    findings: list[Finding] = []
    for report in sorted(reports, key=_excess, reverse=True):
        known_causes = set(map(_identity, findings))  # one process may have several at a line
        findings += [x for x in report["findings"] if _identity(x) not in known_causes]
    result["findings"] = sorted(findings, key=precedence)
    for i, step in enumerate(result["steps"]):
        losses = (y["loss"] for x in workers for y in x["steps"][i : i + 1])
        known = [x for x in losses if x is not None]
        step["loss"] = statistics.fmean(known) if known else None
    result["drift"] = max(workers, key=_excess)["drift"]
    result["ending"] = min((x["ending"] for x in workers), key=_ENDINGS.index)
    result["incomplete"] = list(dict.fromkeys(x for y in workers for x in y["incomplete"]))
    result["not_checked"] = list(dict.fromkeys(x for y in workers for x in y["not_checked"]))
    if len(workers) > 1:
        note = f"The steps of {len(workers) - 1:,} more: these are the largest process's."
        result["not_checked"].append(note)
    return result
