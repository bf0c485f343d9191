"""Running a test on several ranks that are threads of one process, each with a device of its own.

XLA's CPU plugin runs collectives only among the devices of one client. So this is how the real
programs are run with no chip. PyTorch lends only its thread-local world: the backend is Ponte's.
"""

import datetime
import functools
import importlib
import os
import queue
import threading
import traceback

import pytest
import torch
import torch._dynamo
import torch.distributed as dist
from ranks import CONTEXT, LONGEST_SECONDS
from support import IS_ON_A_CHIP, TARGET

_barrier = None


def meet():
    """Waits for every thread, with no collective."""
    _barrier.wait(LONGEST_SECONDS)


def _be_a_rank(outcomes, body, rank, size, store, timeout):
    try:
        torch.ponte.set_device(rank)
        # That cache is the whole process's, and takes "ponte" to mean one device.
        torch._dynamo.config.fake_tensor_cache_enabled = False
        timeout = datetime.timedelta(seconds=timeout)
        dist.init_process_group("ponte", None, timeout, size, rank, store)
        body()
        torch.ponte.synchronize()
        meet()
        dist.destroy_process_group()
        outcomes.put(None)
    except BaseException:
        outcomes.put(f"rank {rank}: {traceback.format_exc()}")


def run_threads(body, size, timeout=120):
    """Gives the first failure, or None. The process must have as many devices."""
    from torch.testing._internal.distributed.multi_threaded_pg import _install_threaded_pg

    global _barrier
    world = _install_threaded_pg()
    if not hasattr(world, "comms"):  # PyTorch 2.11 reads them, but gives this world none
        world.comms = []
    torch._C._distributed_c10d._set_thread_isolation_mode(True)
    torch._dynamo.lookup_backend("ponte")  # which two threads cannot do for the first time at once
    _barrier, outcomes, store = threading.Barrier(size), queue.SimpleQueue(), dist.HashStore()
    for rank in range(size):
        setting = (outcomes, body, rank, size, store, timeout)
        threading.Thread(target=_be_a_rank, args=setting, daemon=True).start()
    return next(filter(None, (outcomes.get() for _ in range(size))), None)


def _run(pipe, test, arguments, size, timeout, variables):
    os.environ.update(GLOO_SOCKET_IFNAME="lo", PONTE_FALLBACK="error", PONTE_COLLECTIVES="chip")
    os.environ.update(PONTE_DEVICE_COUNT=str(size), **variables)
    if "dump" in arguments:
        os.environ["PONTE_DUMP"] = str(arguments["dump"])
    body = getattr(importlib.import_module(test[0]), test[1]).__wrapped__
    pipe.send(run_threads(functools.partial(body, **arguments), size, timeout))
    os._exit(0)  # after a failure, other threads may be waiting for ever


def on_threads(size=None, *, timeout=120, variables=None):
    """The decorated test is each rank's program. With no size, it has a parameter of that name.

    `variables` is a function of the test's arguments, which gives more of the environment.
    """

    def decorate(body):
        @pytest.mark.skipif(TARGET == "host", reason="the host has no links")
        @functools.wraps(body)
        def launch(**arguments):
            count = size or arguments["size"]
            if IS_ON_A_CHIP and torch.ponte.device_count() < count:
                pytest.skip(f"it needs {count} devices")
            test, (near, far) = (body.__module__, body.__name__), CONTEXT.Pipe()
            more = variables(**arguments) if variables else {}
            setting = (far, test, arguments, count, timeout, more)
            process = CONTEXT.Process(target=_run, args=setting)
            process.start()
            far.close()
            try:
                failure = near.recv() if near.poll(LONGEST_SECONDS) else "the ranks hung"
            finally:
                process.kill()
            assert not failure, failure

        return launch

    return decorate
