"""supervisor.py VARIABLE COMMAND...

Runs a command as if it were not here: signals go in, and the exit status comes out. It warns if no
process made the file that the variable names. Without torch, it is small and has one thread.
"""

import ctypes
import os
import resource
import signal
import sys
import tempfile
from collections.abc import Sequence

_PR_SET_PDEATHSIG = 1
# A terminal sends these to the program too.
_FROM_TERMINAL = {signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH}
_PASSED_ON = {
    *_FROM_TERMINAL,
    *(signal.SIGHUP, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM),
}


def _run(command: Sequence[str]) -> int:
    """The exit status, or minus the signal that ended it."""
    awaited = {signal.SIGCHLD, *_PASSED_ON}
    # If it is ignored, there is no status to wait for.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    child = os.fork()
    if child == 0:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # which cannot be passed on
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.execv(command[0], list(command))
    while True:
        arrived = signal.sigwaitinfo(awaited)
        if arrived.si_signo == signal.SIGCHLD:
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)
        elif arrived.si_pid != 0 or arrived.si_signo not in _FROM_TERMINAL:
            os.kill(child, arrived.si_signo)


def _die_of(number: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the program's own dump is the useful one
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    os.kill(os.getpid(), number)


def main(variable: str, command: Sequence[str]) -> int:
    with tempfile.TemporaryDirectory(prefix="ponte-run-", ignore_cleanup_errors=True) as folder:
        os.environ[variable] = mark = os.path.join(folder, "worked")
        status = _run(command)
        if status == 0 and not os.path.exists(mark):
            print("ponte: warning: no work reached the device", file=sys.stderr)
    if status < 0:
        _die_of(-status)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
