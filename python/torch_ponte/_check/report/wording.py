"""What a report says, in plain text, so that the terminal and the page say the same."""

import decimal
import os
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any, Literal, NamedTuple, cast

from ..schema import (
    NOT_FINITE,
    RANKS,
    Advice,
    ChipReport,
    Document,
    Drift,
    Finding,
    Graph,
    Line,
    ModuleDrift,
    Rank,
    ResultDrift,
    Step,
    Verdict,
)
from .verdict import CUT_SHORT, has_unreported_drift, is_over, judge

# How good a piece of news is, which decides its colour.
Tone = Literal["good", "warning", "bad"]

RANK_TITLES: dict[Rank, str] = {"fails": "Fails", "wrong answer": "Wrong answer", "slow": "Slow"}
RANK_TONES: dict[Rank, Tone] = {"fails": "bad", "wrong answer": "bad", "slow": "warning"}
VERDICT_TONES: dict[Verdict, Tone] = {"fail": "bad", "incomplete": "warning", "pass": "good"}
DRIFT_NOTE = "relative errors, beside those of a step run wholly in bfloat16"
SHAPES_ONLY = "Shapes only: large tensors were not computed."

_RANK_NOUNS: dict[Rank, str] = {
    "fails": "failure",
    "wrong answer": "wrong answer",
    "slow": "slowdown",
}
_TINY_ERROR = 1e-4  # well under one rounding to bfloat16, which is about 2e-3
_WORST_MODULES = 5
_OTHER_LINES = 4


class Remark(NamedTuple):
    text: str
    tone: Tone


class Remedy(NamedTuple):
    """Advice about precision, in the order that it is read."""

    action: str
    code: list[str]
    modules: list[str]
    search: str
    outcome: Remark


