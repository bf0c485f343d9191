"""The reference workloads: ordinary PyTorch and transformers code, with seeded random weights.

A workload is `build(device, wrap) -> step`. `wrap` is torch.compile or the identity.
`step()` does one unit of work and returns a CPU tensor, so no deferred work escapes the clock.
"""

from collections.abc import Callable
from typing import Any

import torch
import transformers as hf
from compare import CHECKED_STEPS

Step = Callable[[], torch.Tensor]
Wrap = Callable[[Any], Any]
Builder = Callable[..., Step]
WORKLOADS: dict[str, tuple[Builder, float]] = {}


def workload(name: str, tolerance: float, **settings: Any) -> Callable[[Builder], Builder]:
    """Register a builder. `tolerance` bounds the relative L2 error against CPU eager."""

    def register(build: Builder) -> Builder:
        WORKLOADS[name] = (lambda device, wrap: build(device, wrap, **settings), tolerance)
        return build

    return register


def after_the_update(loss: torch.Tensor) -> torch.Tensor:
    """Reading the loss would not wait for the optimizer."""
    if not loss.is_cpu:
        torch.accelerator.synchronize()
    return loss.detach().cpu()


def llama_135m(dtype: torch.dtype) -> Any:
    config = hf.LlamaConfig(
        vocab_size=49152, hidden_size=576, intermediate_size=1536, num_hidden_layers=30,
        num_attention_heads=9, num_key_value_heads=3, tie_word_embeddings=True,
    )  # fmt: skip
    return hf.LlamaForCausalLM(config).to(dtype).eval()


@workload("llm-decode", 1e-4, dtype=torch.float32)
@workload("llm-decode-bf16", 8e-2, dtype=torch.bfloat16)
def decode(device: str, wrap: Wrap, dtype: torch.dtype) -> Step:
    """A 16-token prompt, then 24 single tokens against a growing cache, reading each result."""
    model = llama_135m(dtype).to(device)
    forward = wrap(model)
    tokens = torch.randint(49152, (1, 40)).to(device)

    @torch.no_grad()
    def step() -> Any:
        out = forward(input_ids=tokens[:, :16], use_cache=True, logits_to_keep=1)
        for i in range(16, 40):
            out = forward(input_ids=tokens[:, i : i + 1], past_key_values=out.past_key_values)
            out.logits.argmax().item()
        return out.logits.cpu()

    return step


@workload("llm-prefill-bf16", 8e-2, dtype=torch.bfloat16)
def prefill(device: str, wrap: Wrap, dtype: torch.dtype) -> Step:
    forward = wrap(llama_135m(dtype).to(device))
    tokens = torch.randint(49152, (1, 192)).to(device)
    return torch.no_grad()(
        lambda: forward(input_ids=tokens, use_cache=False, logits_to_keep=1).logits.cpu()
    )


@workload("encoder-service", 1e-4, dtype=torch.float32)
@workload("encoder-service-bf16", 3e-2, dtype=torch.bfloat16)
def encoder_service(device: str, wrap: Wrap, dtype: torch.dtype) -> Step:
    """A MiniLM-sized encoder answering 16 requests, each of another shape."""
    config = hf.BertConfig(
        hidden_size=384, intermediate_size=1536, num_hidden_layers=6, num_attention_heads=12
    )
    forward = wrap(hf.BertModel(config).eval().to(device, dtype))
    requests = [torch.randint(30000, (1 + i % 3, 7 + 5 * i)) for i in range(16)]

    @torch.no_grad()
    def step() -> Any:
        answers = [
            forward(input_ids=r.to(device)).last_hidden_state.mean(1).cpu() for r in requests
        ]
        return torch.cat(answers)

    return step


@workload("gpt-train", 1e-3, autocast=False)
@workload("gpt-train-bf16", 2e-2, autocast=True)
def gpt_train(device: str, wrap: Wrap, autocast: bool) -> Step:
    """One step of a 4-layer GPT-2: forward, backward, clipping, AdamW, a changing rate.

    Devices draw different masks, so dropout begins after the steps that are compared.
    """
    config = hf.GPT2Config(
        vocab_size=4096, n_positions=128, n_embd=256, n_layer=4, n_head=4, use_cache=False,
        bos_token_id=0, eos_token_id=0,
    )  # fmt: skip
    model = hf.GPT2LMHeadModel(config).to(device)
    forward = wrap(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.99)
    tokens = torch.randint(4096, (8, 128)).to(device)

    def step() -> Any:
        if model.training != (drops := schedule.last_epoch >= CHECKED_STEPS):
            model.train(drops)
        with torch.autocast(device, torch.bfloat16, enabled=autocast):
            loss = forward(input_ids=tokens, labels=tokens).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        return after_the_update(loss)

    return step


@workload("resnet18", 1e-4, dtype=torch.float32)
@workload("resnet18-bf16", 3e-2, dtype=torch.bfloat16)
def resnet18(device: str, wrap: Wrap, dtype: torch.dtype) -> Step:
    config = hf.ResNetConfig(
        layer_type="basic", depths=[2, 2, 2, 2], hidden_sizes=[64, 128, 256, 512], num_labels=1000
    )
    forward = wrap(hf.ResNetForImageClassification(config).eval().to(device, dtype))
    images = torch.randn(4, 3, 224, 224).to(device, dtype)
    return torch.no_grad()(lambda: forward(pixel_values=images).logits.cpu())


