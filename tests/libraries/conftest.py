"""Real jobs, with pretrained weights and the newest release of each library."""

import importlib.metadata
from pathlib import Path

import pytest
import torch

REQUIREMENTS = Path(__file__).parents[2] / "requirements-libraries.txt"


@pytest.fixture(autouse=True)
def count_fallbacks(request):
    yield
    request.node.user_properties.append(("fallbacks", torch.ponte.stats()["fallbacks"]))


def pytest_terminal_summary(terminalreporter):
    names = [x for x in REQUIREMENTS.read_text().splitlines() if not x.startswith("#")]
    terminalreporter.section("versions and fallbacks")
    terminalreporter.line(
        ", ".join(f"{x} {importlib.metadata.version(x)}" for x in ("torch", *names))
    )
    for report in terminalreporter.getreports(""):
        if report.when == "teardown" and (counts := dict(report.user_properties).get("fallbacks")):
            terminalreporter.line(f"{report.nodeid}: {counts}")