def printable(text: str) -> str:
    """With escapes for whatever could steer a terminal, reorder a line or fail to encode."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def readable(document: Document, encoding: str = "utf-8") -> Document:
    """A copy with short paths, whose every string is printable in that encoding.

    An older report gets a verdict, and the sections that it lacks are empty."""

    def copy(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {copy(name): copy(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [copy(item) for item in value]
        if not isinstance(value, str):
            return value
        if key == "file":
            value = short_path(value)
        elif key == "code":
            value = value.strip()
        return printable(value).encode(encoding, "backslashreplace").decode(encoding)

    result = cast(Document, copy(document))
    if "verdict" not in result:
        judge(result)
    for chip in result["chips"]:
        chip.setdefault("sizing", None)
        chip.setdefault("losses", None)
        chip.setdefault("compilation", None)
    return result


def short_path(file: str) -> str:
    try:
        return str(PurePath(file).relative_to(os.getcwd()))
    except (ValueError, OSError):  # it is elsewhere, or the program removed the working directory
        return file


# Numbers and lists


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {_plural(noun)}"


def _plural(noun: str) -> str:
    return f"{noun}es" if noun.endswith("s") else f"{noun}s"


def listed(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def error(value: float) -> str:
    if value >= NOT_FINITE:
        return "not finite"
    if value == 0:
        return "0"
    digits, exponent = f"{value:.1e}".split("e")
    return f"{digits}e{int(exponent)}"


def size(count: int) -> str:
    return _scaled(count, 1024, ("bytes", "KiB", "MiB", "GiB", "TiB"))


def work(flops: int) -> str:
    return _scaled(flops, 1000, [f"{prefix}FLOP" for prefix in ("", *"kMGTPE")])


def duration(seconds: float) -> str:
    return _scaled(seconds * 1e9, 1000, ("ns", "us", "ms", "s"))


def _scaled(value: float, base: int, units: Sequence[str]) -> str:
    power = 0
    while value >= base and power < len(units) - 1:
        value, power = value / base, power + 1
    digits = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return f"{digits} {units[power]}"


def _span(counts: Sequence[int], noun: str) -> str:
    least, most = min(counts), max(counts)
    return counted(most, noun) if least == most else f"{least:,} to {most:,} {_plural(noun)}"


def _times(count: int) -> str:
    return {0: "never", 1: "once", 2: "twice"}.get(count, f"{count:,} times")


# The run


def versions(document: Document) -> str:
    return f"Ponte {document['ponte']}, PyTorch {document['torch']}"


def prediction(chip: ChipReport) -> str:
    return f"a prediction for {chip['software']}"


def is_incomplete(chip: ChipReport) -> bool:
    return chip["ending"] == "idle" or chip["ending"] in CUT_SHORT


def ending(chip: ChipReport) -> str:
    how, unit = chip["ending"], chip["step_unit"]
    if how == "idle":
        return "No work reached the device, so nothing was checked."
    extent = counted(chip["operators"], "operator")
    if unit:
        extent = f"{counted(len(chip['steps']), unit)} and {extent}"
    if how in CUT_SHORT:
        return f"The program {CUT_SHORT[how]} after {extent}. The rest was not checked."
    if how == "steps":
        return f"Stopped at the limit on steps, after {extent}."
    return f"The program finished after {extent}."


def activity(chip: ChipReport) -> list[tuple[str, str]]:
    """For each part of the run, what it is called and how often it held up the device."""

    def tally(steps: Sequence[Step]) -> str:
        compiles = _span([step["compiles"] for step in steps], "compile")
        reads = _span([step["host_reads"] for step in steps], "host read")
        fallbacks = _span([step["fallbacks"] for step in steps], "CPU fallback")
        return f"{compiles}, {reads}, {fallbacks}"

    if chip["ending"] == "idle":
        return []
    parts = [(first_step(chip), chip["steps"][:1]), ("Per step", chip["steps"][1:])]
    return [(label, tally(steps)) for label, steps in parts if steps]


def first_step(chip: ChipReport) -> str:
    return "Warm-up" if chip["step_unit"] else "Whole run"


# Findings


def ranked(chip: ChipReport) -> dict[Rank, list[Finding]]:
    """Those that are not suppressed, under each rank that has any."""
    active = [finding for finding in chip["findings"] if not finding["is_suppressed"]]
    groups = {rank: [finding for finding in active if finding["rank"] == rank] for rank in RANKS}
    return {rank: findings for rank, findings in groups.items() if findings}


def suppressed(chip: ChipReport) -> list[Finding]:
    return [finding for finding in chip["findings"] if finding["is_suppressed"]]


def location(finding: Finding | Graph | Line) -> str:
    if not finding["file"]:
        return "(no source line)"
    return f"{finding['file']}:{finding['line']}" if finding["line"] else finding["file"]


def details(finding: Finding, chip: ChipReport) -> list[tuple[str, str]]:
    """The labelled lines under a finding's message."""
    affects = listed(finding["applies_to"])
    if any(rule["name"] == finding["rule"] and not rule["is_documented"] for rule in chip["rules"]):
        affects += " (inferred, not documented)"
    others = [*map(location, finding.get("also_at", []))]
    others[_OTHER_LINES:] = [f"{len(others) - _OTHER_LINES:,} more"] * (len(others) > _OTHER_LINES)
    rows = [
        ("Also at", listed(others)),
        ("Seen", frequency(finding, chip)),
        ("Affects", affects),
        ("Fix", finding["fix"]),
    ]
    return [(label, text) for label, text in rows if text]


def frequency(finding: Finding, chip: ChipReport) -> str:
    warm_up, later, afterwards = finding["warm_up"], finding["per_step"], finding["afterwards"]
    total = warm_up + sum(later) + afterwards
    if not total:
        return ""
    if chip["step_unit"] is None:
        return f"{_times(total)} in the whole run"
    parts = [f"{_times(warm_up)} in warm-up"] if warm_up or any(later) else []
    if any(later):
        is_steady = min(later) == max(later)
        rate = f"{_times(later[0]) if is_steady else _span(later, 'time')} per step"
        if not all(later):
            rate += f" (in {sum(map(bool, later)):,} of {len(later):,} steps)"
        parts.append(rate)
    if afterwards:
        parts.append(f"{_times(afterwards)} after the last step")
    if total == warm_up and later:
        parts.append("never again")
    return ", then ".join(parts)


# Drift


def standing(result: ResultDrift) -> Remark:
    if is_over(result):
        return Remark("over the limit", "bad")
    return Remark("within the limit", "good")


