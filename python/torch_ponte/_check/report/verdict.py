"""Pass, fail or incomplete. A check passes only if it looked at everything that it promises to."""

from collections.abc import Iterable

from ..schema import NOT_FINITE, RANKS, VERDICTS, ChipReport, Document, Rank, ResultDrift, Verdict

DEFAULT_RANK: Rank = "wrong answer"
NO_DRIFT = "drift was not measured"
CUT_SHORT = {"timeout": "timed out", "interrupted": "was interrupted", "crashed": "crashed"}


def is_over(result: ResultDrift) -> bool:
    return result["error"] > result["limit"] or result["error"] >= NOT_FINITE


def peak_bytes(chip: ChipReport) -> int:
    # The warm-up counts: a program that runs out of memory there has no steady step.
    return max((step["peak_bytes"] for step in chip["steps"]), default=0)


def fits_none(chip: ChipReport) -> bool:
    sizes = [x["memory_bytes"] for x in chip["capacity"]]
    return bool(sizes) and max(sizes) < peak_bytes(chip)


def has_unreported_drift(chip: ChipReport) -> bool:
    """Over its limit with no finding, as in a report from before there were verdicts."""
    is_found = any(found["kind"] == "drift" for found in chip["findings"])
    drift = chip["drift"]
    return not is_found and drift is not None and any(map(is_over, drift["results"]))


def _doubts(chip: ChipReport) -> list[str]:
    if chip["ending"] == "idle":
        return ["nothing was checked"]
    if chip["ending"] in CUT_SHORT:
        return [f"the program {CUT_SHORT[chip['ending']]}"]
    doubts = list(chip.get("incomplete", [NO_DRIFT] if chip["drift"] is None else []))
    if fits_none(chip):
        doubts.append("it may not fit in memory")
    return list(dict.fromkeys(doubts))


def gravest(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=VERDICTS.index, default="incomplete")


def judge(document: Document, fail_on: Rank = DEFAULT_RANK) -> None:
    """Give it its verdicts. A finding of that rank, or a graver one, fails."""
    for chip in document["chips"]:
        ranks = [found["rank"] for found in chip["findings"] if not found["is_suppressed"]]
        if has_unreported_drift(chip):
            ranks.append("wrong answer")
        chip["incomplete"] = _doubts(chip)
        chip["verdict"] = "incomplete" if chip["incomplete"] else "pass"
        if any(RANKS.index(rank) <= RANKS.index(fail_on) for rank in ranks):
            chip["verdict"] = "fail"
    document["verdict"] = gravest(chip["verdict"] for chip in document["chips"])
