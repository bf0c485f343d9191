"""distilgpt2 on text of mixed lengths, with padding and without, each from an empty cache.

The first pass over the steps includes every compile. In the second, the two processes take turns at
the same steps, and the ratio is of the time of those that were padded to that of the exact ones.
PONTE_TARGET chooses the plugin; the default is xla-cpu.
"""

import argparse
import functools
import multiprocessing
import os
import pydoc_data.topics
import random
import tempfile
import time
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

MODEL = "distilbert/distilgpt2"
Steps = list[Callable[[], list[float]]]


class Outcome(NamedTuple):
    seconds: float
    compilations: int
    is_padded: bool
    numbers: list[float]


def paragraphs() -> list[str]:
    """Of Python's own reference manual, which every installation has."""
    texts = {
        " ".join(x.split()) for y in pydoc_data.topics.topics.values() for x in y.split("\n\n")
    }
    chosen = sorted(x for x in texts if 15 <= len(x.split()) <= 90 and x.endswith("."))
    random.Random(0).shuffle(chosen)
    return chosen


def generation(model: Any, encode: Callable[[list[str]], Any]) -> Steps:
    """Four calls, each of 24 new tokens for two prompts."""

    def step(texts: list[str]) -> list[float]:
        tokens = model.generate(**encode(texts), max_new_tokens=24, min_new_tokens=24)
        return list(tokens.flatten().tolist())

    prompts = [" ".join(x.split()[: 6 + 2 * i]) for i, x in enumerate(paragraphs()[:8])]
    return [functools.partial(step, prompts[i : i + 2]) for i in range(0, 8, 2)]


def fine_tuning(model: Any, encode: Callable[[list[str]], Any]) -> Steps:
    """24 steps of AdamW, each on two paragraphs, with the model's own dropout."""
    import torch

    optimizer = torch.optim.AdamW(model.train().parameters(), lr=2e-5)

    def step(texts: list[str]) -> list[float]:
        batch = encode(texts)
        labels = batch["input_ids"].where(batch["attention_mask"] > 0, -100)
        loss = model(**batch, labels=labels, use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return [loss.item()]

    return [functools.partial(step, paragraphs()[i : i + 2]) for i in range(0, 48, 2)]


WORKLOADS = {"generate": generation, "fine-tune": fine_tuning}


def serve(pipe: Connection, name: str, setting: str, cache: str) -> None:
    os.environ.update(PONTE_PAD=setting, PONTE_CACHE_DIR=cache)
    os.environ.setdefault("PONTE_TARGET", "xla-cpu")
    import torch
    import transformers as hf

    hf.logging.set_verbosity_error()
    warnings.filterwarnings("ignore", "Ponte keeps compiling")
    torch.manual_seed(0)
    device = torch.get_device_module("ponte")
    tokenizer: Any = hf.AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    model: Any = hf.AutoModelForCausalLM.from_pretrained(MODEL)
    steps = WORKLOADS[name](
        model.to("ponte"), lambda x: tokenizer(x, padding=True, return_tensors="pt").to("ponte")
    )
    pipe.send(len(steps))
    while (number := pipe.recv()) is not None:
        device.reset_stats()
        start = time.perf_counter()
        numbers = steps[number]()
        device.synchronize()
        seconds, stats = time.perf_counter() - start, device.stats()
        compilations = stats["compilations"] + stats["compiled_ahead"]
        pipe.send(Outcome(seconds, compilations, stats["padding_waste"] > 0, numbers))


def take(pipe: Connection, step: int) -> Outcome:
    pipe.send(step)
    outcome: Outcome = pipe.recv()
    return outcome


def measure(name: str, caches: str) -> None:
    context, pipes = multiprocessing.get_context("spawn"), []
    for setting in ("off", "auto"):
        near, far = context.Pipe()
        context.Process(target=serve, args=(far, name, setting, f"{caches}/{setting}")).start()
        far.close()
        pipes.append(near)
    count = min(pipe.recv() for pipe in pipes)
    first = [[take(pipe, step) for step in range(count)] for pipe in pipes]
    # A program is kept for only so many sizes, so each step is taken twice to have it loaded.
    turns = [[[take(pipe, step) for _ in range(2)][1] for pipe in pipes] for step in range(count)]
    for pipe in pipes:
        pipe.send(None)
    for setting, outcomes in zip(("off", "auto"), first, strict=True):
        seconds, compilations = (sum(x[i] for x in outcomes) for i in (0, 1))  # type: ignore[misc]
        print(f"{name:11}{setting:6}{seconds:8.1f} s{compilations:6} compiles")
    numbers = [[x for outcome in outcomes for x in outcome.numbers] for outcomes in first]
    error = max(abs(x - y) for x, y in zip(*numbers, strict=True))
    exact, padded = (sum(turn[i].seconds for turn in turns if turn[1].is_padded) for i in (0, 1))
    print(f"{name:11}a padded step takes {padded / exact:.2f} of an exact one's time", end="; ")
    print(f"the results differ by {error:.0e}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=WORKLOADS)
    only = parser.parse_args().only
    for name in [only] if only else WORKLOADS:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as caches:
            measure(name, caches)


if __name__ == "__main__":
    main()
