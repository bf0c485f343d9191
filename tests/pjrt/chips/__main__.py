"""Compile the graphs of the operator sweep and the models for a chip, and list each refusal.

What is done is kept in FOLDER, so a run that was stopped goes on where it was.
"""

import argparse
import collections
import hashlib
import importlib.util
import os
import random
import sys
import tempfile
from pathlib import Path

import strict

COMPILED = "compiled"
# Each one's strict plugin, and its real one below the folder that its packages are installed in.
CHIPS = {
    "h100": ("cuda", "jax_plugins/xla_cuda13/xla_cuda_plugin.so"),
    "tpu": ("tpu", "libtpu/libtpu.so"),
}


def _parse():
    parser = argparse.ArgumentParser(prog="python -m chips", description=__doc__)
    add = parser.add_argument
    add("chip", choices=CHIPS)
    add("folder", type=Path, help="the chip's plugin is installed in its `packages`")
    add(
        "names", nargs="*", help="entries, models or globs: sort 'nn.*' 'text-*' 'ranks-*' everyday"
    )
    add("--sample", type=int, help="only this many of them, always the same ones")
    add("--dtypes", nargs="+", help="of the sweep, such as float32; default: all")
    add("--checks", nargs="+", help="of the sweep, such as gradient; default: all")
    add("--inputs", type=int, help="at most this many for each check; default: as on xla-cpu")
    add("--jobs", type=int, default=1, help="processes that record")
    return parser, parser.parse_intermixed_args()


def _digest_of_ponte():
    """Graphs that another build recorded say nothing of this one."""
    package = Path(importlib.util.find_spec("torch_ponte").origin).parent
    digest = hashlib.sha256()
    for library in sorted(package.rglob("*.so")):
        digest.update(library.read_bytes())
    return digest.hexdigest()[:16]


def _record(parser, options, graphs):
    """Returns whether all were recorded."""
    from conformance import plans  # not sooner: these read PONTE_TARGET

    from . import recording

    for given, known in ((options.dtypes, plans.DTYPES), (options.checks, plans.CHECKS)):
        if unknown := set(given or ()) - set(known):
            parser.error(f"{min(unknown)!r} is not one of {', '.join(known)}")
    for pattern in options.names:
        if not recording.select(pattern):
            parser.error(f"no entry or model matches {pattern!r}")
    names = list(dict.fromkeys(x for glob in options.names for x in recording.select(glob)))
    names = names or recording.NAMES
    if options.sample is not None:
        names = random.Random(0).sample(names, len(names))[: options.sample]
    groups = [
        recording.tasks_of(name, options.dtypes, options.checks, options.inputs) for name in names
    ]
    is_complete = True
    for failure in recording.record(groups, graphs, options.jobs):
        print(f"not recorded: {failure}", flush=True)
        is_complete = False
    return is_complete


def _real_compiler(chip, folder):
    from torch_ponte._check import chips
    from torch_ponte._check.compiling.compiler import Compiler

    launcher = ["env", f"PYTHONPATH={folder / 'packages'}"]
    if chip == "tpu":
        launcher[:0] = [Path(__file__).parents[1] / "isolate_libtpu.sh", folder / "logs"]
    return Compiler(chips.named(chip).index, launcher)


def _compile(compiler, graphs, verdicts):
    """Returns the verdict on each graph. A file's name is the hash of its module and options."""
    modules = {path.stem: path for path in sorted(graphs.glob("*/*.mlir"))}
    verdicts.mkdir(parents=True, exist_ok=True)
    for i, (name, module) in enumerate(modules.items()):
        if not (verdicts / name).exists():
            if sys.stderr.isatty():
                print(f"compiling {i + 1} of {len(modules)}", end="\r", file=sys.stderr)
            (verdicts / name).write_text(
                " ".join(compiler.compile(module).error.split()) or COMPILED
            )
    compiler.close()
    return {module: (verdicts / name).read_text() for name, module in modules.items()}


def main():
    parser, options = _parse()
    (vendor, library), folder = CHIPS[options.chip], options.folder.absolute()
    plugin = folder / "packages" / library
    if not plugin.exists():
        print(f"{options.chip}: SKIPPED, because there is no {plugin}")
        return 0
    graphs = folder / "graphs" / _digest_of_ponte()
    with tempfile.TemporaryDirectory() as scratch:
        recorder = strict.build(vendor, scratch)
        os.environ.update(
            PONTE_TARGET=str(recorder), PONTE_CACHE_DIR=scratch, PONTE_FALLBACK="allow"
        )
        is_complete = _record(parser, options, graphs)

    compiler = _real_compiler(options.chip, folder)
    verdicts = _compile(compiler, graphs, folder / "verdicts" / str(plugin.stat().st_size))
    for module, verdict in verdicts.items():
        if verdict != COMPILED:
            print(f"{os.path.relpath(module)}\n    {verdict[:400]}")
    counts = collections.Counter(verdict == COMPILED for verdict in verdicts.values())
    done = [mark.parent for mark in graphs.glob("*/*.done")]
    print(
        f"{options.chip}: {counts[True]} graphs compiled and {counts[False]} did not, "
        f"from all recorded so far: {len(done)} checks of {len(set(done))} entries and models."
    )
    return int(not is_complete or not counts[True] or counts[False] > 0)


sys.exit(main())
