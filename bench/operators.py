"""Time every operator of the support matrix against the CPU, at a realistic size.

    operators.py [--threads N] [--scale N] [--cases PATTERN] [--json FILE] [--chart FILE] [PATTERN]

Each is timed forward and with its gradient, in float32 and bfloat16, and in channels-last where it
takes images. A ratio is Ponte's least time over the CPU's. The two take turns, a few calls each.
"""

import argparse
import json
import os
import re
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import operator_cases
import torch
from chart import draw_distribution
from operator_cases import Call, realistic_call, tensors_in
from torch.testing._internal import common_methods_invocations as database
from torch.utils._pytree import tree_map, tree_map_only

# A call that is quicker than this only makes a view, or has not grown.
SHORTEST_SECONDS = 30e-6
TURNS = 2
FEWEST_CALLS, MOST_CALLS, SECONDS_OF_CALLS = 2, 8, 0.015  # in a turn

DEVICE = torch.get_device_module("ponte")

# Seeding every generator at each call would be timed too.
vars(database)["wrapper_set_seed"] = lambda op, *args, **kwargs: op(*args, **kwargs)


def in_bfloat16(x: torch.Tensor) -> torch.Tensor:
    return x.bfloat16() if x.is_floating_point() else x


def with_channels_last(x: torch.Tensor) -> torch.Tensor:
    return x.contiguous(memory_format=torch.channels_last) if x.dim() == 4 else x


def variants(call: Call) -> Iterator[tuple[str, Call]]:
    has_floats = any(x.is_floating_point() for x in tensors_in(call))
    by_dtype = {"float32" if has_floats or not tensors_in(call) else "int64": call}
    if has_floats:
        by_dtype["bfloat16"] = tree_map_only(torch.Tensor, in_bfloat16, call)
    for dtype, each in by_dtype.items():
        yield dtype, each
        if any(x.dim() == 4 for x in tensors_in(each.args[:1])):
            first = tree_map_only(torch.Tensor, with_channels_last, each.args[0])
            yield f"{dtype} channels-last", Call((first, *each.args[1:]), each.kwargs)


def step_on(device: str, op: Any, call: Call, differentiates: bool) -> Callable[[], Any]:
    def move(x: Any) -> Any:
        if not isinstance(x, torch.Tensor):
            return device if isinstance(x, str) and x == "cpu" else x
        return x.detach().to(device).requires_grad_(differentiates and x.is_floating_point())

    args, kwargs = tree_map(move, call)
    if not differentiates:
        return lambda: op(*args, **kwargs)
    leaves = [x for x in tensors_in((args, kwargs)) if x.requires_grad]

    def results() -> list[torch.Tensor]:
        return [y for y in tensors_in(op(*args, **kwargs)) if y.requires_grad]

    seeds = [torch.rand_like(y) for y in results()]
    return lambda: torch.autograd.grad(results(), leaves, seeds, allow_unused=True)


def seconds_of(step: Callable[[], Any], waits: bool) -> float:
    start = time.perf_counter()
    result = step()  # noqa: F841  (work that nothing holds would be dropped)
    if waits:
        torch.accelerator.synchronize()
    return time.perf_counter() - start


def wait_until_idle() -> None:
    """Idle threads spin for a while, OpenMP's for up to 10 ms, and would take the other's cores."""
    while True:
        start = time.process_time()
        time.sleep(0.005)  # longer than a tick of the clock that counts other threads' time
        if time.process_time() - start < 0.001:
            return


def turn_of(step: Callable[[], Any], waits: bool) -> list[float]:
    if torch.get_num_threads() > 1:
        wait_until_idle()
    times: list[float] = []
    while len(times) < FEWEST_CALLS or (len(times) < MOST_CALLS and sum(times) < SECONDS_OF_CALLS):
        times.append(seconds_of(step, waits))
    return times


def measure(op: Any, call: Call, differentiates: bool) -> dict[str, Any] | None:
    """None for a call that the CPU does not take, or that does next to nothing."""
    try:
        on_cpu = step_on("cpu", op, call, differentiates)
        on_cpu()
    except (RuntimeError, TypeError, ValueError):
        return None
    if seconds_of(on_cpu, False) < SHORTEST_SECONDS:
        return None
    on_ponte = step_on("ponte", op, call, differentiates)
    DEVICE.reset_stats()
    seconds_of(on_ponte, True)
    cpu: list[float] = []
    ponte: list[float] = []
    for _ in range(TURNS):
        cpu += turn_of(on_cpu, False)
        ponte += turn_of(on_ponte, True)
    return {
        "cpu_ms": 1e3 * min(cpu),
        "ponte_ms": 1e3 * min(ponte),
        "ratio": min(ponte) / min(cpu),
        "falls_back": bool(DEVICE.stats()["fallbacks"]),
    }


def sweep(pattern: str, cases: str) -> Iterator[dict[str, Any]]:
    for info in database.op_db:
        call = realistic_call(info) if re.search(pattern, info.full_name) else None
        for variant, each in variants(call) if call else ():
            for differentiates in (False, True)[: 1 + info.supports_autograd]:
                case = variant + (", with gradient" if differentiates else "")
                if re.search(cases, case) and (row := measure(info.op, each, differentiates)):
                    yield {"operator": info.full_name, "case": case, **row}


def line_of(row: dict[str, Any]) -> str:
    line = "{operator:44}{case:40}{cpu_ms:9.2f}{ponte_ms:9.2f}{ratio:7.2f}".format(**row)
    return line + ("  falls back" if row["falls_back"] else "")


def summarize(rows: list[dict[str, Any]]) -> None:
    ratios = [row["ratio"] for row in rows]
    print("\nThe worst case of the ten worst operators:")
    worst = {row["operator"]: row for row in sorted(rows, key=lambda row: row["ratio"])}
    for row in sorted(worst.values(), key=lambda row: -row["ratio"])[:10]:
        print(line_of(row))
    print(
        f"\n{len(rows)} cases of {len(worst)} operators. The median takes "
        f"{statistics.median(ratios):.2f} of the CPU's time, "
        f"{sum(r <= 2 for r in ratios) / len(rows):.1%} are within twice that time, "
        f"{sum(r > 4 for r in ratios)} take over four times, "
        f"and {sum(row['falls_back'] for row in rows)} fall back."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pattern", nargs="?", default="", help="of the operators' names")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--scale", type=int, default=1, help="times as many elements")
    parser.add_argument("--cases", default="", help="a pattern, such as 'bfloat16.*gradient'")
    parser.add_argument("--json", type=Path, help="also write the rows to this file")
    parser.add_argument("--chart", type=Path, help="draw the ratios in this SVG file")
    args = parser.parse_args()
    os.environ["PONTE_THREADS"] = str(args.threads)
    torch.set_num_threads(args.threads)
    operator_cases.SCALE = args.scale
    warnings.simplefilter("ignore")
    print(f"{'operator':44}{'case':40}{'CPU, ms':>9}{'Ponte':>9}{'ratio':>7}")
    rows = []
    for row in sweep(args.pattern, args.cases):
        rows.append(row)
        print(line_of(row), flush=True)
    if not rows:
        parser.error("no operator that can be timed has such a name")
    summarize(rows)
    if args.json:
        args.json.write_text(json.dumps({"format_version": 1, "rows": rows}, indent=1))
    if args.chart:
        args.chart.write_text("\n".join(draw_distribution([row["ratio"] for row in rows])) + "\n")


if __name__ == "__main__":
    main()
