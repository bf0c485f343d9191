"""Writes docs/support.md from the recorded data. Its prose is in page.md."""

import collections
import itertools
import pathlib
import string

from architectures import results as sweep_results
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


def _quoted(message):
    return "`{}`".format(message.replace("`", "'"))


def _sweep(sweep):
    """The page's fields for the sweep of transformers' architectures."""
    found = sweep["architectures"]
    counts = sweep_results.counts(found)
    failures, not_run, fell_back = [], [], collections.defaultdict(list)
    for name, result in sorted(found.items()):
        if result["verdict"] == sweep_results.NOT_RUN:
            not_run.append([f"`{name}`", _quoted(result["reason"])])
        elif result["verdict"] != "right":
            cells = result["verdict"], _quoted(result["reason"]), result.get("float64", "")
            failures.append([f"`{name}`", *cells])
        for operator in result.get("fallbacks", ()):
            fell_back[operator].append(name)
    fallbacks = [[f"`{operator}`", _code(names)] for operator, names in sorted(fell_back.items())]
    partial = sorted(name for name, x in found.items() if x.get("reached", 100) < 75)
    fields = {key: sweep[key] for key in ("commit", "target", "torch", "transformers")} | {
        "percent": f"{1000 * counts['Right'] // counts['Run on the CPU'] / 10}%",
        "counts": _table(list(counts), [list(map(str, counts.values()))]),
        "fallbacks": _table(["Operator that fell back", "Architectures"], fallbacks)
        if fallbacks
        else "No operator fell back to the CPU.",
        "failures": _table(["Architecture", "Verdict", "First difference", "In float64"], failures)
        if failures
        else "There are none.",
        "not_run": _table(["Architecture", "First error"], not_run),
        "partial": _code(partial),
        "ties": _code(sorted(name for name, x in found.items() if "ties" in x)),
    }
    return {f"sweep_{key}": value for key, value in fields.items()}


def _failures(data):
    rows = []
    for kind in record.KINDS:
        for name, entry in sorted(data[kind].items()):
            failures = {x: entry[x]["failure"] for x in PLANS if "failure" in entry.get(x, {})}
            if failures:
                first = next(iter(failures.values()))
                rows.append([f"`{name}`", ", ".join(failures), _quoted(first)])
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
        **_sweep(sweep_results.load()),
        **{f"{kind}_figures": _figures(data, kind) for kind in record.KINDS},
        **{kind: _entries(data, kind) for kind in record.KINDS},
        **{section: _models(data[section]) for section in claims.MODELS},
    )


def publish(data):
    record.DATA.write_text(record.dumps(data))
    PAGE.write_text(render(data))


if __name__ == "__main__":
    publish(record.load())
