"""A training script with static shapes, and all that one usually has. It saves to its argument."""

import sys

import torch
import torch.nn.functional as F
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(100, 64)
        self.stem = nn.Sequential(nn.Conv1d(64, 64, 3, padding=1), nn.BatchNorm1d(64), nn.ReLU())
        layer = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2)
        self.head = nn.Linear(64, 100)

    def forward(self, tokens):
        x = self.stem(self.embed(tokens).mT).mT
        return self.head(self.encoder(x))


torch.manual_seed(0)
model = Model().to("cuda")
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 1000)
right = torch.zeros((), dtype=torch.int64, device="cuda")
for step in range(1000):
    tokens = torch.randint(100, (8, 16)).to("cuda")
    logits = model(tokens)
    loss = F.cross_entropy(logits.flatten(0, 1), tokens.flatten())
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    schedule.step()
    right += (logits.argmax(-1) == tokens).sum()
    if step % 100 == 0:
        print(f"step {step}: loss {loss.item():.3f}")
    if step % 2 == 0:
        torch.save(model.state_dict(), sys.argv[1])
