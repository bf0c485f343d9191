"""Data parallelism, with the device and the backend that the arguments name."""

import copy
import os
import sys

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh

kind, backend = sys.argv[1:]
rank = int(os.environ["LOCAL_RANK"])
device = torch.device(kind, rank)
torch.get_device_module(kind).set_device(device)
dist.init_process_group(backend, device_id=device)
torch.manual_seed(0)
reference, x = torch.nn.Linear(4, 4), torch.randn(2, 4)
model = copy.deepcopy(reference).to(device)
group = dist.new_group([0, 1], backend=f"cpu:gloo,{kind}:{backend}")
model = torch.nn.parallel.DistributedDataParallel(model, [device], process_group=group)
model(x[rank].to(device)).square().mean().backward()
reference(x).square().mean().backward()
torch.testing.assert_close(model.module.weight.grad.cpu(), reference.weight.grad)
assert init_device_mesh(kind, (2,)).device_type == model.module.weight.device.type
assert torch.ponte.stats()["ops"] > 0
dist.destroy_process_group()
os.write(1, b"passed\n")