def negligible_drift(drift: Drift) -> str | None:
    """All there is to say when every error is tiny, or else None."""
    errors = [result["error"] for result in drift["results"]]
    largest = max(errors + [module["error"] for module in drift["modules"]], default=0.0)
    if largest >= _TINY_ERROR or drift["advice"] or any(map(is_over, drift["results"])):
        return None
    if largest == 0:
        return "none, since every error is 0"
    return f"negligible, with no relative error above {error(largest)}"


def module_name(name: str) -> str:
    return name or "(the model)"


def leaves(drift: Drift) -> list[ModuleDrift]:
    return [module for module in drift["modules"] if module["is_leaf"]]


def worst_modules(drift: Drift) -> list[ModuleDrift]:
    # Only leaves, since a container's own error repeats its children's.
    culprits = [module for module in leaves(drift) if module["own"] > 0]
    return sorted(culprits, key=lambda module: -module["own"])[:_WORST_MODULES]


def no_remedy(drift: Drift) -> str | None:
    if drift["advice"] is None and any(map(is_over, drift["results"])):
        return "Matmul precision is not the cause, so raising it will not help."
    return None


def _raising(advice: Advice, software: str) -> tuple[list[str], list[str]]:
    """The code that raises the precision, and the modules that it goes around, unless it is all."""
    level, needed = advice["precision"], len(advice["modules"])
    if 2 * needed > advice["candidates"] or not needed:
        return [f'torch.set_float32_matmul_precision("{level}")'], []
    code = [f'with torch.ponte.precision("{level}"):']
    if software.startswith("TorchTPU"):
        theirs = f"with torch.tpu.precision(torch.tpu.Precision.{level.upper()}):"
        code = [f"{code[0]}  # on Ponte", f"{theirs}  # on TorchTPU"]
    return code, advice["modules"]


def precision_fix(advice: Advice, software: str) -> str:
    code, modules = _raising(advice, software)
    if not modules:
        return f"Call {code[0]} at the start."
    names = [*map(module_name, modules[:_WORST_MODULES])]
    names += [f"{len(modules) - len(names):,} more"] * (len(modules) > len(names))
    return f"Run {listed(names)} {code[-1].partition(':')[0]}."


def own_dtypes_fix(worst: ResultDrift, tolerance: float) -> str:
    widen = "a wider dtype where the own error is largest"
    if worst["error"] >= NOT_FINITE:
        return f"Use {widen}."
    needed = decimal.Decimal(tolerance * worst["error"] / worst["limit"])
    enough = decimal.Context(prec=1, rounding=decimal.ROUND_UP).plus(needed)
    return f"If those dtypes serve you well, pass --tolerance {enough:f}. If not, use {widen}."


def remedy(advice: Advice, chip: ChipReport) -> Remedy:
    needed, candidates = len(advice["modules"]), advice["candidates"]
    code, modules = _raising(advice, chip["software"])
    action = "Run all of the program's matmuls at a higher precision:"
    if modules:
        action = f"Run the matmuls in {'this' if needed == 1 else 'these'} at a higher precision:"
    runs = counted(advice["runs"], "run")
    share = f"{needed:,} of the {counted(candidates, 'place')} with matmuls"
    errors = ", ".join(f"{name} {error(value)}" for name, value in advice["errors"].items())
    if advice["is_enough"]:
        search = f"It is needed in {share}, the fewest found in {runs}."
        outcome = Remark(f"A run with only those raised was within the limits: {errors}.", "good")
    else:
        action = f"{action.removesuffix(':')}, as a first step:"
        search = f"It was raised in {share}, after a search of {runs}."
        outcome = Remark(f"That is not enough. A run that did so was still over: {errors}.", "bad")
    return Remedy(action, code, modules, search, outcome)


# The verdict


def verdict(document: Document) -> Remark:
    return Remark(document["verdict"], VERDICT_TONES[document["verdict"]])


def chip_verdict(chip: ChipReport) -> Remark:
    parts = [counted(len(found), _RANK_NOUNS[rank]) for rank, found in ranked(chip).items()]
    if has_unreported_drift(chip):
        parts.append("drift over the limit")
    parts += chip["incomplete"]
    tone = "warning" if parts and chip["verdict"] == "pass" else VERDICT_TONES[chip["verdict"]]
    return Remark(", ".join(parts) or "no problems found", tone)
