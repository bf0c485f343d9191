"""Keeping secrets from the command line and the environment out of a report.

No rule can tell every secret from an ordinary word. So a value is hidden unless it is plainly
harmless: a short number, or the path of something that exists.
"""

import json
import os
import re
import shlex
import urllib.parse
from collections.abc import Iterator, Mapping, Sequence

from .. import CHECK_VARIABLE
from ..schema import ChipReport

HIDDEN = "***"

_SECRET_NAME = re.compile(
    r"secret|passw|passphrase|credential|cookie|webhook|private|signature|authorization"
    r"|(token|key|pass|pwd|auth)(?![a-z])|(?<![a-z])(pw|pin|pat|dsn|sas|jwt|otp)(?![a-z])"
)
_NUMBER = re.compile(r"[-+]?(\d{1,9}(\.\d{0,12})?|\.\d{1,12})(e[-+]?\d{1,3})?", re.IGNORECASE)
_OPTION = re.compile(r"--[A-Za-z][\w.-]{0,40}|-[A-Za-z]")
_SETTING = re.compile(r"(\+{0,2}-{0,2}[A-Za-z_][\w.-]{0,40})=(?!=*$)(.*)", re.DOTALL)
_SWITCHES = ("true", "false", "none", "null", "auto")
# Secrets by their form, wherever they came from: a URL's password or query, and common tokens.
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/]+)@")
_KNOWN_FORMS = re.compile(
    r"(?<=://)[^\s/]+(?=@)|(?<=[?&])[\w-]+=[^\s&'\"]{8,}|(?<=Bearer )[\w.~+/=-]{8,}"
    r"|\b(hf_[A-Za-z0-9]{30,}|gh[pousr]_\w{30,}|sk-[\w-]{20,}|A[KS]IA[A-Z0-9]{16})"
)
_PATH = re.compile(r"(?<![\w/])(/[^\s'\"]*\w)")
# Hiding anything shorter would garble ordinary words and numbers.
_SHORTEST_SECRET, _SHORTEST_VALUE = 4, 6


def _has_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(re.sub(r"([a-z])([A-Z])", r"\1_\2", name).lower()))


def _is_harmless(name: str, value: str) -> bool:
    if not value or value.lower() in _SWITCHES or os.path.exists(value):
        return True
    return not _has_secret_name(name) and _NUMBER.fullmatch(value) is not None


def _arguments(program: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """Each word as the part that names something, the name that its value has, and that value."""
    option = ""
    for i, word in enumerate(program):
        is_module = program[:i] == ["-m"] or (i == 0 and word.startswith("-m"))
        if _has_secret_name(option) and not word.startswith("--"):
            yield "", option, word
        elif is_module or word == "--" or _OPTION.fullmatch(word):
            yield word, "", ""
        elif setting := _SETTING.fullmatch(word):
            yield f"{setting[1]}=", setting[1], setting[2]
        elif re.match(r"-[A-Za-z]", word):
            yield word[:2], word[:2], word[2:]
        else:
            yield "", option, word
        option = word if word.startswith("-") and "=" not in word else ""


def command_line(program: Sequence[str]) -> str:
    return " ".join(
        (name_part and shlex.quote(name_part)) + HIDDEN
        if not _is_harmless(name, value)
        else shlex.quote(name_part + value)
        for name_part, name, value in _arguments(list(program))
    )


def _spellings(value: str) -> set[str]:
    """As it is, and as a message may quote it."""
    quoted = repr(value)[1:-1], json.dumps(value)[1:-1], shlex.quote(value)
    in_urls = urllib.parse.quote(value, safe=""), urllib.parse.unquote(value)
    return {value, value.strip(), *quoted, *in_urls}


def _any_of(values: set[str], pattern: str) -> re.Pattern[str]:
    longest_first = sorted(filter(None, values), key=len, reverse=True)
    return re.compile(pattern.format("|".join(map(re.escape, longest_first)) or "(?!)"))


class Secrets:
    """A value with a name such as --api-key or HF_TOKEN is hidden everywhere. Any other is hidden
    in what the program itself says, where it stands as a word."""

    def __init__(self) -> None:
        self._known: set[tuple[str, str]] = set()
        self._named: set[str] = set()
        self._others: set[str] = set()

    def learn(self, program: Sequence[str], environment: Mapping[str, str]) -> None:
        arguments = {(name, value) for _, name, value in _arguments(list(program))}
        variables = {x for x in environment.items() if x[0] != CHECK_VARIABLE}
        for name, value in (arguments | variables) - self._known:
            self._known.add((name, value))
            if not _is_harmless(name, value):
                self._add(name, value, is_argument=(name, value) in arguments)

    def _add(self, name: str, value: str, is_argument: bool) -> None:
        # A program may take a list, a URL or a document apart, and quote one piece.
        pieces = {*re.split(r"[\s,;'\"{}\[\]]+", value), *re.split(r"[^\w.+-]+", value)}
        pieces = {x for x in pieces if len(x) >= _SHORTEST_VALUE and not _is_harmless(name, x)}
        words = {x for x in pieces if x.isalpha()}
        named, others = set(_URL_PASSWORD.findall(value)), pieces - words
        if _has_secret_name(name):
            named |= {value, *others}
        if _has_secret_name(name) or is_argument:  # the rest, such as PATH, have many plain words
            others |= words
        if len(value) >= _SHORTEST_VALUE:
            others.add(value)
        self._named.update(*(_spellings(x) for x in named if len(x) >= _SHORTEST_SECRET))
        self._others.update(*map(_spellings, others))

    def hide_named(self, text: str) -> str:
        return _KNOWN_FORMS.sub(HIDDEN, _any_of(self._named, "{}").sub(HIDDEN, text))

    def hide_all(self, text: str) -> str:
        """A path that exists is left, though a part of it may be the user's name."""
        others = _any_of(self._others, r"(?<!\w)({})(?!\w)")
        text = self.hide_named(text)
        paths = [x.span() for x in _PATH.finditer(text) if os.path.exists(x[0])]

        def replacement(found: re.Match[str]) -> str:
            is_in_path = any(start <= found.start() and found.end() <= end for start, end in paths)
            return found[0] if is_in_path else HIDDEN

        return others.sub(replacement, text)

    def hide_in(self, chip: ChipReport) -> None:
        """In each part that holds any of the program's text."""
        hide = self.hide_named
        for found in chip["findings"]:
            for key in ("file", "code", "message", "fix"):
                found[key] = hide(found[key])
            for other in found["also_at"]:
                other["file"] = hide(other["file"])
        for reasons in (chip["not_checked"], chip["incomplete"]):
            reasons[:] = map(hide, reasons)
        for step in chip["steps"]:
            step["loss_file"] = hide(step["loss_file"])
        for graph in chip["compilation"]["graphs"] if chip["compilation"] else ():
            graph["file"] = hide(graph["file"])
        if drift := chip["drift"]:
            for module in drift["modules"]:
                module["name"], module["type"] = hide(module["name"]), hide(module["type"])
            if advice := drift["advice"]:
                advice["modules"][:] = map(hide, advice["modules"])
