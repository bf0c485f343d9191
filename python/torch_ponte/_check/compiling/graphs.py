"""In the program's process: the host stands in for the chip, and each graph gets a user's line."""

import contextlib
import json
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from ... import _bridge, _device
from ..._caller import is_users
from ..findings import NOWHERE, Site
from ..untraced import untraced

GRAPHS = "graphs"
_INDEX = "index.json"


class Written(NamedTuple):
    module: Path  # its options lie beside it
    site: Site
    operators: list[str]
    resident_bytes: int


class GraphLog:
    def __init__(self, chip: int, shared: Path) -> None:
        self._chip, self._shared = chip, shared
        self._sites: list[Site] = []
        self._line = NOWHERE
        self._take_a_folder()
        os.register_at_fork(after_in_child=self._take_a_folder)

    def _take_a_folder(self) -> None:
        self._folder = self._shared / GRAPHS / str(os.getpid())
        self._folder.mkdir(parents=True, exist_ok=True)
        if not _bridge.is_started():  # or this is a forked process, which cannot use the device
            _bridge.stand_in_for(self._chip, str(self._folder))

    def _catch_up(self) -> None:
        self._sites += [self._line] * (_bridge.written_program_count() - len(self._sites))

    @untraced
    def _trace(self, frame: FrameType, event: str, argument: Any) -> Any:
        """Observing the operators would change the graphs, so this follows the user's lines."""
        if not is_users(frame.f_code.co_filename) or frame.f_code.co_filename.startswith("<"):
            return None
        self._catch_up()
        resumed: FrameType | None = frame.f_back if event == "return" else frame
        while resumed and not is_users(resumed.f_code.co_filename):
            resumed = resumed.f_back
        if resumed:
            self._line = resumed.f_code.co_filename, resumed.f_lineno or 0
        return self._trace

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        threading.settrace(self._trace)
        sys.settrace(self._trace)
        frame = sys._getframe().f_back
        while frame:  # the script is already under way, in `import torch`
            frame.f_trace, frame = self._trace, frame.f_back
        try:
            yield
        finally:
            sys.settrace(None)
            with contextlib.suppress(RuntimeError, IndexError):
                if _bridge.is_started():
                    _device.synchronize()
            self._catch_up()
            index = [(site, *_bridge.written_program(i)) for i, site in enumerate(self._sites)]
            (self._folder / _INDEX).write_text(json.dumps(index))


def written_in(shared: Path) -> Iterator[Written]:
    """By any of the program's processes. A graph with a custom kernel has no module."""
    for index in sorted((shared / GRAPHS).glob(f"*/{_INDEX}")):
        for number, (site, names, resident_bytes) in enumerate(json.loads(index.read_text())):
            if (module := index.with_name(f"{number}.mlir")).exists():
                yield Written(module, (site[0], site[1]), names.split(), resident_bytes)
