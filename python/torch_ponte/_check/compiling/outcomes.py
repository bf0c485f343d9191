"""Compiling each of a program's graphs once, and adding what came of that to its report."""

import hashlib
import time
from collections.abc import Iterable

from ..chips import PONTE
from ..findings import finding
from ..schema import ChipReport, Compilation, Graph
from .compiler import Compiler, Outcome
from .graphs import Written

_LONGEST_ERROR = 400


def _distinct(graphs: Iterable[Written]) -> list[Written]:
    """Ranks and layers have graphs in common. Each keeps its first line, and its fullest run."""
    found: dict[bytes, Written] = {}
    for graph in graphs:
        first = found.setdefault(key := hashlib.sha256(graph.module.read_bytes()).digest(), graph)
        found[key] = first._replace(resident_bytes=max(first.resident_bytes, graph.resident_bytes))
    return list(found.values())


def _add_refusal(report: ChipReport, graph: Written, outcome: Outcome) -> None:
    cause = " ".join(outcome.error.split())[:_LONGEST_ERROR]
    if not any(x["message"].endswith(cause) for x in report["findings"]):
        names = ", ".join(graph.operators)
        message = f"The chip's compiler refuses a graph that ends here, with {names}: {cause}"
        fix = "Run those operators on the CPU, with .cpu(), or in another dtype or size."
        report["findings"].insert(0, finding("unsupported", graph.site, message, fix, [PONTE]))


def compile_into(
    report: ChipReport, compiler: Compiler, graphs: Iterable[Written], seconds: float
) -> None:
    """No compile starts after so many seconds."""
    compilation = report["compilation"] = Compilation(graphs=[], refused=0)
    waiting, deadline = _distinct(graphs), time.monotonic() + seconds
    while waiting and time.monotonic() < deadline:
        graph = waiting.pop(0)
        outcome = compiler.compile(graph.module)
        if outcome.error:
            compilation["refused"] += 1
            _add_refusal(report, graph, outcome)
            continue
        is_sized = outcome.bytes_needed >= 0
        compilation["graphs"].append(
            Graph(
                file=graph.site[0],
                line=graph.site[1],
                operators=graph.operators,
                seconds=outcome.seconds,
                peak_bytes=graph.resident_bytes + outcome.bytes_needed if is_sized else None,
            )
        )
    compilation["graphs"].sort(key=lambda x: -x["seconds"])
    if waiting:
        report["incomplete"].append(f"time ran out with {len(waiting):,} graphs still to compile")
