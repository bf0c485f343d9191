"""Training and generation, with nothing changed but `.to("ponte")`."""

import copy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers as hf
from support import assert_same, host_only
from torch import nn


def gpt2(dropout=0.0):
    config = hf.GPT2Config(
        vocab_size=97, n_positions=32, n_embd=32, n_layer=2, n_head=2, bos_token_id=0,
        eos_token_id=0, resid_pdrop=dropout, embd_pdrop=dropout, attn_pdrop=dropout,
    )  # fmt: skip
    return hf.GPT2LMHeadModel(config)


def llama():
    config = hf.LlamaConfig(
        vocab_size=97, hidden_size=48, intermediate_size=80, num_hidden_layers=2,
        num_attention_heads=6, num_key_value_heads=2, initializer_range=0.2,
    )  # fmt: skip
    return hf.LlamaForCausalLM(config)


def resnet():
    config = hf.ResNetConfig(
        layer_type="basic", depths=[1, 1], embedding_size=8, hidden_sizes=[8, 16], num_labels=5
    )
    return hf.ResNetForImageClassification(config)


def text_batch():
    tokens, mask = torch.randint(1, 97, (3, 12)), torch.ones(3, 12, dtype=torch.long)
    mask[0, :4] = 0
    return {"input_ids": tokens, "attention_mask": mask, "labels": tokens}


def image_batch():
    return {"pixel_values": torch.randn(4, 3, 33, 33), "labels": torch.randint(5, (4,))}


def train(model, batch, device, autocast=False):
    model = copy.deepcopy(model).to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    losses = []
    for _ in range(4):
        with torch.autocast(device, torch.bfloat16, enabled=autocast):
            loss = model(**{name: x.to(device) for name, x in batch.items()}).loss
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.detach())
    return torch.stack(losses)


@pytest.mark.parametrize(("build", "batch"), [(gpt2, text_batch), (resnet, image_batch)])
@pytest.mark.compiles_long
def test_training_follows_the_cpu(build, batch):
    model, inputs = build(), batch()
    expected = train(model, inputs, "cpu")
    assert expected[-1] < expected[0]
    assert_same(train(model, inputs, "ponte"), expected, rtol=1e-4, atol=0)


@pytest.mark.compiles_long
def test_training_under_autocast_follows_the_cpu():
    model, inputs = gpt2(), text_batch()
    expected = train(model, inputs, "cpu", autocast=True)
    assert_same(train(model, inputs, "ponte", autocast=True), expected, rtol=1e-2, atol=0)


@host_only
@pytest.mark.compiles_long
def test_dropout_follows_the_seed_in_every_mode():
    model, inputs = gpt2(dropout=0.3), text_batch()

    def losses(seed, mode):
        torch.manual_seed(seed)
        with torch.ponte.eager_mode(mode):
            return train(model, inputs, "ponte").tolist()

    assert losses(1, "fused") == losses(1, "strict") != losses(2, "fused")


@pytest.mark.parametrize("build", [gpt2, llama])
@pytest.mark.compiles_long
def test_greedy_generation_gives_the_cpus_tokens(build):
    model, batch = build().eval(), text_batch()

    def generate(device):
        tokens, mask = (batch[name].to(device) for name in ("input_ids", "attention_mask"))
        return model.to(device).generate(
            tokens, attention_mask=mask, max_new_tokens=10, do_sample=False, pad_token_id=0
        )

    expected = generate("cpu")
    assert_same(generate("ponte"), expected)


def test_moving_a_module_keeps_its_parameters_and_ties():
    model = gpt2()
    before = list(model.parameters())
    optimizer = torch.optim.SGD(before, lr=1.0)
    model(**text_batch()).loss.backward()
    expected = (before[0] - before[0].grad).detach()
    model.to("ponte")
    assert all(old is new for old, new in zip(before, model.parameters(), strict=True))
    assert model.lm_head.weight is model.transformer.wte.weight
    optimizer.step()
    assert_same(model.lm_head.weight.detach(), expected)
    assert model.cpu().lm_head.weight is before[0]


@host_only
@pytest.mark.slow
def test_the_demo_says_when_it_has_no_network(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    demo = Path(__file__).parents[2] / "examples" / "demo.py"
    command = [sys.executable, demo, "--tokens", "4", "--steps", "2"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    for line in ("seeded random weights", "tokens equal the CPU's: yes", "ran on the CPU: none"):
        assert line in done.stdout
