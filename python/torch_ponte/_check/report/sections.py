"""The sections of a report that are sentences and tables, for the terminal and the page alike."""

from collections.abc import Iterator
from typing import NamedTuple

from ..schema import Capacity, ChipReport, Compilation, Losses, Sizing
from .verdict import peak_bytes
from .wording import Remark, counted, duration, error, location, size, work

_SHOWN_GRAPHS = 5
_SHOWN_OPERATORS = 3
_SHOWN_STEPS = 10


class Table(NamedTuple):
    headers: list[str]  # one that starts with ">" is over numbers
    rows: list[list[str | Remark]]


class Section(NamedTuple):
    title: str
    note: str
    parts: list[str | Table]


def _losses(losses: Losses) -> Section:
    gap, other = losses["gap"], losses["second_seed"]
    scope = f"over {counted(len(losses['chip']), 'step')}"
    summary = f"The chip's losses are {error(gap)} of their size from those with none of its rules."
    if other is None or losses["seed_gap"] is None:
        return Section("Loss", scope, [summary if gap else "The chip's rules change no loss."])
    summary += f" A second seed's are {error(losses['seed_gap'])} from them."
    curves = list(enumerate(zip(losses["chip"], losses["reference"], other, strict=True), 1))
    shown = curves[:: -(-len(curves) // _SHOWN_STEPS)][: _SHOWN_STEPS - 1]
    table = Table(
        [">Step", ">On the chip", ">Reference", ">Second seed"],
        [[f"{i:,}", *(f"{x:.5g}" for x in row)] for i, row in dict([*shown, curves[-1]]).items()],
    )
    return Section("Loss", scope, [summary, table])


def _compilation(compilation: Compilation, chip: ChipReport) -> Section:
    graphs = compilation["graphs"]
    summary = f"{counted(len(graphs), 'graph')} compiled in"
    summary += f" {duration(sum(x['seconds'] for x in graphs))}, and"
    summary += f" {compilation['refused'] or 'none'} refused."
    if peaks := [x["peak_bytes"] for x in graphs if x["peak_bytes"] is not None]:
        summary += f" By the compiler's figures the peak memory is {size(max(peaks))},"
        summary += f" where the estimate is {size(peak_bytes(chip))}."
    rows: list[list[str | Remark]] = [
        [
            location(x),
            ", ".join(y.removeprefix("aten::") for y in x["operators"][:_SHOWN_OPERATORS]),
            duration(x["seconds"]),
            "" if x["peak_bytes"] is None else size(x["peak_bytes"]),
        ]
        for x in graphs[:_SHOWN_GRAPHS]
    ]
    table = Table(["The slowest end at", "They begin with", ">Compile", ">Memory"], rows)
    note = "Ponte's graphs, by the chip's compiler on this machine"
    return Section("Compiles", note, [summary, table] if rows else [summary])


def _fit(capacity: Capacity, chip: ChipReport) -> Remark:
    share = peak_bytes(chip) / capacity["memory_bytes"]
    if share > 1:
        return Remark(f"no, {size(peak_bytes(chip) - capacity['memory_bytes'])} over", "bad")
    return Remark("yes, under 1% used" if share < 0.01 else f"yes, {share:.0%} used", "good")


def _need(capacity: Capacity, sizing: Sizing) -> list[str | Remark]:
    count, seconds = capacity["fewest_devices"], capacity["least_seconds"]
    fewest = "none" if count is None else f"{count:,}"
    if count and count > 1 and not sizing["is_sharded"]:
        fewest += " if sharded"
    limit = max(seconds, key=seconds.__getitem__)
    return [fewest, f"{duration(seconds[limit])} ({limit})" if seconds[limit] else ""]


def _capacity(chip: ChipReport) -> Iterator[str | Table]:
    sizing = chip["sizing"]
    headers = ["Device", ">Memory", ">Peak bfloat16", "Fits"]
    rows: list[list[str | Remark]] = [
        [x["name"], size(x["memory_bytes"]), f"{work(x['bfloat16_flops'])}/s", _fit(x, chip)]
        for x in chip["capacity"]
    ]
    if sizing:
        headers += [">Fewest", ">Step, at best"]
        rows = [row + _need(x, sizing) for row, x in zip(rows, chip["capacity"], strict=True)]
    yield Table(headers, rows)
    if sizing:
        yield (
            "The fewest devices keep this batch on each. The time is a lower bound, from the "
            "published rate that binds: compute, memory or links."
        )
    yield f"Source: {', '.join(dict.fromkeys(x['source'] for x in chip['capacity']))}."


def _memory(chip: ChipReport) -> Section:
    steps, sizing = chip["steps"][1:] or chip["steps"], chip["sizing"]
    memory = size(max(step["peak_bytes"] for step in steps))
    if memory != size(peak_bytes(chip)):
        memory += f" ({size(peak_bytes(chip))} in warm-up)"
    flops = [step["matmul_flops"] for step in steps]
    least, most = work(min(flops)), work(max(flops))
    parts: list[str | Table] = [
        f"Peak memory: {memory}. Matmul work: {most if least == most else f'{least} to {most}'}."
    ]
    if sizing and sizing["memory"]:
        held = ", ".join(f"{name} {size(count)}" for name, count in sizing["memory"].items())
        parts.append(f"At the peak: {held}.")
    if chip["capacity"]:
        parts += _capacity(chip)
    scope = f"{'a steady' if len(chip['steps']) > 1 else 'the warm-up'} step"
    scope = f"estimates for {scope if chip['step_unit'] else 'the whole run'}"
    if sizing and sizing["ranks"] > 1:
        scope += f", on one rank of {sizing['ranks']:,}"
    return Section("Memory and work", scope, parts)


def _collectives(sizing: Sizing) -> Section:
    rows: list[list[str | Remark]] = [
        [x["name"], f"{x['ranks']:,}", f"{x['calls']:,}", size(x["bytes"]), size(x["sent_bytes"])]
        for x in sizing["collectives"]
    ]
    table = Table(["Collective", ">Ranks", ">Calls", ">Size", ">Sent by each rank"], rows)
    return Section("Collectives", "in the last step", [table])


def sections_of(chip: ChipReport) -> Iterator[Section]:
    if chip["losses"]:
        yield _losses(chip["losses"])
    if chip["compilation"]:
        yield _compilation(chip["compilation"], chip)
    if chip["steps"] and chip["ending"] != "idle":
        yield _memory(chip)
    if chip["sizing"] and chip["sizing"]["collectives"]:
        yield _collectives(chip["sizing"])
