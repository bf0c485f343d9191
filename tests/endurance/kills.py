"""Kill a process at random points while it fills the executable cache, and check the next one.

Both run on xla-cpu. Each victim and its successor want the same new graphs, and all share a folder.
"""

import argparse
import os
import random
import signal
import tempfile
import time
import traceback
import warnings
from pathlib import Path

GRAPHS = 6


def compute(trial):
    import torch

    for length in range(1 + GRAPHS * trial, 1 + GRAPHS * (trial + 1)):
        x = torch.arange(length)
        assert torch.equal((x.to("ponte") * 3 + 1).cpu(), x * 3 + 1)


def start(trial):
    if child := os.fork():
        return child
    try:
        compute(trial)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    wanted = parser.parse_args().kills
    warnings.filterwarnings("ignore", "Ponte keeps compiling")
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(PONTE_TARGET="xla-cpu", PONTE_CACHE_DIR=cache, OMP_NUM_THREADS="1")
        import torch  # noqa: F401  (once, before the forks)

        began = time.monotonic()
        assert os.waitpid(start(0), 0)[1] == 0
        lifetime, moments = time.monotonic() - began, random.Random(0)
        kills = midway = trial = 0
        while kills < wanted:
            trial += 1
            before = len(list(Path(cache).rglob("*.ponte*")))
            victim = start(trial)
            time.sleep(moments.random() * lifetime)
            os.kill(victim, signal.SIGKILL)
            if os.WIFSIGNALED(os.waitpid(victim, 0)[1]):
                kills += 1
                midway += len(list(Path(cache).rglob("*.ponte*"))) > before
            assert os.waitpid(start(trial), 0)[1] == 0, f"after kill {kills}"
    print(f"{kills} kills, {midway} of them after the victim had begun to write; no harm")
    assert midway > 0


if __name__ == "__main__":
    main()
