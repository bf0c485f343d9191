"""Run many random programs, and print each failure shrunk. PONTE_TARGET chooses the target.

Most are short and small, since the order of operations hides more faults than sizes do. One in
fifty is as large as those of `make test`. With padding, one in four runs again at other sizes,
which the programs that were compiled for it must serve too.
"""

import argparse
import functools
import multiprocessing
import os
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor

BATCH = 100
SMALL_SIZES = [1, 2, 3, 4, 5, 8, 17]
# As for any tiny graph. Padding makes these too large to count as that, and triples their time.
QUICK_COMPILES = (
    "--xla_backend_optimization_level=0 --xla_cpu_use_fusion_emitters=false "
    "--xla_cpu_parallel_codegen_split_count=1"
)
SHAPE = re.compile(r"(data\(\d+, |full\(|expand\(|reshape\()\[(.*?)\]")


def resized(source, size):
    """Wherever the program spells out a shape, `size` is one more."""

    def enlarge(shape):
        return f"{shape[1]}{[n + (n == size) for n in map(int, re.findall('[0-9]+', shape[2]))]}"

    return SHAPE.sub(enlarge, source)


def run_batch(seeds, pads):
    from programs import problem_with, shrink
    from torch_ponte import _bridge
    from torch_ponte._selftest.random_programs import write_program

    failures = []
    for seed in seeds:
        shape = {} if seed % 50 == 0 else {"length": 16, "sizes": SMALL_SIZES}
        source = write_program(seed, scatters=True, **shape)
        _bridge.pad_at_random(seed + 1 if pads else 0)
        # More windows of `unfold` would overlap, and a write to those has no defined result.
        resizes = pads and seed % 4 == 0 and "unfold" not in source
        others = [resized(source, size) for size in (2, 5, 17) if resizes]
        for program in dict.fromkeys([source, *others]):
            if problem := problem_with(program):
                failures.append(f"# seed {seed}: {problem}\n{shrink(program)}\n")
    return failures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=100_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--pad", action="store_true", help="treat random sizes as changing ones")
    args = parser.parse_args()
    seeds = range(args.first, args.first + args.programs)
    batches = [seeds[i : i + BATCH] for i in range(0, len(seeds), BATCH)]
    failed = 0
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(PONTE_CACHE_DIR=cache, PONTE_DEVICE_COUNT="2", PONTE_THREADS="2")
        os.environ.update(OMP_NUM_THREADS="1", PYTHONWARNINGS="ignore")
        os.environ.setdefault("PONTE_FALLBACK", "error")
        if args.pad:
            os.environ.setdefault("XLA_FLAGS", QUICK_COMPILES)
        # A strict plugin hides that it compiles for the CPU, and would run out of mappings.
        life = {"max_tasks_per_child": 1} if "STRICT_VENDOR" in os.environ else {}
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(args.processes, context, **life) as workers:
            results = workers.map(functools.partial(run_batch, pads=args.pad), batches)
            for batch, failures in zip(batches, results, strict=True):
                failed += len(failures)
                print(*failures, sep="\n", end="")
                if batch.stop % (10 * BATCH) == 0:
                    print(f"# up to seed {batch.stop}", flush=True)
    print(f"{len(seeds)} programs, {failed} failed")
    raise SystemExit(failed > 0)


if __name__ == "__main__":
    main()
