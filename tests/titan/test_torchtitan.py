"""TorchTitan as it is released, started as its own script starts it, on ranks of the host."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import tokenizers

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Its recipe wants a tokenizer and some text at these paths, which its wheel leaves out."""
    root = tmp_path_factory.mktemp("titan")
    pages = sorted((HERE.parents[1] / "docs").glob("*.md"))
    texts = [part for page in pages for part in page.read_text().split("\n## ")]
    (data := root / "tests/assets/c4_test").mkdir(parents=True)
    (data / "data.json").write_text("\n".join(json.dumps({"text": text}) for text in texts))
    tokenizer, special = (
        tokenizers.ByteLevelBPETokenizer(),
        {"bos_token": "<s>", "eos_token": "</s>"},
    )
    tokenizer.train_from_iterator(
        texts, 2000, show_progress=False, special_tokens=[*special.values()]
    )
    (assets := root / "tests/assets/tokenizer").mkdir()
    tokenizer.save(str(assets / "tokenizer.json"))
    (assets / "tokenizer_config.json").write_text(json.dumps(special))
    return root


@pytest.mark.parametrize(
    ("ranks", "recipe"),
    [
        (2, "sharded"),
        (4, "tensor_parallel"),
        (2, "pipelined"),
        (4, "interleaved"),
        (2, "context_by_heads"),
        (2, "context_by_gathering"),
    ],
)
def test_the_debug_llama_learns(ranks, recipe, folder):
    launch = ["--standalone", "--local-addr=localhost", f"--nproc-per-node={ranks}"]
    program = ["-m", "torchtitan.train", "--module=recipes", f"--config={recipe}"]
    path = os.pathsep.join([str(HERE), os.environ.get("TITAN_PACKAGES", "")])
    variables = {"PYTHONPATH": path, "PONTE_FALLBACK": "error", "PONTE_DEVICE_COUNT": ""}
    done = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *launch, *program],
        cwd=folder,
        env={**os.environ, **variables, "PONTE_THREADS": "", "GLOO_SOCKET_IFNAME": "lo"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=1800,
    )
    log = re.sub(r"\x1b\[[0-9;]*m", "", done.stdout)
    assert done.returncode == 0, log
    # In a pipeline, a rank that has no loss logs a negative one.
    losses = {
        int(step): float(loss) for step, loss in re.findall(r"step: +(\d+) +loss: +([\d.]+)", log)
    }
    print(losses)
    assert list(losses) == list(range(1, 11)), log
    assert 7 < losses[1] < 9
    assert losses[10] < losses[1] - 1
