"""Writes docs/support.md from the recorded data. Its prose is in page.md."""

import itertools
import pathlib
import string

from torch_ponte import _support

from . import claims, exceptions, record
from .plans import PLANS

PAGE = record.ROOT / "docs/support.md"
_SHORT = {"float32": "f32", "float64": "f64", "bfloat16": "bf16", "int64": "i64"}


def _table(header, rows):
    rows = [header, ["---"] * len(header), *rows]
    return "\n".join(
        f"| {' | '.join(cell.replace('|', '&#124;') for cell in row)} |" for row in rows
    )


def _code(names):
    return ", ".join(f"`{name}`" for name in names)


def _figures(data, kind, checks=None):
    columns = [_support.figures(data, kind, target, checks) for target in PLANS]
    return _table(["", *PLANS], [[row, *(x[row] for x in columns)] for row in columns[0]])


def _features(data):
    rows = []
    for feature, nodes in claims.FEATURES.items():
        statuses = [data["features"].get(feature, {}).get(x, "experimental") for x in PLANS]
        rows.append([feature, *statuses, _code(dict.fromkeys(x.split("::")[0] for x in nodes))])
    rows += [[x, *[status] * len(PLANS), ""] for x, status in claims.UNTESTED.items()]
    return _table(["Feature", *PLANS, "Tests"], rows)


def _models(models):
    rows = [[name, *(models[name].get(x, "not run") for x in PLANS)] for name in sorted(models)]
    return _table(["Model", *PLANS], rows) if rows else "None has been run."


def _failures(data):
    rows = []
    for kind in record.KINDS:
        for name, entry in sorted(data[kind].items()):
            failures = {x: entry[x]["failure"] for x in PLANS if "failure" in entry.get(x, {})}
            if failures:
                first = next(iter(failures.values())).replace("`", "'")
                rows.append([f"`{name}`", ", ".join(failures), f"`{first}`"])
    return _table(["Entry", "Targets", "Its worst check"], rows) if rows else "There are none."


def _plans(data):
    rows = []
    for (target, plan), kind in itertools.product(sorted(data["plans"].items()), record.KINDS):
        limits = [plan[kind][x][y] for x in ("float32", "other") for y in ("forward", "other")]
        cases = sum(entry.get(target, {}).get("cases", 0) for entry in data[kind].values())
        rows.append([target, kind, *(str(limit or "all") for limit in limits), f"{cases:,}"])
    titles = [f"{x}, {y}" for x in ("float32", "Other dtypes") for y in ("forward", "other checks")]
    return _table(["Target", "Database", *titles, "Cases run"], rows)


def _entries(data, kind):
    def cell(entry, target):
        statuses = _support.statuses(data, entry, target).items()
        words = [f"{x}: {' '.join(_SHORT.get(d, d) for d in dtypes)}" for x, dtypes in statuses]
        return "; ".join(words) or "not run"

    rows = []
    for name, entry in sorted(data[kind].items()):
        host, *others = (cell(entry, target) for target in PLANS)
        rows.append([f"`{name}`", host, *("same" if x == host else x for x in others)])
    return _table(["Entry", *PLANS], rows)


def render(data):
    random = [[_code(rule.names.split()), rule.checked] for rule in exceptions.RANDOM]
    by_reason = itertools.groupby(exceptions.OTHERS, lambda rule: rule.reason)
    others = [
        [_code(x for rule in rules for x in rule.names.split()), why] for why, rules in by_reason
    ]
    return string.Template(pathlib.Path(__file__).with_suffix(".md").read_text()).substitute(
        torch=data["torch"],
        every_check=_figures(data, "operators"),
        forward=_figures(data, "operators", ["forward"]),
        features=_features(data),
        failures=_failures(data),
        plans=_plans(data),
        random=_table(["Entries", "Each number is"], random),
        exceptions=_table(["Entries", "Reason"], others),
        **{f"{kind}_figures": _figures(data, kind) for kind in record.KINDS},
        **{kind: _entries(data, kind) for kind in record.KINDS},
        **{section: _models(data[section]) for section in claims.MODELS},
    )


def publish(data):
    record.DATA.write_text(record.dumps(data))
    PAGE.write_text(render(data))


if __name__ == "__main__":
    publish(record.load())
