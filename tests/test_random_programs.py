"""The device matches the CPU, and neither fusion nor threads change a bit."""

import json
import os

import pytest
from programs import assert_same_reads, fingerprint, run_program, write_program
from support import TARGET, host_only, run_python

# Elsewhere each read is a compile. `make fuzz` raises this.
PROGRAMS = int(os.environ.get("RANDOM_PROGRAMS", "300" if TARGET == "host" else "25"))


@pytest.fixture(scope="module")
def sources():
    return [write_program(seed) for seed in range(PROGRAMS)]


def test_the_device_matches_the_cpu(sources):
    for source in sources:
        assert_same_reads(run_program(source, "ponte"), source)


@pytest.fixture(scope="module")
def fingerprints(sources):
    return [fingerprint(source) for source in sources]


@host_only
@pytest.mark.parametrize("threads", [1, 2, 5])
def test_modes_and_threads_change_no_bit(sources, fingerprints, threads, tmp_path):
    path = tmp_path / "programs.json"
    path.write_text(json.dumps(sources))
    done = run_python(
        """
        import json, os, torch
        from programs import fingerprint

        sources = json.load(open(os.environ["PROGRAMS"]))
        assert torch.ponte.get_device_name().count(os.environ["PONTE_THREADS"] + " thread") == 1
        for mode in ("fused", "strict", "debug"):
            with torch.ponte.eager_mode(mode):
                print(mode, *map(fingerprint, sources))
        """,
        PROGRAMS=str(path),
        PONTE_THREADS=str(threads),
        PONTE_FALLBACK="error",
    )
    rows = [line.split() for line in done.stdout.splitlines()]
    assert [row[0] for row in rows] == ["fused", "strict", "debug"]
    for mode, *row in rows:
        pairs = enumerate(zip(row, fingerprints, strict=True))
        assert [seed for seed, (got, wanted) in pairs if got != wanted] == [], mode
