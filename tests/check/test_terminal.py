import copy
import io
import re

import pytest
import sample
from rich.cells import cell_len
from rich.console import Console
from support import host_only
from torch_ponte._check.report import terminal
from torch_ponte._check.schema import NOT_FINITE

pytestmark = host_only

COLOUR = re.compile(r"\x1b\[[\d;]*m")


def shown(document, *, width=100, encoding="utf-8", is_terminal=False):
    stream = io.TextIOWrapper(io.BytesIO(), encoding=encoding, write_through=True)
    colours = "standard" if is_terminal else None
    options = {"force_terminal": is_terminal, "color_system": colours, "no_color": False}
    terminal.show(document, Console(file=stream, width=width, height=24, **options))
    return stream.buffer.getvalue().decode(encoding)


def words(chip):
    """What is said about the chip, however it was wrapped and aligned."""
    return " ".join(shown(sample.document(chip)).split())


def test_a_finding_says_where_what_how_often_for_whom_and_how_to_fix_it():
    expected = """
Wrong answer (1)
  train.py:52  [narrowed-integer]
    > key = ids * 2654435761 % buckets
    An int64 is computed in 32 bits, and a value here needs more.
    Seen     once in warm-up, then once per step
    Affects  TorchTPU 0.2 and Ponte's PJRT target (inferred, not documented)
    Fix      Compute the hash on the CPU.
"""
    text = shown(sample.document(), width=80)
    assert expected in text
    assert text.count("inferred") == 1
    assert text.index("TPU: a prediction for TorchTPU 0.2") < text.index("Fails (1)")
    assert text.index("Fails (1)") < text.index("Wrong answer (1)") < text.index("Slow (2)")


def test_a_clean_run_fits_on_one_screen():
    lines = shown(sample.document(sample.clean_chip()), width=80).splitlines()
    assert len(lines) <= 24
    assert "Drift: negligible, with no relative error above 1.2e-7." in lines
    assert lines[-1] == "Verdict: pass. On Trainium, no problems found."


@pytest.mark.parametrize("width", [40, 80, 120])
def test_long_text_is_wrapped_even_on_an_ascii_stream(width):
    document = sample.with_text(sample.document(), "模型" * 20)
    for encoding in ("ascii", "utf-8"):
        lines = shown(document, width=width, encoding=encoding).splitlines()
        # A finding's place and the verdict are left whole.
        wrapped = [line for line in lines[:-1] if not line.endswith("]")]
        assert max(map(cell_len, wrapped)) <= width
        assert all(line == line.rstrip() for line in lines)


def test_colour_is_only_for_terminals_and_adds_no_meaning():
    plain = shown(sample.document(), width=120)
    coloured = shown(sample.document(), width=120, is_terminal=True)
    assert "\x1b" not in plain
    assert COLOUR.search(coloured)
    assert COLOUR.sub("", coloured) == plain


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[red]x[/]", "[red]x[/]"),
        ("[/closed]", "[/closed]"),
        (":smile:", ":smile:"),
        ("\x1b]0;x\x07", r"\x1b]0;x\x07"),
        ("\r\n\x9b2J", r"\r\n\x9b2J"),
        ("\u202e\ud800", r"\u202e\ud800"),
    ],
)
def test_the_users_text_stays_text(text, expected):
    def occurrences(given, wanted):
        output = shown(sample.with_text(sample.document(), given), is_terminal=True)
        assert COLOUR.sub("", output).replace("\n", "").isprintable()
        return output.count(wanted)

    assert occurrences(text, expected) == occurrences("@@", "@@") > 50


def test_the_document_is_left_as_it_was():
    document = sample.with_text(sample.document(), "\n")
    before = copy.deepcopy(document)
    shown(document)
    assert document == before


def test_paths_are_relative_only_below_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "app").mkdir()
    monkeypatch.chdir(tmp_path / "app")
    outside = tmp_path / "apple" / ("long" * 30)
    findings = [
        sample.finding(file=str(tmp_path / "app" / "model.py")),
        sample.finding(file=str(outside), line=0),
        sample.finding(file="", line=0, code=""),
    ]
    text = shown(sample.document(sample.clean_chip(findings=findings)))
    places = re.findall(r"  (.*)  \[host-read\]", text)
    assert places == ["model.py:88", str(outside), "(no source line)"]


