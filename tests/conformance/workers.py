"""Runs tasks in forked processes, so that a crash or a hang costs one task and not the run.

The parent never uses the device: a child could not inherit its threads.
"""

import collections
import dataclasses
import multiprocessing
import multiprocessing.connection
import time

# A compiler's plugin keeps every executable, so a worker is replaced before it grows large.
_GROUPS_PER_WORKER = 40


@dataclasses.dataclass
class Lost:
    """In place of the result of a task that did not return."""

    reason: str


class _Worker:
    def __init__(self, function):
        self.pipe, theirs = multiprocessing.Pipe()
        context = multiprocessing.get_context("fork")
        self.process = context.Process(target=_serve, args=(function, theirs), daemon=True)
        self.process.start()
        theirs.close()
        self.tasks, self.groups, self.since = collections.deque(), 0, 0.0

    def give(self, group):
        self.tasks.extend(group)
        self.groups += 1
        self.since = time.monotonic()
        self.pipe.send(group)

    def take(self, timeout):
        """The next task's result. It is either ready or overdue."""
        self.since = time.monotonic()
        if not self.pipe.poll():
            return Lost(f"no answer in {timeout} s")
        try:
            return self.pipe.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            return Lost(f"the process ended with status {self.process.exitcode}")

    def stop(self):
        self.process.kill()
        self.process.join()
        self.pipe.close()


def _serve(function, pipe):
    while True:
        for task in pipe.recv():
            pipe.send(function(*task))


def run(function, groups, *, jobs, timeout):
    """Yields (task, function(*task) or Lost). A group's tasks run in order."""
    waiting, workers = collections.deque(group for group in groups if group), []
    try:
        while waiting or workers:
            while waiting and len(workers) < jobs:
                workers.append(_Worker(function))
                workers[-1].give(waiting.popleft())
            ready = multiprocessing.connection.wait([worker.pipe for worker in workers], 0.5)
            for worker in list(workers):
                if worker.pipe not in ready and time.monotonic() - worker.since < timeout:
                    continue
                result = worker.take(timeout)
                yield worker.tasks.popleft(), result
                is_lost = isinstance(result, Lost)
                if worker.tasks and not is_lost:
                    continue
                if worker.tasks:
                    waiting.appendleft(list(worker.tasks))
                if waiting and not is_lost and worker.groups < _GROUPS_PER_WORKER:
                    worker.give(waiting.popleft())
                else:
                    worker.stop()
                    workers.remove(worker)
    finally:
        for worker in workers:
            worker.stop()
