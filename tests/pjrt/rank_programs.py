"""What each rank does in test_jobs.py. The first argument names one of these functions."""

import datetime
import os
import signal
import subprocess
import sys
import time
import warnings

import pytest
import torch
import torch.distributed as dist

RANK, SIZE, LOCAL_RANK = (int(os.environ[x]) for x in ("RANK", "WORLD_SIZE", "LOCAL_RANK"))
if torch.__version__ < "2.13":  # which renamed it
    dist.all_gather_single = dist.all_gather_into_tensor


def ones(count=2, dtype=torch.float32):
    return torch.ones(count, dtype=dtype).to("ponte")


def sum_ranks():
    dist.all_reduce(x := ones() * RANK)
    assert x.tolist() == [sum(range(SIZE))] * 2


def communicate():
    assert torch.accelerator.device_count() > LOCAL_RANK
    torch.accelerator.set_device_index(LOCAL_RANK)
    assert not torch.ponte.is_initialized()
    if RANK == 1:  # the others start their chips in init_process_group
        assert ones().sum().item() == 2
    dist.init_process_group()
    sum_ranks()
    large = torch.tensor([2**40 + 1]).to("ponte:0")
    dist.all_reduce(large)
    dist.all_gather_single(whole := ones(SIZE), ones(1) * RANK)
    halves, _ = dist.new_subgroups(2)
    dist.broadcast(first := ones() * RANK, group=halves, group_src=0)
    sending = dist.isend(ones() * RANK, (RANK + 1) % SIZE)
    dist.recv(received := ones(), (RANK - 1) % SIZE)
    sending.wait()
    results = [large.item(), whole.tolist(), first[0].item(), received[0].item()]
    assert results == [SIZE * (2**40 + 1), [*range(SIZE)], RANK // 2 * 2, (RANK - 1) % SIZE]
    assert torch.ponte.stats()["staged_collectives"] == 0
    dist.reduce(ones(), 0)  # nobody waits for it, and it must still end on every rank


def stage():
    torch.accelerator.set_device_index(LOCAL_RANK)
    dist.init_process_group()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        sum_ranks()
        sum_ranks()
    print(f"staged {torch.ponte.stats()['staged_collectives']}", *(x.message for x in caught))


def start_a_child():
    dist.init_process_group()
    if RANK == 0:
        program = "import torch; assert torch.ones(2, device='ponte').sum() == 2"
        subprocess.run([sys.executable, "-c", program], check=True, timeout=100)
    sum_ranks()


def refuse_to_compile():
    dist.init_process_group()
    if RANK == 1:
        os.environ["STRICT_REFUSES"] = "all_reduce"
    dist.all_reduce(x := ones())
    with pytest.raises(RuntimeError, match="compiler rejected" if RANK else "on rank 1.*rejected"):
        x.tolist()
    assert x.tolist() == [1, 1]
    os.environ.pop("STRICT_REFUSES", None)
    sum_ranks()


def survive(kill, message, seconds):
    dist.init_process_group()
    group = dist.new_group(timeout=datetime.timedelta(seconds=seconds))
    dist.all_reduce(kept := ones(), group=dist.group.WORLD)
    assert kept.tolist() == [SIZE] * 2
    dist.barrier()
    if RANK == SIZE - 1:
        kill()
    start = time.monotonic()
    dist.all_reduce(lost := ones(), group=group)
    with pytest.raises(RuntimeError, match=message):
        lost.tolist()
    waited = time.monotonic() - start
    assert kept.tolist() == [SIZE] * 2
    with pytest.raises(dist.DistBackendError, match="an earlier all_reduce failed"):
        dist.all_reduce(kept, group=group)
    return waited


def die_before_the_vote():
    survive(lambda: os.kill(os.getpid(), signal.SIGKILL), "all_reduce failed", 3600)


def die_after_the_vote():
    assert survive(lambda: os.environ.update(STRICT_DOOM="1"), "did not end it within", 3) >= 3


def be_interrupted():
    dist.init_process_group()
    if RANK == 1:
        dist.distributed_c10d._get_default_store().wait(["left"])
        return
    store = dist.distributed_c10d._get_default_store()
    dist.all_reduce(x := ones())
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(1)
    with pytest.raises(KeyboardInterrupt):
        x.tolist()
    dist.destroy_process_group()
    store.set("left", "")
    with pytest.raises(RuntimeError, match="all_reduce failed"):
        x.tolist()


globals()[sys.argv[1]]()
print("done")
