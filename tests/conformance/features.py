"""Runs the tests that stand for each feature and model, and records what passed.

With arguments, it updates only the features whose names have one of those words.
"""

import os
import re
import subprocess
import sys
import tempfile
from xml.etree import ElementTree

from . import TARGET, page, record
from .claims import FEATURES, MODELS


def outcomes_of(nodes, root=record.ROOT):
    """Maps each test's id to "passed", "skipped" or "failed". A missing file has no tests."""
    files = sorted({node.split("::")[0] for node in nodes})
    files = [file for file in files if (root / file).exists()]
    if not files:
        return {}
    with tempfile.NamedTemporaryFile(suffix=".xml") as report:
        options = ["-n", "2", "--continue-on-collection-errors", "-o", "junit_family=xunit1"]
        command = [sys.executable, "-m", "pytest", *options, f"--junitxml={report.name}", *files]
        subprocess.run(command, cwd=root, env={**os.environ, "ALL_MODELS": "1"}, check=False)
        cases = ElementTree.parse(report.name).iter("testcase")
    outcomes = {}
    for case in cases:
        # A test whose worker died has no file attribute.
        file = case.get("file") or case.get("classname").replace(".", "/") + ".py"
        node = f"{file}::{case.get('name')}"
        marks = {child.tag: child.get("type") for child in case}
        if marks.keys() & {"failure", "error"} or marks.get("skipped") == "pytest.xfail":
            outcomes[node] = "failed"
        else:
            outcomes.setdefault(node, "skipped" if "skipped" in marks else "passed")
    return outcomes


def _under(node, outcomes):
    return {
        test: x for test, x in outcomes.items() if re.match(rf"{re.escape(node)}($|::|\[)", test)
    }


def passed(nodes, outcomes):
    """Every node names some test, none of those failed, and at least one ran."""
    groups = [set(_under(node, outcomes).values()) for node in nodes]
    return all(groups) and set().union(*groups) - {"skipped"} == {"passed"}


def models(file, outcomes):
    """A model's name is the id of its tests."""
    tests = {}
    for test in _under(file, outcomes):
        if name := re.search(r"\[(.*)\]$", test):
            tests.setdefault(name[1], []).append(test)
    seen = {name: {outcomes[test] for test in group} for name, group in tests.items()}
    return {
        name: next(x for x in ("failed", "skipped", "passed") if x in seen[name]) for name in seen
    }


def _replace(section, results):
    for name in {*section, *results}:
        section.setdefault(name, {}).pop(TARGET, None)
        if name in results:
            section[name][TARGET] = results[name]
        if not section[name]:
            del section[name]


def main(words):
    chosen = {x: nodes for x, nodes in FEATURES.items() if any(w in x for w in words or [""])}
    if not chosen:
        sys.exit(f"No feature's name has any of {words}")
    files = {} if words else MODELS
    outcomes = outcomes_of([*files.values(), *(x for nodes in chosen.values() for x in nodes)])
    data = record.load()
    statuses = {x: own[TARGET] for x, own in data["features"].items() if TARGET in own}
    for feature, nodes in chosen.items():
        statuses[feature] = "validated" if passed(nodes, outcomes) else "experimental"
    _replace(data["features"], {x: status for x, status in statuses.items() if x in FEATURES})
    for section, file in files.items():
        _replace(data[section], models(file, outcomes))
    page.publish(data)


if __name__ == "__main__":
    main(sys.argv[1:])
