"""A Llama that is small enough to run. Its arguments are the batch's size and a parallelism."""

import os
import sys

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from transformers import LlamaConfig, LlamaForCausalLM

batch, parallelism = int(sys.argv[1]), sys.argv[2]
sizes = {"hidden_size": 256, "intermediate_size": 768, "num_hidden_layers": 4}
config = LlamaConfig(vocab_size=4096, num_attention_heads=4, use_cache=False, **sizes)
if parallelism != "none":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl")
model = LlamaForCausalLM(config)
if parallelism == "fsdp":
    for module in (*model.model.layers, model):
        fully_shard(module)
model.cuda()
if parallelism == "ddp":
    model = torch.nn.parallel.DistributedDataParallel(model)
if parallelism == "tp":
    mesh = init_device_mesh("cuda", (dist.get_world_size(),))
    plan = {"gate_proj": ColwiseParallel(), "up_proj": ColwiseParallel()}
    for layer in model.model.layers:
        parallelize_module(layer.mlp, mesh, plan | {"down_proj": RowwiseParallel()})
optimizer = torch.optim.AdamW(model.parameters(), foreach=parallelism != "tp")
for _ in range(5):
    tokens = torch.randint(4096, (batch, 256)).cuda()
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
torch.cuda.synchronize()
print("measured", torch.cuda.memory_stats()["active_bytes.all.peak"])
