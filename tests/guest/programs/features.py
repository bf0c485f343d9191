"""The parts of PyTorch that Ponte patches, or that look for an accelerator."""

import io
import sys

import numpy as np
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torch.nn.functional as F
from torch import nn
from torch.nn.attention.flex_attention import flex_attention

torch.manual_seed(0)
model, x = nn.Linear(4, 2), torch.randn(6, 4)
spread = nn.DataParallel(model)
print("DataParallel", spread(x), spread.device_ids, list(spread.state_dict()))

scaler, optimizer = torch.amp.GradScaler("cpu"), torch.optim.Adam(model.parameters())
with torch.profiler.profile(acc_events=True) as profile, torch.autocast("cpu"):
    scaler.scale(model(x).sum()).backward()
    scaler.step(optimizer)
print("profiled", model.weight, sorted({event.name for event in profile.events()}))

with torch.random.fork_rng():
    print("forked", torch.rand(1))
print("DLPack", np.from_dlpack(x)[0], torch.from_dlpack(np.ones(2)), x.__dlpack_device__())

table = nn.Embedding(5, 2, sparse=True)
table(torch.tensor([1, 1])).sum().backward()
print("sparse", table.weight.grad)
jagged = torch.nested.as_nested_tensor(list(x.view(6, 1, 4).split([2, 4])), layout=torch.jagged)
print("jagged", F.scaled_dot_product_attention(*[jagged.transpose(1, 2)] * 3).values())
print("flex", flex_attention(*[x[None, None]] * 3))

torch.save((model.state_dict(), x.device), file := io.BytesIO())
print("saved", torch.load(io.BytesIO(file.getvalue())))

dist.init_process_group(init_method=f"file://{sys.argv[1]}/store", rank=0, world_size=1)
replicated = nn.parallel.DistributedDataParallel(model)  # it reduces only while it is alive
replicated(x).sum().backward()
dist.barrier()
dist.all_gather_object(gathered := [None], "object")
dcp.save(model.state_dict(), checkpoint_id=f"{sys.argv[1]}/sharded")
dcp.load(model.state_dict(), checkpoint_id=f"{sys.argv[1]}/sharded")
print("no backend named", gathered, model.weight.grad)
dist.destroy_process_group()
