"""Training steps of Llama 2's 7-billion-parameter shape, built on the CPU as usual."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM

model = LlamaForCausalLM(LlamaConfig()).to("cuda")
optimizer = torch.optim.AdamW(model.parameters())
print(sum(x.numel() for x in model.parameters()), "parameters")
for _ in range(1000):
    tokens = torch.randint(32000, (1, 2048), device="cuda")
    with torch.autocast("cuda", torch.bfloat16):
        loss = model(tokens, attention_mask=torch.ones_like(tokens), labels=tokens).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
