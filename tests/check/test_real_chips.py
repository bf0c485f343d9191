"""What `make test-check-chips` runs: the H100's own compiler, and a model of a real size."""

import os

import pytest
from test_command import SCRIPTS, check
from test_sizing import LLAMA, measured_peak, peak, sized

pytestmark = pytest.mark.skipif("H100_PACKAGES" not in os.environ, reason="it has its own target")


@pytest.mark.parametrize("batch", ["1", "4"])
def test_the_estimate_is_near_the_measured_peak_and_xlas(batch, tmp_path, monkeypatch):
    real = measured_peak(LLAMA, batch, "none")
    monkeypatch.setenv("PYTHONPATH", os.environ["H100_PACKAGES"])
    status, [chip], _ = check(tmp_path, "--for=h100", "--compile", LLAMA, batch, "none")
    xlas = max(x["peak_bytes"] or 0 for x in chip["compilation"]["graphs"])
    print(f"MiB: estimated {peak(chip) >> 20}, measured {real >> 20}, by XLA {xlas >> 20}")
    assert (status, chip["compilation"]["refused"]) == (0, 0)
    assert peak(chip) == pytest.approx(real, rel=0.15)
    assert peak(chip) == pytest.approx(xlas, rel=0.3)


def test_seventy_billion_parameters_on_64_chips(tmp_path):
    chip = sized(tmp_path, 64, "--shapes-only", SCRIPTS / "llama_70b.py")
    assert chip["sizing"]["memory"]["parameters"] == pytest.approx(4 * 70.55e9 / 64, rel=1e-3)
    assert 16 <= chip["capacity"][0]["fewest_devices"] <= 24
