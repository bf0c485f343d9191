"""Draw the speedups in compare.py's JSON files as SVG: chart.py ROWS.json ... > chart.svg"""

import json
import math
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

SERIES = {
    "ponte": ("Ponte eager", "#1b6ca8"),
    "ponte-compile": ("Ponte compiled", "#6fb7e0"),
    "inductor": ("Inductor", "#e08a1e"),
}
WIDTH, LEFT, TOP, BAR, GAP = 720, 130, 56, 11, 10
TICKS = (0.5, 1, 2, 4, 8, 16, 32)


def x_of(speedup: float) -> float:
    share = math.log(speedup / TICKS[0]) / math.log(TICKS[-1] / TICKS[0])
    return LEFT + (WIDTH - LEFT - 40) * min(max(share, 0), 1)


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y}" width="{width:.0f}" height="{BAR - 1}" fill="{colour}"/>'


def draw(rows: list[dict[str, Any]]) -> Iterator[str]:
    workloads = list(dict.fromkeys(row["workload"] for row in rows))
    height = TOP + BAR * len(rows) + GAP * len(workloads)
    yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}"'
    yield ' font-family="sans-serif" font-size="11"><rect width="100%" height="100%" fill="white"/>'
    yield text(8, 18, "Speedup over CPU eager")
    drawn = [SERIES[name] for name in SERIES if any(row["runner"] == name for row in rows)]
    for i, (label, colour) in enumerate(drawn):
        yield bar(250 + 130 * i, 9, BAR, colour) + text(266 + 130 * i, 18, label)
    for tick in TICKS:
        colour = "#333" if tick == 1 else "#ddd"
        yield f'<path d="M{x_of(tick):.0f} {TOP - 8}V{height}" stroke="{colour}"/>'
        yield text(x_of(tick), TOP - 14, f"{tick:g}", "middle")
    y = TOP
    for workload in workloads:
        own = [row for row in rows if row["workload"] == workload]
        yield text(LEFT - 8, y + BAR * len(own) / 2 + 3, workload, "end")
        for row in own:
            left, right = sorted((x_of(1), x_of(row["speedup"])))
            yield bar(left, y, right - left, SERIES[row["runner"]][1])
            yield text(right + 4, y + BAR - 2, f"{row['speedup']:.2f}")
            y += BAR
        y += GAP
    yield "</svg>"


def draw_distribution(ratios: list[float]) -> Iterator[str]:
    """A histogram of times over the CPU's. Its first and last bars also hold all beyond them."""
    steps, least, most, floor, tallest = 4, -5, 4, 200, 150  # bars for each doubling; powers of two
    counts = [0] * (steps * (most - least))
    for ratio in ratios:
        counts[min(max(math.floor(steps * (math.log2(ratio) - least)), 0), len(counts) - 1)] += 1
    each = (WIDTH - 60) / len(counts)
    yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {floor + 24}"'
    yield ' font-family="sans-serif" font-size="11"><rect width="100%" height="100%" fill="white"/>'
    yield text(
        8, 18, f"{len(ratios):,} cases, by Ponte's time over the CPU's. Left of 1 is faster."
    )
    for i, count in enumerate(counts):
        height, x = tallest * count / max(counts), 30 + i * each
        colour = SERIES["ponte" if i < steps * (1 - least) else "inductor"][1]
        yield f'<path d="M{x:.0f} {floor}v{-height:.1f}h{each - 2:.0f}V{floor}" fill="{colour}"/>'
        yield text(x + each / 2 - 1, floor - height - 3, str(count or ""), "middle")
    for power in range(least, most + 1):
        label = str(2**power) if power >= 0 else f"1/{2**-power}"
        yield text(29 + (power - least) * steps * each, floor + 16, label, "middle")
    yield "</svg>"


if __name__ == "__main__":
    files = [json.loads(Path(name).read_text())["rows"] for name in sys.argv[1:]]
    print(*draw([row for rows in files for row in rows if row["runner"] in SERIES]), sep="\n")
