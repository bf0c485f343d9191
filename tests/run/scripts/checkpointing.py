"""Saves all that a CUDA script keeps, and resumes from that and from an older checkpoint."""

import argparse
import pickle
import sys

import torch
from torch.testing._internal.two_tensor import TwoTensor

device = torch.device("cuda:0")
model = torch.nn.Linear(3, 2).to(device)
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
torch.manual_seed(1)
model(torch.rand(3, device=device)).sum().backward()
optimizer.step()
state = {
    "model": model.state_dict(),
    "optimizer": optimizer.state_dict(),
    "devices": [device, model.weight.device, torch.device("cuda")],
    "random": torch.cuda.get_rng_state(),
    "values": model.weight.tolist(),
}
torch.save(state, "new.pt")
torch.save(state, "legacy.pt", _use_new_zipfile_serialization=False)
with open("arguments.pickle", "wb") as file:
    pickle.dump(argparse.Namespace(device=model.weight.device), file)
next_draws = torch.rand(4, device=device)

for name in ("new.pt", "legacy.pt"):
    loaded = torch.load(name, weights_only=name == "new.pt")  # which 2.16 refuses for the other
    assert loaded["devices"] == state["devices"]
    assert loaded["model"]["weight"].equal(model.weight)
    torch.cuda.set_rng_state(loaded["random"])
    assert torch.rand(4, device=device).equal(next_draws)

generator = torch.Generator(device).manual_seed(5)
torch.save([generator, TwoTensor(next_draws, next_draws.clone())], "objects.pt")
twin, wrapped = torch.load("objects.pt", weights_only=False)
assert (twin.device, twin.initial_seed(), wrapped.device) == (device, 5, device)

if hasattr(torch.jit, "script"):
    torch.jit.save(torch.jit.script(model), "scripted.pt", {"note": "cuda:0"})
    torch.jit.trace(lambda x: x + torch.ones(1, device=device), next_draws).save("traced.pt")
    scripted = torch.jit.load("scripted.pt", _extra_files=(extra := {"note": ""}))
    assert (scripted.weight.equal(model.weight), extra) == (True, {"note": b"cuda:0"})
    assert torch.jit.load("traced.pt")(next_draws).equal(next_draws + 1)

older = torch.load(sys.argv[1])
assert (older["weight"].tolist(), older["weight"].device, older["device"]) == (
    [1, 2],
    device,
    device,
)
torch.cuda.set_rng_state(older["random"])
assert torch.rand(4, device=device).tolist() == older["next_draws"]
print("passed")