@pytest.mark.parametrize(
    ("unit", "counts", "expected"),
    [
        ("model call", (3, [2, 2], 0), "3 times in warm-up, then twice per step"),
        ("model call", (1, [2, 5], 0), "once in warm-up, then 2 to 5 times per step"),
        (
            "model call",
            (0, [0, 3], 0),
            "never in warm-up, then 0 to 3 times per step (in 1 of 2 steps)",
        ),
        ("model call", (1, [0, 0], 0), "once in warm-up, then never again"),
        ("model call", (1, [], 0), "once in warm-up"),
        ("model call", (0, [0], 4), "4 times after the last step"),
        (None, (1200, [], 0), "1,200 times in the whole run"),
    ],
)
def test_counts_set_the_warm_up_apart(unit, counts, expected):
    finding = sample.finding(
        **dict(zip(("warm_up", "per_step", "afterwards"), counts, strict=True))
    )
    assert f"Seen {expected} Affects" in words(
        sample.clean_chip(step_unit=unit, findings=[finding])
    )


def test_long_lists_are_capped_and_suppressed_findings_only_counted():
    findings = [sample.finding(line=line, is_suppressed=line < 3) for line in range(1, 26)]
    text = words(sample.clean_chip(findings=findings))
    assert re.findall(r"train\.py:(\d+)", text) == [str(line) for line in (*range(3, 13), 3, 4, 5)]
    assert "and 13 more in the JSON and HTML reports 2 findings suppressed." in text
    assert text.endswith("pass. On Trainium, 23 slowdowns.")


def test_drift_ranks_the_leaves_by_their_own_error():
    text = words(sample.troubled_chip())
    assert "loss 3.2e-4 1.1e-3 1.0e-3 within the limit" in text
    assert "gradients 4.7e-2 8.3e-2 1.0e-2 over the limit" in text
    assert "Own Inherited bfloat16 blocks.2.attn.qkv (Linear) 1.2e-2 5.0e-3 2.7e-2" in text
    assert "GPT" not in text


def test_advice_names_the_modules_and_the_run_that_confirmed_it():
    text = words(sample.troubled_chip())
    assert 'backward(), (outside any module) with torch.ponte.precision("high"):' in text
    assert "with torch.tpu.precision(torch.tpu.Precision.HIGH):" in text
    assert "3 of the 14 places with matmuls, the fewest found in 9 runs" in text
    assert "within the limits: loss 2.1e-5, gradients 6.4e-3." in text
    assert "torch.tpu" not in words(sample.clean_chip(drift=sample.drift()))


def test_advice_for_most_modules_is_one_call():
    text = words(sample.clean_chip(drift=sample.drift(advice=sample.advice(candidates=4))))
    assert 'torch.set_float32_matmul_precision("high")' in text
    assert "torch.ponte.precision" not in text


def test_advice_that_falls_short_says_so():
    advice = sample.advice(is_enough=False, errors={"loss": NOT_FINITE})
    text = words(sample.clean_chip(drift=sample.drift(advice=advice)))
    assert "That is not enough. A run that did so was still over: loss not finite." in text
    assert "fewest" not in text
    assert "is not the cause" in words(sample.clean_chip(drift=sample.drift(advice=None)))


def test_estimates_are_of_steady_steps_but_the_warm_up_must_fit_too():
    steps = [
        sample.step(peak_bytes=40 * sample.GIB, matmul_flops=10**15),
        sample.step(),
        sample.step(matmul_flops=5 * 10**12),
    ]
    text = words(sample.clean_chip(steps=steps))
    assert "(estimates for a steady step) Peak memory: 18 GiB (40 GiB in warm-up)" in text
    assert "Matmul work: 4.1 TFLOP to 5 TFLOP" in text
    assert "Trainium1 32 GiB 190 TFLOP/s no, 8 GiB over" in text
    assert "Trainium2 96 GiB 667 TFLOP/s yes, 42% used" in text


@pytest.mark.parametrize(
    ("changes", "verdict", "reason"),
    [
        ({"ending": "steps"}, "pass", "no problems found"),
        ({"ending": "crashed"}, "incomplete", "the program crashed"),
        ({"ending": "timeout"}, "incomplete", "the program timed out"),
        ({"ending": "interrupted"}, "incomplete", "the program was interrupted"),
        ({"ending": "idle", "steps": [], "drift": None}, "incomplete", "nothing was checked"),
        ({"drift": None}, "incomplete", "drift was not measured"),
        ({"drift": sample.drift()}, "fail", "drift over the limit"),
        ({"steps": [sample.step(peak_bytes=2**40)]}, "incomplete", "it may not fit in memory"),
        (
            {"findings": [sample.finding(rank="fails"), sample.finding()]},
            "fail",
            "1 failure, 1 slowdown",
        ),
    ],
)
def test_the_verdict_claims_no_more_than_was_checked(changes, verdict, reason):
    text = shown(sample.document(sample.clean_chip(**changes)), width=40)
    assert text.splitlines()[-1] == f"Verdict: {verdict}. On Trainium, {reason}."


def test_a_check_of_shapes_says_what_it_did_not_compute():
    text = shown(sample.document(sample.clean_chip(drift=None), shapes_only=True))
    assert "large tensors were not computed" in text
    assert "Drift" not in text
