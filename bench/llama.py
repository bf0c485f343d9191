"""One Llama in four widths of weight, as llama.cpp is used: `compare.py --suite llama`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers as hf
from workloads import Builder, Step, Wrap, llama_135m

WIDTHS = "f32", "bf16", "int8", "int4"
VOCABULARY, PROMPT, SHORT_PROMPT, NEW_TOKENS = 49152, 192, 16, 64


def in_width(model: Any, width: str) -> Any:
    """Of a model in float32. A quantized one goes on computing in that, as llama.cpp's does."""
    if width.startswith("int"):
        import torch_ponte
        from torchao import quantization as ao

        config = ao.Int8WeightOnlyConfig if width == "int8" else torch_ponte.Int4WeightOnlyConfig
        ao.quantize_(model, config())
    return model.bfloat16() if width == "bf16" else model


def llama(width: str, device: str) -> Any:
    return in_width(llama_135m(torch.float32), width).to(device)


def prompt(device: str, wrap: Wrap, width: str) -> Step:
    forward = wrap(llama(width, device))
    tokens = torch.randint(VOCABULARY, (1, PROMPT)).to(device)
    return torch.no_grad()(lambda: forward(input_ids=tokens, logits_to_keep=1).logits.cpu())


def steering(device: torch.device) -> Callable[[Any, torch.Tensor], torch.Tensor]:
    """Makes every runner choose the same token, so that their logits can be compared."""
    bias = (torch.arange(VOCABULARY) == 7).to(device) * 1e3
    return lambda tokens, logits: logits + bias


def generating(model: Any, tokens: torch.Tensor) -> Step:
    processors = [steering(tokens.device)]

    def step() -> Any:
        out = model.generate(
            tokens, max_new_tokens=NEW_TOKENS, eos_token_id=[], pad_token_id=0, do_sample=False,
            logits_processor=processors, output_logits=True, return_dict_in_generate=True,
        )  # fmt: skip
        return out.logits[-1].cpu()

    return step


def replaying(model: Any, tokens: torch.Tensor) -> Step:
    """The same tokens, from a static cache and a captured step."""
    cache = hf.StaticCache(config=model.config, max_cache_len=SHORT_PROMPT + NEW_TOKENS)
    token, steer = tokens[:, :1].clone(), steering(tokens.device)

    def advance(given: torch.Tensor) -> Any:
        logits = model(input_ids=given, past_key_values=cache, logits_to_keep=1).logits[:, 0]
        token.copy_(steer(given, logits).argmax(-1, keepdim=True))
        return logits

    with torch.no_grad():
        advance(tokens)
        with (graph := torch.accelerator.Graph()):
            logits = advance(token)

    @torch.no_grad()
    def step() -> Any:
        cache.reset()
        advance(tokens)
        for _ in range(NEW_TOKENS - 1):
            graph.replay()
            token.item()
        return logits.cpu()

    return step


def generate(device: str, wrap: Wrap, width: str, replays: bool) -> Step:
    """Only Ponte replays. Its peers generate as they always do."""
    model = wrap(llama(width, device))
    tokens = torch.randint(VOCABULARY, (1, SHORT_PROMPT)).to(device)
    return (replaying if replays and device == "ponte" else generating)(model, tokens)


WORKLOADS: dict[str, tuple[Builder, float]] = {}
for width in WIDTHS:
    tolerance = 8e-2 if width == "bf16" else 1e-4
    WORKLOADS[f"prompt-{width}"] = partial(prompt, width=width), tolerance
    WORKLOADS[f"generate-{width}"] = partial(generate, width=width, replays=False), tolerance
    WORKLOADS[f"replay-{width}"] = partial(generate, width=width, replays=True), tolerance
