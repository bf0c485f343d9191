"""A CUDA training script. A comment names the findings for its line, and their chips."""

import torch
import torch.nn.functional as F
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(64, 32)
        self.mix = nn.Linear(32, 32)
        self.head = nn.Linear(32, 64)

    def forward(self, tokens):
        x = self.mix(self.embed(tokens))
        x = F.mish(x)  # unsupported: tpu
        x = x / x.var(-1, keepdim=True).detach()  # fallback: trainium
        return self.head(x)


torch.manual_seed(0)
model = Model().cuda()
optimizer = torch.optim.AdamW(model.parameters())
hashes = torch.tensor([2**40, 5], device="cuda")
counts = torch.tensor([2**24, 1], dtype=torch.int32, device="cuda")
clock = torch.tensor([1e9 + 1], dtype=torch.float64, device="cuda")
likelihood = torch.tensor([1e-30], dtype=torch.float64, device="cuda")
scores = torch.tensor([1.0, float("nan")], device="cuda")
table = torch.randn(128, 128, device="cuda")
for step in range(1000):
    tokens = torch.randint(64, (4, 20 + 7 * step)).cuda()  # recompile: tpu trainium
    loss = F.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
    hashes.sum()  # int64: trainium
    (hashes + 1) // 2**20 + tokens.sum()
    torch.dot(counts, torch.ones_like(counts))  # integer-sum: trainium
    clock + 1  # float64: trainium, fallback: trainium
    likelihood * likelihood  # float64: tpu trainium
    scores.clamp(min=0)  # nan: trainium
    table.clamp(min=0).max()
    table.t().exp()  # copy: tpu trainium
    table @ table.t()
    table[table > step / 4]  # host-read: tpu trainium, recompile: tpu trainium
    if loss.item() > 100:  # host-read: tpu trainium
        break
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
