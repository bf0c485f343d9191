"""Train a small Llama on several ranks, and compare the losses with one CPU process's.

    torchrun --standalone --nproc-per-node 4 examples/train_llama.py --parallel tp-fsdp

Apart from the device's name, this is what the same program is on CUDA. With --checkpoints it
resumes from the newest one, on any number of ranks. Exits with 1 if the losses differ.
"""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torch_ponte  # noqa: F401  (autoload steps aside on a machine with a GPU)
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel
from transformers import LlamaConfig, LlamaForCausalLM

DEVICE = "ponte"
VOCABULARY, BATCH, LENGTH = 256, 8, 32
TENSOR_RANKS = 2
TOLERANCE = 1e-4
TENSOR_PLAN = {
    **{f"self_attn.{name}_proj": ColwiseParallel() for name in "qkv"},
    **{f"mlp.{name}_proj": ColwiseParallel() for name in ("gate", "up")},
    "self_attn.o_proj": RowwiseParallel(),
    "mlp.down_proj": RowwiseParallel(),
}


def new_model() -> Any:
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=64,
        intermediate_size=192,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        use_cache=False,
    )
    return LlamaForCausalLM(config)


def new_optimizer(model: Any) -> torch.optim.Optimizer:
    return torch.optim.AdamW(model.parameters(), lr=3e-3)


def batch_for(step: int) -> torch.Tensor:
    """Each row counts up from a random start, which a model can learn."""
    starts = torch.randint(VOCABULARY, (BATCH, 1), generator=torch.Generator().manual_seed(step))
    return (starts + torch.arange(LENGTH)) % VOCABULARY


def train_step(model: Any, optimizer: torch.optim.Optimizer, tokens: torch.Tensor) -> torch.Tensor:
    loss: torch.Tensor = model(input_ids=tokens, labels=tokens).loss
    loss.backward()  # type: ignore[no-untyped-call]
    optimizer.step()
    optimizer.zero_grad()
    return loss.detach()


def parallelize(model: Any, kind: str) -> tuple[Any, Any]:
    """The model, and the mesh of the ranks that divide a batch."""
    tensor_ranks = TENSOR_RANKS if kind == "tp-fsdp" else 1
    shape = (dist.get_world_size() // tensor_ranks, tensor_ranks)
    if shape[0] * tensor_ranks != dist.get_world_size() or BATCH % shape[0]:
        sys.exit(f"{kind} needs {tensor_ranks} times a divisor of {BATCH} ranks")
    mesh = init_device_mesh(DEVICE, shape, mesh_dim_names=("data", "tensor"))
    if kind == "ddp":
        return DistributedDataParallel(model), mesh["data"]
    for layer in model.model.layers:
        if tensor_ranks > 1:
            parallelize_module(layer, mesh["tensor"], TENSOR_PLAN)
        fully_shard(layer, mesh=mesh["data"])
    return fully_shard(model, mesh=mesh["data"]), mesh["data"]


def state_of(model: Any, optimizer: torch.optim.Optimizer) -> dict[str, Any]:
    return dict(zip(("model", "optimizer"), get_state_dict(model, optimizer), strict=True))


def resume(model: Any, optimizer: torch.optim.Optimizer, folder: Path) -> int:
    """How many steps were done. A checkpoint is whole once it has its metadata."""
    names = (path.parent.name for path in folder.glob("*/.metadata"))
    done = max((int(name) for name in names if name.isdecimal()), default=0)
    if done:
        state = state_of(model, optimizer)
        dcp.load(state, checkpoint_id=folder / str(done))
        set_state_dict(
            model, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"]
        )
    return done


def report(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def train(options: argparse.Namespace) -> dict[int, float]:
    """The loss of each step that it ran."""
    model, data_mesh = parallelize(new_model().to(DEVICE), options.parallel)
    optimizer = new_optimizer(model)
    done = resume(model, optimizer, options.checkpoints) if options.checkpoints else 0
    report(f"{options.parallel} on {dist.get_world_size()} ranks, from step {done + 1}")
    losses = {}
    for step in range(done + 1, options.steps + 1):
        tokens = batch_for(step).chunk(data_mesh.size())[data_mesh.get_local_rank()]
        loss = train_step(model, optimizer, tokens.to(DEVICE))
        dist.all_reduce(loss, dist.ReduceOp.AVG)
        losses[step] = loss.item()
        report(f"step {step:3}: loss {losses[step]:.6f}")
        if options.checkpoints and (step % options.save_every == 0 or step == options.steps):
            dcp.save(state_of(model, optimizer), checkpoint_id=options.checkpoints / str(step))
    return losses


def matches_the_cpu(losses: dict[int, float]) -> bool:
    model = new_model()
    optimizer = new_optimizer(model)
    steps = range(1, max(losses) + 1)
    expected = {step: train_step(model, optimizer, batch_for(step)).item() for step in steps}
    gap = torch.tensor([loss - expected[step] for step, loss in losses.items()]).abs().max().item()
    print(f"Largest difference from one CPU process: {gap:.1e}")
    return gap <= TOLERANCE


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError("must be a whole number above 0")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--parallel", choices=["ddp", "fsdp", "tp-fsdp"], default="ddp")
    parser.add_argument("--steps", type=positive, default=10)
    parser.add_argument("--checkpoints", type=Path, help="a folder that every rank can reach")
    parser.add_argument("--save-every", type=positive, default=5, metavar="STEPS")
    options = parser.parse_args()
    if "LOCAL_RANK" not in os.environ:
        parser.error("start it with torchrun")
    torch.accelerator.set_device_index(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group()
    losses, is_first = train(options), dist.get_rank() == 0
    dist.destroy_process_group()
    return int(is_first and bool(losses) and not matches_the_cpu(losses))


if __name__ == "__main__":
    sys.exit(main())
