"""What the jobs share: their text, their pictures, and how they are compared with the CPU."""

from pathlib import Path

import pytest
import torch
from torch.utils._pytree import tree_flatten_with_path

short = pytest.mark.short

GPT2 = "distilbert/distilgpt2"
NO_DROPOUT = {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0}
CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def paragraphs(count):
    """Real prose of mixed lengths, from the licence."""
    text = (Path(__file__).parents[2] / "LICENSE").read_text()
    found = [words for block in text.split("\n\n") if len(words := block.split()) > 20]
    return [" ".join(words[: 14 + 5 * (i % 4)]) for i, words in enumerate(found[:count])]


def pictures(count, size):
    """Smooth blobs of colour, between 0 and 1."""
    coarse = torch.rand(count, 3, 6, 6, generator=torch.Generator().manual_seed(0))
    return torch.nn.functional.interpolate(coarse, size, mode="bicubic").clamp(0, 1)


def agrees_with_the_cpu(job, tolerance=1e-3):
    """Run `job(on_cpu)` both ways. Floats agree to a share of their tensor's largest."""
    torch.manual_seed(0)
    expected = job(True)
    assert torch.ponte.stats()["kernels"] == 0, "the CPU was asked for"
    torch.manual_seed(0)
    actual = job(False)
    torch.ponte.synchronize()
    assert torch.ponte.stats()["kernels"] > 0, "the device was not taken"
    assert_close(actual, expected, tolerance)


def assert_close(actual, expected, tolerance):
    (got, shape), (wanted, wanted_shape) = map(tree_flatten_with_path, (actual, expected))
    assert wanted
    assert shape == wanted_shape
    for (path, x), (_, y) in zip(got, wanted, strict=True):
        if isinstance(y, str):
            assert x == y
            continue
        x, y = (torch.as_tensor(value).detach().cpu() for value in (x, y))
        atol = tolerance * y.abs().max().item() if y.is_floating_point() and y.numel() else 0
        torch.testing.assert_close({path: x}, {path: y}, rtol=0, atol=atol)


def assert_quantizes_like_the_cpu(actual, on_cpu, exact):
    """A last bit can move a number by a whole step of its grid, and so two runs drift apart.
    Each is measured against the run that is not quantized."""
    error, cpu_error = ((x.cpu() - exact).norm() / exact.norm() for x in (actual, on_cpu))
    assert 0.8 * cpu_error < error < 1.25 * cpu_error < 0.25


def device(on_cpu):
    return "cpu" if on_cpu else "ponte"
