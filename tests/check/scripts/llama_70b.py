"""Training steps of Llama 3's 70-billion-parameter shape under FSDP2, for `ponte check --chips`."""

import os

import torch
import torch.distributed as dist
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from transformers import LlamaConfig, LlamaForCausalLM

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
sizes = {"hidden_size": 8192, "intermediate_size": 28672, "num_hidden_layers": 80}
heads = {"num_attention_heads": 64, "num_key_value_heads": 8}
with torch.device("meta"):
    model = LlamaForCausalLM(LlamaConfig(vocab_size=128256, use_cache=False, **sizes, **heads))
model.activation_checkpointing_enable()
policy = MixedPrecisionPolicy(torch.bfloat16, reduce_dtype=torch.float32)
for module in (*model.model.layers, model):
    fully_shard(module, mp_policy=policy)
model.to_empty(device="cuda").train()
optimizer = torch.optim.AdamW(model.parameters())
print(sum(x.numel() for x in model.parameters()), "parameters")
for _ in range(1000):
    tokens = torch.randint(128256, (1, 4096), device="cuda")
    model(tokens, attention_mask=torch.ones_like(tokens), labels=tokens).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
