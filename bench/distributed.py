"""Time collectives against Gloo's own on CPU tensors, and weigh FSDP2 against DDP.

Start it with torchrun. The two sides of a timing take turns, and a ratio is the median over those
pairs. A time is the slowest rank's. PONTE_TARGET chooses the target.
"""

import argparse
import gc
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
import torch_ponte  # noqa: F401  (autoload steps aside on a machine with a GPU)
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from transformers import LlamaConfig, LlamaForCausalLM

MB = 1 << 20
# Each takes a whole tensor, one rank's share of it, and a group.
COLLECTIVES: dict[str, Callable[[torch.Tensor, torch.Tensor, Any], Any]] = {
    "all_reduce": lambda whole, _, group: dist.all_reduce(whole, group=group),
    "all_gather": lambda whole, share, group: dist.all_gather_single(whole, share, group),
    "reduce_scatter": lambda whole, share, group: dist.reduce_scatter_single(
        share, whole, group=group
    ),
}


def report(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def greatest(numbers: list[Any]) -> list[Any]:
    """Of each number, over the ranks."""
    everyones = torch.tensor(numbers, dtype=torch.float64)
    dist.all_reduce(everyones, dist.ReduceOp.MAX)
    return everyones.tolist()


def time_collective(name: str, size: int, gloo: Any, rounds: int) -> None:
    groups, ranks = {"cpu": gloo, "ponte": None}, dist.get_world_size()
    tensors = {
        x: [torch.empty(size // 4 // ranks * n, device=x) for n in (ranks, 1)] for x in groups
    }
    seconds: dict[str, list[float]] = {device: [] for device in groups}
    for turn in range(2 + rounds):
        for device in sorted(groups, reverse=turn % 2 == 1):
            whole, share = (x.fill_(dist.get_rank()) for x in tensors[device])
            torch.accelerator.synchronize()
            dist.barrier(gloo)
            start = time.perf_counter()
            COLLECTIVES[name](whole, share, groups[device])
            torch.accelerator.synchronize()
            seconds[device].append(time.perf_counter() - start)
    torch.testing.assert_close(tensors["ponte"], tensors["cpu"], check_device=False)
    theirs, ours = (greatest(seconds[device][2:]) for device in groups)
    ratio = statistics.median(a / b for a, b in zip(ours, theirs, strict=True))
    times = "".join(f"{statistics.median(x) * 1e3:10.2f}" for x in (theirs, ours))
    report(f"{name:16}{size:10}{times}{ratio:8.2f}")


def sharded(model: Any) -> Any:
    for module in (*model.model.layers, model):
        fully_shard(module)
    return model


def weigh(parallelize: Callable[[Any], Any]) -> list[float]:
    """After two steps, in MB: parameters and optimizer state, all that is held, and the peak."""
    gc.collect()
    torch.accelerator.empty_cache()
    config = LlamaConfig(
        vocab_size=4096, hidden_size=512, intermediate_size=1536, num_hidden_layers=6
    )
    model = parallelize(LlamaForCausalLM(config).to("ponte"))
    optimizer = torch.optim.AdamW(model.parameters())
    tokens = torch.randint(config.vocab_size, (1, 64)).to("ponte")
    torch.accelerator.synchronize()
    torch.accelerator.reset_peak_memory_stats()
    for _ in range(2):
        model(input_ids=tokens, labels=tokens, use_cache=False).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    torch.accelerator.synchronize()
    state = [*model.parameters(), *(x for own in optimizer.state.values() for x in own.values())]
    local = [getattr(x, "_local_tensor", x) for x in state]
    storages = {x.untyped_storage().data_ptr(): x.untyped_storage().nbytes() for x in local}
    memory = torch.accelerator.memory_stats()
    held = (memory[f"active_bytes.all.{key}"] for key in ("current", "peak"))
    return greatest([size / MB for size in (sum(storages.values()), *held)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=21)
    rounds = parser.parse_args().rounds
    if rounds < 1:
        parser.error("--rounds must be at least 1")
    dist.init_process_group("ponte")
    gloo = dist.new_group(backend="gloo")
    report(f"{dist.get_world_size()} ranks on {torch.get_device_module('ponte').get_device_name()}")
    report("\ncollective           bytes   Gloo ms  Ponte ms   ratio")
    for name, size in [("all_reduce", 1024), *((name, 100 * MB) for name in COLLECTIVES)]:
        time_collective(name, size, gloo, rounds)
    report("\nMB on a rank                     DDP     FSDP2   ratio")
    rows = ("parameters and optimizer", "all, between steps", "all, at the peak")
    for row, ddp, fsdp in zip(rows, weigh(DistributedDataParallel), weigh(sharded), strict=True):
        report(f"{row:26}{ddp:10.1f}{fsdp:10.1f}{fsdp / ddp:8.2f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
