"""Reads, writes and counts results.json, the last recorded sweep.

Each of its `architectures` has a `verdict`, and a `reason` unless that is "right". One that runs on
the CPU also has its `class`, the percentage of its parameter tensors that the backward pass
`reached`, any `fallbacks`, and `ties` if `topk` met equal elements. A wrong one says how it
does in `float64`.
"""

import collections
import json
import pathlib

DATA = pathlib.Path(__file__).with_suffix(".json")
VERSION = 1
NOT_RUN = "not run"
FAILURES = ("wrong", "raises", "crashes")
GOAL_PERCENT = 98


def load():
    data = json.loads(DATA.read_text())
    if data["version"] != VERSION:
        raise ValueError(f"{DATA} has format {data['version']}, and this reads {VERSION}")
    return data


def counts(architectures):
    verdicts = collections.Counter(x["verdict"] for x in architectures.values())
    right = [x for x in architectures.values() if x["verdict"] == "right"]
    return {
        "Architectures": len(architectures),
        "Run on the CPU": len(architectures) - verdicts[NOT_RUN],
        "Right": len(right),
        "Right with no fallback": sum("fallbacks" not in x for x in right),
        **{verdict.capitalize(): verdicts[verdict] for verdict in FAILURES},
    }


def meets_goal(architectures):
    counted = counts(architectures)
    return 100 * counted["Right"] >= GOAL_PERCENT * counted["Run on the CPU"] > 0
