"""Compare the device with the CPU on PyTorch's test databases. PONTE_TARGET names the target."""

import argparse
import collections
import os
import sys

os.environ.setdefault("PONTE_TARGET", "host")
os.environ["PONTE_FALLBACK"] = "allow"

import torch

from .judge import CHECKS, VERDICTS, worst
from .sweep import DTYPES, ENTRIES, select, sweep


def _list_of(valid):
    def parse(text):
        if unknown := set(text.split(",")) - set(valid):
            raise argparse.ArgumentTypeError(f"{min(unknown)} is not one of {', '.join(valid)}")
        return [word for word in valid if word in text.split(",")]

    return parse


def _parse():
    dtypes = [name for name, value in vars(torch).items() if str(value) == f"torch.{name}"]
    dtypes = list(dict.fromkeys([*DTYPES, *dtypes]))
    parser = argparse.ArgumentParser(prog="python -m conformance", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="entries or globs, such as sort, conv2d or 'masked.*'")
    add("--dtypes", type=_list_of(dtypes), default=DTYPES, help=f"default: {','.join(DTYPES)}")
    add("--checks", type=_list_of(CHECKS), default=CHECKS, help=f"default: {','.join(CHECKS)}")
    add("--samples", type=int, help="at most this many, seeded, for each dtype and check")
    add("--jobs", type=int, default=2, help="worker processes")
    add("--timeout", type=int, default=300, help="seconds for one check of one dtype")
    add("--quiet", action="store_true", help="leave out the entries that are right")
    options = parser.parse_args()
    for pattern in options.names:
        if not select(pattern):
            parser.error(f"no entry matches {pattern!r}")
    options.names = [name for pattern in options.names for name in select(pattern)] or ENTRIES
    return options


def _report(name, verdict, results):
    print(f"{verdict:9}{name}  ({sum(result.cases for result in results.values())} cases)")
    fell_back = {key: result.fallbacks for key, result in results.items() if result.fallbacks}
    if fell_back:
        dtypes, checks = (",".join(dict.fromkeys(part)) for part in zip(*fell_back, strict=True))
        operators = sorted({operator for names in fell_back.values() for operator in names})
        print(f"    on the CPU ({dtypes}; {checks}): {' '.join(operators)}")
    failed = [(key, result) for key, result in results.items() if result.failures]
    failed.sort(key=lambda item: -VERDICTS.index(item[1].verdict))
    for (dtype, check), result in failed[:2]:
        count = f"{result.failures}/{result.cases}"
        print(f"    {result.verdict} {dtype} {check} {count}: {result.detail[:500]}")
    if failed[2:]:
        print("    also", ", ".join(f"{r.verdict} {' '.join(key)}" for key, r in failed[2:]))
    sys.stdout.flush()


def main():
    options = _parse()
    counts = collections.Counter()
    for entry, results in sweep(
        options.names,
        options.dtypes,
        options.checks,
        lambda kind, dtype, check: options.samples,
        jobs=options.jobs,
        timeout=options.timeout,
    ):
        verdict = worst(result.verdict for result in results.values())
        counts[verdict] += 1
        if verdict != "right" or not options.quiet:
            _report(entry.name, verdict, results)
    print(", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict]))
    return int(any(counts[verdict] for verdict in VERDICTS[2:]))


sys.exit(main())
