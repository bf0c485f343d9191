import html
import json
import os
import re
import shutil
import signal
import subprocess
import threading

import pytest
import sample
from support import host_only
from torch_ponte._check.report import charts, page
from torch_ponte._check.schema import NOT_FINITE

pytestmark = host_only

HOSTILE = (
    "\"'></title></text></svg></style></code><img src=missing.png><script>window.ran = 1</script>"
    '<svg onload="window.ran = 1"><link rel=stylesheet href=missing.css>{{ 6 * 7 }}&lt;<!--'
)


class Browser:
    """One tab of Chromium, driven over the DevTools pipe."""

    def __init__(self, process, folder):
        self.process, self.folder = process, folder
        self.unread, self.events, self.session = b"", [], {}
        tab = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **tab, flatten=True)
        for domain in ("Page", "Network", "Log"):
            self.call(f"{domain}.enable")

    def receive(self):
        while b"\0" not in self.unread:
            chunk = self.process.stdout.read1()
            assert chunk, "Chromium has stopped"
            self.unread += chunk
        message, self.unread = self.unread.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        message = {"id": 1, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        while "id" not in (reply := self.receive()):
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def heard(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, source, width=1100, scheme="light"):
        path = self.folder / "report.html"
        path.write_text(source, encoding="utf-8")
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **screen)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", features=features)
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.heard("Page.loadEventFired"):
            self.receive()

    def evaluate(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def each(self, selector, expression):
        return self.evaluate(f"[...document.querySelectorAll('{selector}')].map(x => {expression})")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("the page is tested in Chromium, which is not installed")
    folder = tmp_path_factory.mktemp("browser")
    flags = [
        "--headless",
        "--no-sandbox",  # which cannot start as root
        "--disable-gpu",
        "--disable-dev-shm-usage",
        "--disable-background-networking",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--remote-debugging-pipe",
        f"--user-data-dir={folder / 'profile'}",
    ]
    # Chromium reads commands from descriptor 3 and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", program, *flags]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, start_new_session=True) as process:
        # If it hangs, this turns the wait for its answer into a failure.
        watchdog = threading.Timer(300, os.killpg, (process.pid, signal.SIGKILL))
        watchdog.start()
        try:
            yield Browser(process, folder)
        finally:
            watchdog.cancel()
            os.killpg(process.pid, signal.SIGKILL)


def extreme_chip(layers, steps):
    modules = sample.modules(layers)
    modules[0].update(error=0.0, own=0.0)
    modules[-2].update(error=NOT_FINITE, own=NOT_FINITE)
    counts = [sample.step(compiles=300), *(sample.step(compiles=i % 2) for i in range(1, steps))]
    return sample.troubled_chip(steps=counts, drift=sample.drift(modules=modules))


def test_hostile_text_adds_no_element_and_requests_nothing_even_without_the_policy(browser):
    def elements(text):
        chips = sample.troubled_chip(), extreme_chip(3, 2)
        source = page.render(sample.with_text(sample.document(*chips), text))
        source, removed = re.subn('<meta http-equiv="Content-Security-Policy".*>', "", source)
        assert removed == 1
        browser.open(source)
        return browser.each("*", "[x.tagName, ...x.getAttributeNames()]")

    assert elements("harmless") == elements(HOSTILE)
    assert browser.evaluate("window.ran") is None
    requests = [event["request"]["url"] for event in browser.heard("Network.requestWillBeSent")]
    assert requests == [(browser.folder / "report.html").as_uri()]
    assert browser.evaluate("document.title").endswith(HOSTILE)
    assert browser.each(".finding pre", "x.textContent")[0].endswith(HOSTILE)
    assert HOSTILE in browser.each(".drift title", "x.textContent")[0]


def test_the_policy_allows_the_style_sheet_and_no_script(browser):
    source = page.render(sample.document())
    browser.open(source)
    assert browser.heard("Log.entryAdded") == []
    assert browser.each("script, a, [src], [href], [style]", "x.tagName") == []
    assert browser.each("body", "getComputedStyle(x).margin") == ["0px"]
    browser.open(source.replace("<main>", "<main><script>window.ran = 1</script>"))
    assert browser.evaluate("window.ran") is None


@pytest.mark.parametrize(("layers", "steps", "width"), [(3, 1, 360), (600, 1000, 360), (8, 6, 900)])
def test_charts_are_laid_out_within_the_screen(browser, layers, steps, width):
    chip = extreme_chip(layers, steps)
    browser.open(page.render(sample.document(chip, program="long" * 100)), width)
    browser.each("details", "x.open = true")
    assert browser.evaluate("document.documentElement.scrollWidth") <= width
    boxes = browser.each(".chart", "x.getBoundingClientRect().toJSON()")
    assert [box["width"] > width / 2 and box["height"] > 100 for box in boxes] == [True, True]
    marks = browser.each(".chart circle, .chart .bar", "x.getBoundingClientRect().toJSON()")
    assert len(marks) > layers
    assert all(mark["width"] > 0 and mark["height"] > 0 for mark in marks)
    assert all(0 < mark["left"] < mark["right"] < width for mark in marks)
    assert len(browser.each(".drift title", "x.textContent")) == layers
    assert {"0", "not finite"} < set(browser.each(".drift .y-axis text", "x.textContent"))


def test_the_colours_follow_the_reader(browser):
    def brightness(scheme):
        browser.open(page.render(sample.document()), scheme=scheme)
        [colours] = browser.each("body", "(s => [s.color, s.backgroundColor])(getComputedStyle(x))")
        return [sum(map(int, re.findall(r"\d+", colour))) / 3 for colour in colours]

    (dark_text, light_page), (light_text, dark_page) = brightness("light"), brightness("dark")
    assert max(dark_text, dark_page) < 60
    assert min(light_text, light_page) > 200


def test_it_shows_inside_a_notebook_frame(browser):
    browser.open(f'<iframe srcdoc="{html.escape(page.render(sample.document()))}"></iframe>')
    assert browser.evaluate("frames[0].getComputedStyle(frames[0].document.body).margin") == "0px"
    assert browser.evaluate("frames[0].document.querySelectorAll('.chart').length") == 4
    assert len(browser.heard("Network.requestWillBeSent")) == 1


def test_nothing_is_capped_or_left_out():
    findings = [sample.finding(line=line, is_suppressed=line > 30) for line in range(1, 33)]
    source = page.render(sample.document(sample.troubled_chip(findings=findings)))
    assert re.findall(r"train\.py:(\d+)", source) == [
        str(line) for line in (1, 2, 3, *range(1, 33))
    ]
    assert all(module["name"] in source for module in sample.modules(24))
    for text in ("2 findings suppressed", ">inferred<", ">documented<", "the fewest found in 9"):
        assert text in source


def test_unprintable_text_is_escaped():
    source = page.render(sample.with_text(sample.document(), "\ud800\u202e\0é"))
    assert r"\ud800\u202e\x00é".encode() in source.encode()
    assert source.replace("\n", "").isprintable()


def test_a_run_with_no_work_has_no_charts():
    chip = sample.clean_chip(ending="idle", step_unit=None, steps=[], drift=None)
    source = page.render(sample.document(chip))
    assert "No work reached the device" in source
    assert "<svg" not in source


@pytest.mark.parametrize("errors", [[0.0], [NOT_FINITE], [1e-3], [1e-300, 1e25], [1e20], [1e-20]])
def test_any_error_has_a_place_on_the_scale(errors):
    leaf = sample.modules(1)[0]
    chart = charts.drift_by_layer([{**leaf, "error": x, "own": x, "bfloat16": x} for x in errors])
    heights = [dot.y for series in chart.series for dot in series.dots]
    assert len(heights) == 3 * len(errors)
    assert set(heights) <= {level.at for level in chart.levels}


def test_one_late_compile_shows_among_a_thousand_steps():
    steps = [sample.step(compiles={0: 900, 700: 1}.get(index, 0)) for index in range(1000)]
    chart = charts.compiles_by_step(sample.clean_chip(steps=steps))
    pairs = zip(chart.bars, chart.columns, strict=True)
    shown = [column.tooltip for bar, column in pairs if bar.height >= 3]
    assert shown == ["Warm-up: 900 compiles", "Steps 692 to 701: 1 compile in all"]


@pytest.mark.parametrize("width", [360, 1100])
def test_it_opens_with_the_verdict_and_three_things_to_do(browser, width):
    browser.open(page.render(sample.document(sample.sized_chip())), width)
    fails, room, wrong = browser.each(".tasks li", "x.innerText")
    assert sample.troubled_chip()["findings"][0]["fix"] in fails
    assert "Run it on at least 19 devices" in room
    assert "train.py:" in wrong
    assert browser.evaluate("document.querySelector('.tasks').getBoundingClientRect().bottom") < 800
    assert browser.evaluate("document.documentElement.scrollWidth") <= width
    text = " ".join(browser.evaluate("document.body.innerText").split())
    assert text.index("Verdict: fail") < text.index("First things to do")
    for figures in ("19 1.5 s (links)", "all_gather 8 65 8 GiB 7 GiB", "peak memory is 190 GiB"):
        assert figures in text
    assert "A second seed's are 3.0e-2" in text


def test_text_in_the_newer_sections_stays_text(browser):
    browser.open(page.render(sample.with_text(sample.document(sample.sized_chip()), HOSTILE)))
    assert browser.evaluate("window.ran") is None
    assert browser.each("img, script, link", "x.tagName") == []
    assert all(HOSTILE in x for x in browser.each(".tasks li", "x.textContent"))
