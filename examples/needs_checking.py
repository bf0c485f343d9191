"""An ordinary CUDA training script, for `ponte check examples/needs_checking.py`."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Embedding(1000, 64), nn.Linear(64, 256), nn.GELU(), nn.Linear(256, 1000))
optimizer = torch.optim.AdamW(model.cuda().parameters())
for step in range(1000):
    tokens = torch.randint(1000, (8, 20 + 9 * step % 50)).cuda()
    fingerprint = (tokens * 2654435761).sum()
    logits = model(tokens).flatten(0, 1)
    losses = nn.functional.cross_entropy(logits, tokens.flatten(), reduction="none")
    typical = losses.detach().median()
    losses.mean().backward()  # type: ignore[no-untyped-call]
    optimizer.step()
    optimizer.zero_grad()
