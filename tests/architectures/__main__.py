"""Run transformers' architectures forward and backward, on the device and on the CPU."""

import argparse
import fnmatch
import json
import os
import subprocess
import sys

os.environ.setdefault("HF_HUB_OFFLINE", "1")  # some default configs name a model on the hub
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("PONTE_TARGET", "host")

import torch
import transformers
from conformance import TARGET, page, record

from . import catalog, results
from .drift import judge_drift
from .judge import judge
from .sweep import sweep


def _git(*arguments):
    return subprocess.check_output(["git", *arguments], cwd=record.ROOT, text=True).strip()


def _parse():
    parser = argparse.ArgumentParser(prog="python -m architectures", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="model types or globs: llama 'qwen*'")
    add("--jobs", type=int, default=2, help="worker processes")
    add("--timeout", type=int, default=300, help="seconds for one architecture")
    add("--record", action="store_true", help="update results.json and the support page")
    add("--drift", action="store_true", help="instead, see that a check measures each one's drift")
    options = parser.parse_args()
    if options.record and options.drift:
        parser.error("--record is for the comparison with the CPU, and not for --drift")
    if min(options.jobs, options.timeout) < 1:
        parser.error("--jobs and --timeout must be positive")
    if options.record and options.names:
        parser.error("--record runs every architecture, since the page names one commit")
    if options.record and _git("status", "--porcelain", "--", ":!docs", f":!{results.DATA}"):
        parser.error("commit your changes first, since the page names the commit that was run")
    matches = {x: fnmatch.filter(catalog.NAMES, x) for x in options.names or ["*"]}
    for pattern, names in matches.items():
        if not names:
            parser.error(f"no architecture matches {pattern!r}")
    options.names = sorted(set().union(*matches.values()))
    return options


def _save(commit, found):
    data = {
        "version": results.VERSION,
        "commit": commit,
        "target": TARGET,
        "torch": torch.__version__.split("+")[0],
        "transformers": transformers.__version__,
        "architectures": found,
    }
    results.DATA.write_text(record.dumps(data))
    # As it is: record.load() would drop operators' results that are of another PyTorch.
    page.PAGE.write_text(page.render(json.loads(record.DATA.read_text())))


def main():
    options = _parse()
    commit = _git("rev-parse", "--short=12", "HEAD") if options.record else None
    found = {}
    chosen = judge_drift if options.drift else judge
    for name, result in sweep(options.names, chosen, jobs=options.jobs, timeout=options.timeout):
        found[name] = result
        notes = [result.get("reason", ""), *(f"{x} fell back" for x in result.get("fallbacks", ()))]
        print(f"{result['verdict']:9}{name}", *filter(None, notes), sep="  ", flush=True)
    print(", ".join(f"{title}: {count}" for title, count in results.counts(found).items()))
    if options.record:
        _save(commit, found)
    if options.drift:
        return int(any(x["verdict"] in results.FAILURES for x in found.values()))
    return int(not results.meets_goal(found))


sys.exit(main())
