"""Running a test on several ranks, each a process of its own."""

import datetime
import functools
import importlib
import multiprocessing
import os
import tempfile
import traceback

import torch
import torch.distributed as dist
from torch.distributed import _functional_collectives as functional

# Forking from a process that has only imported these takes a fraction of the time to import them.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    ["pytest", "torch._dynamo", "torch.distributed.fsdp", "torch.distributed.checkpoint"]
)
LONGEST_SECONDS = 300

if torch.__version__ < "2.13":  # which renamed them
    dist.all_gather_single = dist.all_gather_into_tensor
    dist.reduce_scatter_single = dist.reduce_scatter_tensor
    functional.all_gather_single = functional.all_gather_tensor
    functional.reduce_scatter_single = functional.reduce_scatter_tensor


def _run(pipe, test, arguments, rank, size, store, backend, timeout):
    os.environ.update(GLOO_SOCKET_IFNAME="lo", PONTE_FALLBACK="error", LOCAL_RANK=str(rank))
    os.environ["PONTE_DEVICE_COUNT"] = str(size)
    try:
        body = getattr(importlib.import_module(test[0]), test[1]).__wrapped__
        timeout = datetime.timedelta(seconds=timeout)
        dist.init_process_group(backend, f"file://{store}", timeout, size, rank)
        torch.manual_seed(0)
        body(**arguments)
        if dist.is_initialized():
            dist.destroy_process_group()
        pipe.send(None)
    except BaseException:
        pipe.send(f"rank {rank}: {traceback.format_exc()}")
        os._exit(1)


def on_ranks(size, *, backend="ponte", timeout=120, doomed=None):
    """The decorated test is each rank's program. The `doomed` rank must die without a word."""

    def decorate(body):
        @functools.wraps(body)
        def launch(**arguments):
            test, processes, outcomes = (body.__module__, body.__name__), [], []
            with tempfile.TemporaryDirectory() as folder:
                for rank in range(size):
                    near, far = CONTEXT.Pipe()
                    setting = (rank, size, f"{folder}/store", backend, timeout)
                    process = CONTEXT.Process(target=_run, args=(far, test, arguments, *setting))
                    process.start()
                    far.close()
                    processes.append((process, near))
                for rank, (_, pipe) in enumerate(processes):
                    try:
                        is_on_time = pipe.poll(LONGEST_SECONDS)
                        outcomes.append(pipe.recv() if is_on_time else f"rank {rank} hung")
                    except EOFError:
                        outcomes.append(None if rank == doomed else f"rank {rank} died")
                for rank, (process, _) in enumerate(processes):
                    process.join(0 if any(outcomes) else LONGEST_SECONDS)
                    if not any(outcomes) and (process.exitcode == 0) == (rank == doomed):
                        outcomes.append(f"rank {rank} exited with {process.exitcode}")
                    process.kill()
            assert not any(outcomes), "\n".join(filter(None, outcomes))

        return launch

    return decorate


def same(actual, expected, **tolerances):
    """`expected` is on the CPU."""
    if isinstance(actual, list):
        for got, wanted in zip(actual, expected, strict=True):
            same(got, wanted, **tolerances)
    else:
        torch.testing.assert_close(actual.cpu(), expected, **tolerances)
