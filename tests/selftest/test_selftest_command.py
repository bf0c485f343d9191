"""The command survives its checks, keeps to its time, and reports only what it saw."""

import json
import os

import pytest
from selftesting import Run
from support import host_only
from torch_ponte._cli import main
from torch_ponte._selftest import environment
from torch_ponte._selftest.check import Check
from torch_ponte._selftest.checks.speed import timing_of
from torch_ponte._selftest.report import Report

pytestmark = host_only

SECRET = "correct-horse-battery-42"


def test_each_kind_of_failure_is_reported_and_the_next_check_runs(tmp_path):
    run = Run(
        tmp_path,
        """
        def right():
            compare([torch.ones(2).to("ponte") * 2], [torch.full((2,), 2.0)])
        def wrong():
            compare([torch.ones(2).to("ponte")], [torch.zeros(2)])
        def raises():
            raise ValueError("\\x1b[2J" + os.environ["HF_TOKEN"])
        def leaves_an_error():
            torch.ones(2).to("ponte")[torch.tensor([5]).to("ponte")]
        def crashes():
            print("its last words", os.environ["HF_TOKEN"], file=sys.stderr)
            import resource
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.abort()
        def exits():
            os._exit(0)
        def falls_back():
            torch.linalg.ldl_factor_ex(torch.eye(3, device="ponte"))
        def last():
            right()
        only(right, wrong, raises, leaves_an_error, crashes, exits, falls_back, last)
        """,
        HF_TOKEN=SECRET,
        PONTE_FALLBACK="error",
    )
    assert (run.status, run.report["verdict"]) == (1, "fail")
    assert list(run.statuses.values()) == [
        *("passed", "wrong", "raised", "raised", "crashed", "crashed", "fell back", "passed")
    ]
    assert "Aborted.\nits last words ***" in run.checks["crashes"]["detail"]
    assert run.checks["falls_back"]["fallbacks"] == {"aten::linalg_ldl_factor_ex": 1}
    assert (run.report["format"], run.report["version"]) == ("ponte-selftest", 1)
    assert run.report["settings"]["PONTE_FALLBACK"] == "error"
    assert "9/9     passed       planted: last" in run.progress
    assert SECRET not in run.path.read_text() + run.summary + run.progress
    assert "ValueError: \\x1b[2J***" in run.summary


@pytest.mark.slow
def test_a_hang_is_stopped_and_the_next_check_runs(tmp_path):
    set_up = """
        def hangs():
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            time.sleep(1e6)
        def last():
            pass
        only(hangs, last)
        command._SHARE_OF_ONE_CHECK, command._LEAST_SECONDS_FOR_ONE_CHECK = 0, 3
        """
    run = Run(tmp_path, set_up)
    assert (run.status, run.statuses) == (3, {"hangs": "timed out", "last": "passed"})


def test_when_the_time_is_up_the_rest_is_not_run(tmp_path):
    run = Run(tmp_path, "only(lambda: time.sleep(1e6), print)", "--minutes", "0.02")
    assert (run.status, run.statuses) == (3, {"<lambda>": "not run", "print": "not run"})
    assert "planted: 2" in run.summary


def test_an_interrupted_run_keeps_its_report_and_leaves_no_process(tmp_path):
    set_up = f"""
        def first():
            pass
        def interrupts():
            open({str(tmp_path / "worker")!r}, "w").write(str(os.getpid()))
            os.link({str(tmp_path / "report.json")!r}, {str(tmp_path / "early")!r})
            os.kill(os.getppid(), signal.SIGTERM)
            time.sleep(1e6)
        only(first, interrupts)
        """
    run = Run(tmp_path, set_up)
    assert (run.status, run.statuses) == (130, {"first": "passed", "interrupts": "not run"})
    assert (tmp_path / "early").exists()
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "worker").read_text()), 0)


def test_a_device_that_does_not_start_and_a_full_disk_are_both_told(tmp_path):
    run = Run(tmp_path, "", "--json", "/dev/full", PONTE_TARGET=str(tmp_path / "absent.so"))
    report, _ = json.JSONDecoder().raw_decode(run.summary)
    first, *others = report["checks"]
    assert (run.status, report["device"], first["status"]) == (1, None, "raised")
    assert "absent.so" in first["detail"]
    assert {x["status"] for x in others} == {"not run"}
    assert "cannot write '/dev/full': No space left on device" in run.progress


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--minutes", "0"], "above zero"),
        (["--minutes", "nan"], "above zero"),
        (["--minutes", "\x1b[2J"], "a number of minutes"),
        (["--json", "/absent/report.json"], "cannot write"),
        (["--json", f"{__file__}/report.json"], "cannot write"),
        (["--json", "."], "cannot write"),
    ],
)
def test_a_bad_option_is_refused_at_once(words, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["selftest", *words])
    error = capsys.readouterr().err
    assert message in error
    assert "\x1b" not in error


def test_emulation_is_refused(monkeypatch, capsys):
    monkeypatch.setenv("PONTE_EMULATE", "tpu")
    assert main(["selftest"]) == 2
    assert "PONTE_EMULATE is set" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("status", "may_fall_back", "verdict"),
    [
        ("passed", False, "pass"),
        ("contradicted", False, "pass"),
        ("fell back", True, "pass"),
        ("fell back", False, "incomplete"),
        ("timed out", True, "incomplete"),
        ("wrong", True, "fail"),
    ],
)
def test_the_verdict(status, may_fall_back, verdict):
    report, check = Report(1), Check("group", "name", print, may_fall_back)
    report.expect([check])
    assert report.data["verdict"] == "incomplete"
    report.record(check, {"status": status}, 0)
    assert (report.data["verdict"], report.data["checks"][0]["status"]) == (verdict, status)


def test_settings_are_shown_without_secrets():
    variables = {
        "PONTE_TARGET": "xla-cpu",
        "PONTE_THREADS": "8",
        "CUDA_VISIBLE_DEVICES": "0,1",
        "XLA_FLAGS": f"--xla_gpu_autotune_level=0 --xla_dump_to=s3://{SECRET}",
        "NEURON_API_KEY": "123456",
        "TPU_NAME": "a private name",
        "HF_TOKEN": SECRET,
    }
    assert environment.settings(variables, environment.secrets_in(variables)) == {
        "PONTE_TARGET": "xla-cpu",
        "PONTE_THREADS": "8",
        "CUDA_VISIBLE_DEVICES": "0,1",
        "XLA_FLAGS": "--xla_gpu_autotune_level=0 --xla_dump_to=***",
        "NEURON_API_KEY": "***",
        "TPU_NAME": "***",
    }


def test_a_speedup_is_the_median_of_each_rounds_ratio():
    timing = timing_of({"ponte": [1, 2, 10], "cpu": [3, 4, 30], "cuda": [1, 1, 5]}, 8, "GB/s")
    assert timing["speedups"] == {"cpu": 3, "cuda": 0.5}
    assert timing["rates"] == {"ponte": 4, "cpu": 2, "cuda": 8}
