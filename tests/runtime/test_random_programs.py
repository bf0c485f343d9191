"""The device matches the CPU, and neither fusion nor threads change a bit."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from programs import fingerprint, problem_with, shrink
from support import TARGET, host_only, run_python
from torch_ponte._selftest.random_programs import write_chains, write_program

PROGRAMS = 300 if TARGET == "host" else 25  # elsewhere each read is a compile


@pytest.fixture(scope="module")
def sources():
    return [write_program(seed, scatters=True) for seed in range(PROGRAMS)]


@pytest.mark.compiles_long
def test_the_device_matches_the_cpu_on_three_threads_at_once(sources):
    with ThreadPoolExecutor(3) as threads:
        for source, problem in zip(sources, threads.map(problem_with, sources), strict=True):
            assert problem is None, shrink(source)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_chains_stay_in_range(dtype):
    source = write_chains(0, dtype, count=60)
    assert problem_with(source) is None, shrink(source)


def test_a_wrong_answer_is_found_and_shrunk():
    planted = ["wrong = torch.tensor([device != 'cpu'], device=device)", "read(wrong)"]
    lines = write_program(0, length=10, sizes=[1, 2, 3]).splitlines()
    source = "\n".join([*lines[:5], planted[0], *lines[5:], planted[1]])
    assert "other integers" in problem_with(source)
    assert shrink(source).splitlines() == planted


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