@workload("small-ops", 1e-4)
def small_ops(device: str, wrap: Wrap) -> Step:
    """A hand-written recurrent cell on tiny tensors: the cost of dispatch."""
    weight, bias = (torch.randn(32, 128) * 0.2).to(device), torch.randn(128).to(device)
    inputs = torch.randn(200, 4, 128).to(device)

    def cell(x: torch.Tensor, h: torch.Tensor, c: torch.Tensor) -> tuple[torch.Tensor, ...]:
        i, f, g, o = (x + h @ weight + bias).chunk(4, 1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), c

    wrapped = wrap(cell)

    def step() -> Any:
        h, c = torch.zeros(4, 32, device=device), torch.zeros(4, 32, device=device)
        for x in inputs:
            h, c = wrapped(x, h, c)
        return h.cpu()

    return step


@workload("stencil-f64", 1e-10)
def stencil(device: str, wrap: Wrap) -> Step:
    """Ten reaction-diffusion steps in float64 on strided views: the cost of memory traffic."""
    start = torch.rand(1024, 1024, dtype=torch.float64).to(device)

    def advance(u: torch.Tensor) -> torch.Tensor:
        mid = u[1:-1, 1:-1]
        spread = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * mid
        new = u.clone()
        new[1:-1, 1:-1] = mid + 0.1 * spread + 0.05 * mid * (1 - mid)
        return new

    wrapped = wrap(advance)

    def step() -> Any:
        u = start
        for _ in range(10):
            u = wrapped(u)
        return u.square().sum(0).cpu()

    return step


@workload("vit", 1e-4)
def vit(device: str, wrap: Wrap) -> Step:
    """ViT-S/16 on two images."""
    config = hf.ViTConfig(
        hidden_size=384, intermediate_size=1536, num_attention_heads=6, num_labels=1000
    )
    forward = wrap(hf.ViTForImageClassification(config).eval().to(device))
    images = torch.randn(2, 3, 224, 224).to(device)
    return torch.no_grad()(lambda: forward(pixel_values=images).logits.cpu())


@workload("batched-generate", 1e-4)
def batched_generate(device: str, wrap: Wrap) -> Step:
    """`generate()` on twelve left-padded prompts, with a Qwen2 of 60M parameters."""
    config = hf.Qwen2Config(
        vocab_size=32000, hidden_size=640, intermediate_size=1792, num_hidden_layers=8,
        num_attention_heads=10, num_key_value_heads=2, tie_word_embeddings=True, pad_token_id=0,
    )  # fmt: skip
    model: Any = hf.Qwen2ForCausalLM(config).eval().to(device)
    model.forward = wrap(model.forward)
    mask = torch.arange(20) >= torch.arange(12)[:, None]
    tokens, mask = (torch.randint(1, 32000, (12, 20)) * mask).to(device), mask.long().to(device)

    def step() -> Any:
        out = model.generate(
            tokens, attention_mask=mask, max_new_tokens=16, do_sample=False,
            output_logits=True, return_dict_in_generate=True,
        )  # fmt: skip
        return out.logits[-1].cpu()

    return step


@workload("cnn-train", 1e-3)
def cnn_train(device: str, wrap: Wrap) -> Step:
    """One SGD step on 32 small images: plain, strided, depthwise and pointwise convolutions."""
    nn = torch.nn

    def layer(inputs: int, outputs: int, size: int, **rest: Any) -> list[Any]:
        convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False, **rest)
        return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]

    model = nn.Sequential(
        *layer(3, 32, 3), *layer(32, 64, 3), nn.MaxPool2d(2),
        *layer(64, 64, 3), *layer(64, 128, 3, stride=2),
        *layer(128, 128, 3, groups=128), *layer(128, 256, 1),
        nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(256, 10),
    ).to(device)  # fmt: skip
    forward = wrap(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, weight_decay=1e-4)
    images, labels = torch.randn(32, 3, 32, 32).to(device), torch.randint(10, (32,)).to(device)

    def step() -> Any:
        loss = nn.functional.cross_entropy(forward(images), labels)
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        optimizer.zero_grad()
        return after_the_update(loss)

    return step


@workload("mixture-em", 1e-4)
def mixture_em(device: str, wrap: Wrap) -> Step:
    """Five rounds of fitting 24 Gaussians to 8,000 points: broadcasts, and sums over each axis."""
    points = (torch.randn(8000, 20) + 3 * torch.randn(40, 20).repeat(200, 1)).to(device)

    def refit(means: torch.Tensor, variances: torch.Tensor) -> tuple[torch.Tensor, ...]:
        distances = ((points[:, None] - means) ** 2 / variances).sum(2)
        shares = torch.softmax(-0.5 * (distances + variances.log().sum(1)), 1)[:, :, None]
        means = (shares * points[:, None]).sum(0) / shares.sum(0)
        return means, (shares * (points[:, None] - means) ** 2).sum(0) / shares.sum(0) + 0.1

    wrapped = wrap(refit)

    def step() -> Any:
        means, variances = points[:24], torch.full((24, 20), 9.0, device=device)
        for _ in range(5):
            means, variances = wrapped(means, variances)
        return torch.cat([means, variances]).cpu()

    return step
