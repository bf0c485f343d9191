"""Reads and writes the package's support.json, whose format `torch_ponte._support` describes."""

import json
import pathlib

import torch
from torch_ponte import _support

from .plans import CHECKS, DTYPES, PLANS

ROOT = pathlib.Path(__file__).parents[2]
DATA = ROOT / "python/torch_ponte/support.json"
KINDS = _support.KINDS
_LETTERS = {verdict: letter for letter, verdict in _support.VERDICTS.items()}


def empty():
    version = torch.__version__.split("+")[0]
    header = {"version": _support.VERSION, "torch": version, "dtypes": DTYPES, "checks": CHECKS}
    sections = ("plans", "features", "pretrained", "architectures", *KINDS)
    return json.loads(json.dumps(header)) | {section: {} for section in sections}


def load():
    """What was recorded for another format, PyTorch or set of checks is dropped."""
    data = json.loads(DATA.read_text()) if DATA.exists() else {}
    header = {key: value for key, value in empty().items() if value}
    return data if header.items() <= data.items() else empty()


def dumps(data):
    """One entry a line, so that a diff shows which changed."""

    def compact(value):
        return json.dumps(value, sort_keys=True, separators=(",", ":"))

    def section(value):
        if not isinstance(value, dict) or not value:
            return compact(value)
        lines = [f"{compact(name)}:{compact(value[name])}" for name in sorted(value)]
        return "{\n" + ",\n".join(lines) + "\n}"

    return "{\n" + ",\n".join(f'"{key}":{section(value)}' for key, value in data.items()) + "\n}\n"


def adopt_plan(data, target):
    """Results of another plan go, since the page says that this one was run."""
    if data["plans"].get(target) != PLANS[target]:
        for kind in KINDS:
            for entry in data[kind].values():
                entry.pop(target, None)
    data["plans"][target] = PLANS[target]


def merge(data, target, kind, name, results, route):
    """Replaces what is known of one entry on one target. `results` go by (dtype, check)."""
    if not results:
        data[kind].get(name, {}).pop(target, None)
        return
    letters = {key: _LETTERS[result.verdict] for key, result in results.items()}
    run = {
        "cases": sum(result.cases for result in results.values()),
        "verdicts": {
            dtype: "".join(letters.get((dtype, check), "-") for check in CHECKS)
            for dtype, _ in results
        },
    }
    if fallbacks := {operator for result in results.values() for operator in result.fallbacks}:
        run["fallbacks"] = sorted(operator.removeprefix("aten::") for operator in fallbacks)
    if failed := [key for key, result in results.items() if result.failures]:
        key = max(failed, key=lambda key: list(_LETTERS).index(results[key].verdict))
        run["failure"] = f"{' '.join(key)}: {results[key].reason}"
    data[kind].setdefault(name, {}).update(route, **{target: run})
