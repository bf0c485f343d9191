"""A report's findings in SARIF 2.1.0, the format that code-scanning services read."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..findings import KINDS
from ..schema import Document, Finding, Line
from . import wording
from .priorities import causes

_LEVELS = {"fails": "error", "wrong answer": "error", "slow": "warning"}


def _plain(text: str) -> str:
    """Brackets would make a link in a SARIF message."""
    return re.sub(r"([][\\])", r"\\\1", wording.printable(text))


def _locations(found: Finding | Line) -> list[dict[str, Any]]:
    if not found["line"]:
        return []
    path = Path(wording.short_path(found["file"]))
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="replace")
    place = {"artifactLocation": {"uri": uri}, "region": {"startLine": found["line"]}}
    return [{"physicalLocation": place}]


def log_of(document: Document) -> dict[str, Any]:
    results = [
        {
            "ruleId": found["kind"],
            "level": _LEVELS[found["rank"]],
            "message": {
                "text": _plain(f"On {wording.listed(chips)}: {found['message']} {found['fix']}")
            },
            "locations": _locations(found),
            "relatedLocations": [x for line in found["also_at"] for x in _locations(line)],
        }
        for found, chips in causes(document)
    ]
    rules = [
        {"id": kind, "defaultConfiguration": {"level": _LEVELS[rank]}}
        for kind, rank in KINDS.items()
    ]
    doubts = [
        {"level": "warning", "message": {"text": _plain(f"On {chip['chip']}, {doubt}.")}}
        for chip in document["chips"]
        for doubt in chip["incomplete"]
    ]
    run = {
        "tool": {"driver": {"name": "ponte check", "version": document["ponte"], "rules": rules}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": doubts}],
        "results": results,
    }
    return {"version": "2.1.0", "runs": [run]}
