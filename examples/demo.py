"""Generate with distilgpt2 and fine-tune it, on the CPU and on the ponte device.

The only line that knows about Ponte is `model.to(device)`. Exits with 1 if the device's tokens
differ from the CPU's, if an operator fell back, or if training does not lower the loss.
"""

import argparse
import copy
import sys
import time
from typing import Any

import torch
import torch_ponte  # noqa: F401  (autoload steps aside on a machine with a GPU)
import transformers as hf
from tqdm import trange

NAME = "distilbert/distilgpt2"
DEVICES = ("cpu", "ponte")
PROMPT = "The old stone bridge over the river was"
LESSON = (
    "The old stone bridge over the river was built for carts, and now it carries tensors. "
    "On one bank stands a model, and on the other a chip that has never heard of it. "
    "Nobody rewrites the model. It walks across, and gives the same answers on the far side. "
)


class ByteTokenizer:
    """Stands in for the real tokenizer, which comes with the weights."""

    def encode(self, text: str) -> list[int]:
        return list(text.encode())

    def decode(self, tokens: list[int]) -> str:
        return " ".join(map(str, tokens))


def load() -> tuple[Any, Any]:
    try:
        return hf.AutoModelForCausalLM.from_pretrained(NAME), hf.AutoTokenizer.from_pretrained(NAME)
    except OSError:
        print(f"Could not download {NAME} (no network?). Using seeded random weights instead.")
        torch.manual_seed(0)
        config = hf.AutoConfig.for_model("gpt2", n_layer=6)
        return hf.AutoModelForCausalLM.from_config(config), ByteTokenizer()


def generate(model: Any, prompt: torch.Tensor, count: int) -> tuple[list[int], float]:
    """Greedy tokens after the prompt, and the seconds that they took."""
    prompt = prompt.to(model.device)
    start = time.perf_counter()
    tokens = model.eval().generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        do_sample=False,
        max_new_tokens=count,
        min_new_tokens=count,
        repetition_penalty=1.3,
        pad_token_id=model.config.eos_token_id,
    )
    return tokens[0, prompt.shape[1] :].tolist(), time.perf_counter() - start


def fine_tune(model: Any, batch: torch.Tensor, steps: int) -> tuple[list[float], float]:
    """The loss at each step, and the seconds that they all took."""
    torch.manual_seed(0)
    batch = batch.to(model.device)
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=1e-4)
    losses = []
    start = time.perf_counter()
    progress = trange(steps, desc=f"  {model.device.type:6}", unit="step", file=sys.stdout)
    for _ in progress:
        loss = model(input_ids=batch, labels=batch).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        progress.set_postfix(loss=f"{losses[-1]:.3f}")
    torch.accelerator.synchronize()
    return losses, time.perf_counter() - start


def show_times(cpu: float, ponte: float) -> None:
    print(f"  Time: {ponte:.2f} s on ponte, {cpu:.2f} s on the CPU ({cpu / ponte:.2f}x)")


def count_of_two_or_more(text: str) -> int:
    if not text.isdecimal() or not 2 <= int(text) <= 900:
        raise argparse.ArgumentTypeError("must be a whole number from 2 to 900")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=count_of_two_or_more, default=48, help="to generate")
    parser.add_argument("--steps", type=count_of_two_or_more, default=8, help="of fine-tuning")
    options = parser.parse_args()
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    ponte = torch.get_device_module("ponte")

    original, tokenizer = load()
    models = [copy.deepcopy(original).to(device) for device in DEVICES]
    print(f"Device: {ponte.get_device_name()}\n\nGenerating {options.tokens} tokens")
    prompt = torch.tensor([tokenizer.encode(PROMPT)])
    for model in models:
        generate(model, prompt, 2)  # neither side is timed on its first call
    (expected, cpu_s), (tokens, ponte_s) = (generate(m, prompt, options.tokens) for m in models)
    print(f"  {PROMPT}... {tokenizer.decode(tokens)!r}")
    print(f"  Greedy tokens equal the CPU's: {'yes' if tokens == expected else 'NO'}")
    show_times(cpu_s, ponte_s)

    print(f"\nFine-tuning for {options.steps} steps (each device draws its own dropout)")
    batch = torch.tensor(tokenizer.encode(LESSON * 3)[:128]).reshape(2, 64)
    (_, cpu_s), (losses, ponte_s) = (fine_tune(model, batch, options.steps) for model in models)
    print(f"  Loss on ponte: {losses[0]:.3f} at first, {losses[-1]:.3f} at last")
    show_times(cpu_s, ponte_s)

    stats = ponte.stats()
    print(f"\n{stats['ops']:,} operators ran as {stats['kernels']:,} kernels.")
    print(f"Operators that ran on the CPU: {stats['fallbacks'] or 'none'}")
    return int(tokens != expected or bool(stats["fallbacks"]) or not losses[-1] < losses[0])


if __name__ == "__main__":
    sys.exit(main())
