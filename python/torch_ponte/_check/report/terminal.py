"""A report as a summary for the terminal."""

from collections.abc import Iterator, Sequence

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from ..schema import ChipReport, Document, Drift, Finding
from . import wording
from .priorities import first_tasks
from .sections import Section, sections_of

_LONGEST_LIST = 10
_LONGEST_CODE = 200
_WIDEST = 110  # longer lines are hard to follow
_COLOURS: dict[wording.Tone, str] = {"good": "green", "warning": "yellow", "bad": "red"}
_BLANK = Text()

# Rich looks for markup in a str, so everything that reaches it from here is a Text.
_Blocks = Iterator[RenderableType]


class _Underline:
    """Rich's own rule, when it has no title, is not ASCII even on a stream that must be."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text(("-" if options.ascii_only else "─") * options.max_width, "dim")


def show(document: Document, console: Console) -> None:
    document = wording.readable(document, console.encoding)
    options = console.options.update_width(min(console.width, _WIDEST))
    for block in _report(document):
        if isinstance(block, Text) and block.no_wrap:
            console.print(block, soft_wrap=True)
            continue
        for segments in console.render_lines(block, options, pad=False):
            line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            line.rstrip()  # tables pad with spaces, which would litter a log
            console.print(line, soft_wrap=True)
    # In a log it stays on one line however long, for `tail -1` and `grep`.
    console.print(_verdict(document), soft_wrap=not console.is_terminal)


def _report(document: Document) -> _Blocks:
    yield Text.assemble(
        ("ponte check ", "bold"), document["program"], _aside(wording.versions(document))
    )
    if document["shapes_only"]:
        yield Text(wording.SHAPES_ONLY)
    for chip in document["chips"]:
        opening = (part(chip) for part in (_run, _findings, _drift))
        for section in (*opening, *map(_section, sections_of(chip)), _not_checked(chip)):
            if blocks := list(section):
                yield _BLANK
                yield from blocks
    if tasks := first_tasks(document):
        yield _BLANK
        yield _heading("First things to do")
        rows = []
        for number, task in enumerate(tasks, 1):
            place = f"{task.place}, on" if task.place else "On"
            rows += [(f"{number}.", f"{place} {task.chips}: {task.problem}"), ("", task.fix)]
        yield _indented(_labelled(rows, gap=1))
    yield _BLANK


def _verdict(document: Document) -> Text:
    chips = [
        Text.assemble(
            f"{'on' if i else 'On'} {chip['chip']}, ", _remark(wording.chip_verdict(chip))
        )
        for i, chip in enumerate(document["chips"])
    ]
    word = _remark(wording.verdict(document))
    return Text.assemble(("Verdict: ", "bold"), word, ". ", Text("; ").join(chips), ".")


def _run(chip: ChipReport) -> _Blocks:
    yield Text.assemble((chip["chip"], "bold"), f": {wording.prediction(chip)}")
    yield _Underline()
    yield Text(wording.ending(chip), "yellow" if wording.is_incomplete(chip) else "")
    if activity := wording.activity(chip):
        yield _indented(_labelled(activity))


def _findings(chip: ChipReport) -> _Blocks:
    groups = wording.ranked(chip)
    for position, (rank, findings) in enumerate(groups.items()):
        if position:
            yield _BLANK
        colour = _COLOURS[wording.RANK_TONES[rank]]
        yield Text(f"{wording.RANK_TITLES[rank]} ({len(findings):,})", f"bold {colour}")
        for index, finding in enumerate(findings[:_LONGEST_LIST]):
            if index:
                yield _BLANK
            yield from _finding(finding, chip, colour)
        if len(findings) > _LONGEST_LIST:
            yield _BLANK
            yield _indented(Text(_more(findings), "dim"))
    if count := len(wording.suppressed(chip)):
        if groups:
            yield _BLANK
        yield Text(f"{wording.counted(count, 'finding')} suppressed.", "dim")


def _finding(finding: Finding, chip: ChipReport, colour: str) -> _Blocks:
    place = (wording.location(finding), "bold")
    # A path that is broken across lines can be neither clicked nor copied.
    yield Text.assemble("  ", place, "  ", (f"[{finding['kind']}]", colour), no_wrap=True)
    if code := finding["code"]:
        code = code if len(code) <= _LONGEST_CODE else f"{code[:_LONGEST_CODE]}..."
        yield _indented(_labelled([(">", code)], style="cyan", gap=1), 4)
    yield _indented(Text(finding["message"]), 4)
    yield _indented(_labelled(wording.details(finding, chip)), 4)


def _drift(chip: ChipReport) -> _Blocks:
    drift = chip["drift"]
    if drift is None:
        return
    if summary := wording.negligible_drift(drift):
        yield Text.assemble(("Drift", "bold"), f": {summary}.")
        return
    yield _heading("Drift", wording.DRIFT_NOTE)
    yield from _drift_tables(drift)
    if explanation := wording.no_remedy(drift):
        yield _BLANK
        yield _indented(Text(explanation))
    if drift["advice"]:
        yield _BLANK
        yield from _remedy(wording.remedy(drift["advice"], chip))


def _drift_tables(drift: Drift) -> _Blocks:
    results = _table("Result", ">Error", ">bfloat16", ">Limit", "")
    for result in drift["results"]:
        errors = _errors(result["error"], result["bfloat16"], result["limit"])
        results.add_row(Text(result["name"]), *errors, _remark(wording.standing(result)))
    yield _indented(results)
    if worst := wording.worst_modules(drift):
        modules = _table("Modules that add the most", ">Own", ">Inherited", ">bfloat16")
        for module in worst:
            name = Text.assemble(wording.module_name(module["name"]), _aside(module["type"]))
            modules.add_row(name, *_errors(module["own"], module["inherited"], module["bfloat16"]))
        yield _BLANK
        yield _indented(modules)


def _remedy(remedy: wording.Remedy) -> _Blocks:
    yield _indented(Text(remedy.action, "bold"))
    if remedy.modules:
        yield _indented(Text(", ".join(_capped(remedy.modules))), 4)
    for line in remedy.code:
        yield _indented(Text(line, "cyan"), 4)
    yield _indented(Text(remedy.search))
    yield _indented(_remark(remedy.outcome))


def _section(section: Section) -> _Blocks:
    yield _heading(section.title, section.note)
    for part in section.parts:
        if isinstance(part, str):
            yield _indented(Text(part))
            continue
        table = _table(*part.headers)
        for row in part.rows:
            table.add_row(*(Text(x) if isinstance(x, str) else _remark(x) for x in row))
        yield _indented(table)


def _not_checked(chip: ChipReport) -> _Blocks:
    if chip["not_checked"]:
        yield _heading("Not checked")
        yield _indented(_labelled([("-", item) for item in _capped(chip["not_checked"])], gap=1))


def _capped(items: Sequence[str]) -> list[str]:
    return [*items[:_LONGEST_LIST], _more(items)] if len(items) > _LONGEST_LIST else list(items)


def _more(items: Sequence[object]) -> str:
    return f"and {len(items) - _LONGEST_LIST:,} more in the JSON and HTML reports"


def _heading(title: str, note: str = "") -> Text:
    return Text.assemble((title, "bold"), _aside(note))


def _aside(note: str) -> Text:
    return Text(f" ({note})" if note else "", "dim")


def _remark(remark: wording.Remark) -> Text:
    return Text(remark.text, _COLOURS[remark.tone])


def _errors(*values: float) -> list[Text]:
    return [Text(wording.error(value)) for value in values]


def _indented(block: RenderableType, by: int = 2) -> Padding:
    return Padding(block, (0, 0, 0, by))


def _labelled(rows: Sequence[tuple[str, str]], style: str = "", gap: int = 2) -> Table:
    grid = Table.grid(padding=(0, gap, 0, 0))
    grid.add_column(style="dim", no_wrap=True, overflow="crop")
    grid.add_column(style=style, overflow="fold")
    for label, text in rows:
        grid.add_row(Text(label), Text(text))
    return grid


def _table(*headers: str) -> Table:
    """A header that starts with ">" is over numbers."""
    table = Table(box=None, padding=(0, 3, 0, 0), pad_edge=False, header_style="dim")
    for header in headers:
        is_numeric = header.startswith(">")
        # Rich's default for what overflows is an ellipsis, which an ASCII stream would refuse.
        table.add_column(
            Text(header.removeprefix(">")),
            justify="right" if is_numeric else "left",
            overflow="fold",
        )
    return table
