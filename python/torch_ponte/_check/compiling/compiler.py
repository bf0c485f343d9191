"""A chip's real compiler, in a process of its own, since a compiler may crash."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple


class Unavailable(Exception):
    """The compiler is not installed, or did not start."""


class Outcome(NamedTuple):
    error: str = ""
    seconds: float = 0
    bytes_needed: int = -1  # by a run, beyond its inputs; negative if the compiler does not say


class Compiler:
    def __init__(self, chip: int, launcher: Sequence[str | Path] = ()) -> None:
        self._command = [*launcher, sys.executable, "-m", f"{__package__}.server", str(chip)]
        self._process: Any = None
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115

    def _answer(self) -> Outcome:
        if line := self._process.stdout.readline():
            return Outcome(**json.loads(line))
        status, self._process = self._process.wait(), None
        self._log.seek(0)
        lines = self._log.read().splitlines()
        last_words = next((x for x in lines if x.startswith("F")), "".join(lines[-1:]))
        return Outcome(f"The compiler crashed with status {status}. {last_words}".strip())

    def start(self) -> None:
        self._log.seek(0)
        self._log.truncate()
        self._process = subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            env={**os.environ, "PONTE_TARGET": "host", "TORCH_DEVICE_BACKEND_AUTOLOAD": "1"},
        )
        if error := self._answer().error:
            raise Unavailable(error)

    def compile(self, module: Path) -> Outcome:
        if not self._process:
            self.start()
        print(json.dumps(str(module.absolute())), file=self._process.stdin, flush=True)
        return self._answer()

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
        self._log.close()
