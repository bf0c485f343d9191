"""Work that waits until a program names the device, so that one which never does pays nothing."""

import threading
from collections.abc import Callable

_lock = threading.RLock()
_waiting: list[Callable[[], object]] = []
_is_used = False


def at_first_use(act: Callable[[], object]) -> None:
    """Call `act` then, or now if that has passed."""
    with _lock:
        _waiting.append(act)
    if _is_used:
        note_use()


def note_use() -> None:
    global _is_used
    with _lock:
        _is_used = True
        while _waiting:
            _waiting.pop(0)()
