"""How the host's time and memory grow when the batch or the length grows ten times.

The work is the count of floating-point operations in products, attention's included. The memory is
the most that a step adds to what the device already holds.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers as hf
from torch_ponte import _bridge
from workloads import llama_135m

ROUNDS = 7
Sized = Callable[[int], Any]


def tokens(batch: int, length: int) -> torch.Tensor:
    return torch.randint(1000, (batch, length), device="ponte")


def llama_length() -> Sized:
    model = llama_135m(torch.float32).to("ponte").requires_grad_(False)
    return lambda n: model(tokens(1, 200 * n), use_cache=False, logits_to_keep=1)


def encoder_batch() -> Sized:
    config = hf.BertConfig(hidden_size=384, intermediate_size=1536, num_hidden_layers=6)
    model: Any = hf.BertModel(config).eval()
    model.to("ponte").requires_grad_(False)
    return lambda n: model(tokens(4 * n, 64))


def training_batch() -> Sized:
    config = hf.GPT2Config(vocab_size=4096, n_embd=256, n_layer=4, n_head=4, use_cache=False)
    model: Any = hf.GPT2Model(config).eval()
    model.to("ponte")
    weights = list(model.parameters())
    return lambda n: torch.autograd.grad(model(tokens(8 * n, 128))[0].square().sum(), weights)


def resnet_batch() -> Sized:
    config = hf.ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])
    model: Any = hf.ResNetModel(config).eval()
    model.to("ponte").requires_grad_(False)
    return lambda n: model(torch.ones(4 * n, 3, 224, 224, device="ponte"))


def measure(step: Sized, scale: int) -> tuple[float, ...]:
    """Work, seconds and bytes."""
    torch.accelerator.reset_peak_memory_stats()
    held = torch.accelerator.memory_stats()["active_bytes.all.current"]
    flops, start = _bridge.matmul_flops(), time.perf_counter()
    result = step(scale)
    torch.accelerator.synchronize()
    seconds = time.perf_counter() - start
    del result
    peak = torch.accelerator.memory_stats()["active_bytes.all.peak"]
    return _bridge.matmul_flops() - flops, seconds, peak - held


def main() -> None:
    print(f"{'ten times the':18}{'work':>7}{'time':>7}{'memory':>8}")
    for build in (llama_length, encoder_batch, training_batch, resnet_batch):
        step = build()
        torch.accelerator.synchronize()
        pairs = [(measure(step, 1), measure(step, 10)) for _ in range(ROUNDS)]
        work, seconds, memory = (statistics.median(b[i] / a[i] for a, b in pairs) for i in range(3))
        print(f"{build.__name__.replace('_', ' '):18}{work:7.1f}{seconds:7.1f}{memory:8.1f}")


if __name__ == "__main__":
    main()
