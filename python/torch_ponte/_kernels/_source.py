"""A body's text, and where it is in the user's files, for a compiler's message to point to."""

import collections
import dataclasses
import inspect
import linecache
import os
from pathlib import Path

_PACKAGE = os.path.dirname(os.path.dirname(__file__))


def _first_line_in(file: str, text: str) -> int | None:
    """Where a string literal starts, though some of its lines may be escaped or formatted."""
    places = collections.defaultdict(list)
    for number, line in enumerate(linecache.getlines(file), 1):
        places[line.strip()].append(number)
    lines = [(i, line.strip()) for i, line in enumerate(text.split("\n")) if line.strip()]
    votes = collections.Counter(number - i for i, line in lines for number in places[line])
    for first, count in votes.most_common(1):
        if 2 * count > len(lines) and first > 0:
            return first
    return None


@dataclasses.dataclass(frozen=True)
class Source:
    text: str
    file: str
    first_line: int
    folder: str | None = None  # where to look for what it includes

    @staticmethod
    def of(given: str | os.PathLike[str]) -> "Source":
        """A string with no brace cannot be code, so it is a path."""
        if not isinstance(given, str | os.PathLike):
            raise TypeError(f"A body is text or a path, not {type(given).__name__}")
        if not isinstance(given, str) or not ("{" in given or "\n" in given):
            path = Path(given).absolute()
            text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
            return Source(text, str(path), 1, str(path.parent))
        frame = inspect.currentframe()
        while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
            frame = frame.f_back
        file, line = (frame.f_code.co_filename, frame.f_lineno) if frame else ("<unknown>", 0)
        first = _first_line_in(file, given)
        return Source(given, file, first) if first else Source(given, f"<text at {file}:{line}>", 1)
