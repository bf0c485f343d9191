"""Compare the device with the CPU on PyTorch's test databases. PONTE_TARGET names the target."""

import argparse
import collections
import functools
import sys

import torch
from torch_ponte._support import worst

from . import TARGET, page, plans, record
from .judge import VERDICTS
from .plans import CHECKS, DTYPES
from .sweep import ENTRIES, ROUTE, select, sweep, tasks_of


def _list_of(valid):
    def parse(text):
        if unknown := set(text.split(",")) - set(valid):
            raise argparse.ArgumentTypeError(f"{min(unknown)!r} is not one of {', '.join(valid)}")
        return [word for word in valid if word in text.split(",")]

    return parse


def _positive(text):
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _parse():
    dtypes = [name for name, value in vars(torch).items() if isinstance(value, torch.dtype)]
    dtypes = list(dict.fromkeys([*DTYPES, *dtypes]))
    parser = argparse.ArgumentParser(prog="python -m conformance", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="entries or globs: sort conv2d 'masked.*' nn.LSTM 'optim.*'")
    add("--dtypes", type=_list_of(dtypes), help=f"default: {','.join(DTYPES)}")
    add("--checks", type=_list_of(CHECKS), help=f"default: {','.join(CHECKS)}")
    add("--samples", type=_positive, help="at most this many, seeded, for each dtype and check")
    add("--record", action="store_true", help="run the target's plan; update the data and the page")
    add("--jobs", type=_positive, default=2, help="worker processes")
    add("--timeout", type=_positive, default=600, help="seconds for one check of one dtype")
    add("--quiet", action="store_true", help="leave out the entries that are right")
    options = parser.parse_args()
    if options.record and (options.dtypes or options.checks or options.samples):
        parser.error("--record takes its dtypes, checks and samples from the plan")
    if options.record and TARGET not in plans.PLANS:
        parser.error(f"only {' and '.join(plans.PLANS)} have a plan to record")
    for pattern in options.names:
        if not select(pattern):
            parser.error(f"no entry matches {pattern!r}")
    options.names = (
        dict.fromkeys(x for pattern in options.names for x in select(pattern)) or ENTRIES
    )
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
    for key, result in failed[:2]:
        count = f"{result.failures}/{result.cases}"
        print(f"    {result.verdict} {' '.join(key)} {count}: {result.case[:300]} {result.reason}")
    if failed[2:]:
        print("    also", ", ".join(f"{r.verdict} {' '.join(key)}" for key, r in failed[2:]))
    sys.stdout.flush()


def _tasks(name, options):
    if options.record:
        limit_for = functools.partial(plans.limit, plans.PLANS[TARGET])
        return tasks_of(name, DTYPES, (*CHECKS, ROUTE), limit_for)
    dtypes, checks = options.dtypes or DTYPES, options.checks or CHECKS
    return tasks_of(name, dtypes, checks, lambda *_: options.samples)


def _save(finished):
    data = record.load()
    record.adopt_plan(data, TARGET)
    for entry, results, route in finished:
        record.merge(data, TARGET, entry.kind, entry.name, results, route)
    page.publish(data)


def main():
    options = _parse()
    groups = [_tasks(name, options) for name in options.names]
    counts, finished = collections.Counter(), []
    try:
        for entry, results, route in sweep(groups, jobs=options.jobs, timeout=options.timeout):
            finished.append((entry, results, route))
            if results:
                verdict = worst([result.verdict for result in results.values()])
                counts[verdict] += 1
                if verdict != "right" or not options.quiet:
                    _report(entry.name, verdict, results)
    finally:
        if options.record:  # an interrupted run keeps what it finished
            _save(finished)
    summary = [f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict]]
    print(", ".join(summary) or "The CPU has no such cases.")
    return int(not options.record and any(counts[verdict] for verdict in VERDICTS[2:]))


sys.exit(main())
