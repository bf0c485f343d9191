"""Backward, forked workers, Gloo and Inductor."""

import copy
import os
import sys
import threading
import time
import warnings

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.checkpoint import checkpoint


def train(model):
    rows = torch.utils.data.TensorDataset(torch.randn(16, 4))
    loader = torch.utils.data.DataLoader(
        rows, batch_size=8, shuffle=True, num_workers=2, multiprocessing_context="fork"
    )
    optimizer = torch.optim.AdamW(model.parameters())
    for (batch,) in loader:
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return loss.item()


def train_as_rank(rank, model, store):
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    loss = train(nn.parallel.DistributedDataParallel(model))
    dist.barrier()
    losses = [None, None]
    dist.all_gather_object(losses, loss)
    dist.destroy_process_group()
    return losses


def main(store):
    warnings.simplefilter("default")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.GELU(), nn.Linear(8, 1))
    print("eager", train(model))
    checkpoint(model, torch.randn(2, 4), use_reentrant=False).sum().backward()
    for thread in set(threading.enumerate()) - {threading.current_thread()}:
        thread.join()  # the loader's, which are on their way out
    time.sleep(0.2)
    print("threads", len(os.listdir("/proc/self/task")), flush=True)
    if os.fork() == 0:
        train_as_rank(1, model, store)
        os._exit(0)
    print("gloo", train_as_rank(0, copy.deepcopy(model), store), os.wait()[1])
    print("inductor", train(torch.compile(model)), torch.rand(1).item())


main(f"{sys.argv[1]}/store")
