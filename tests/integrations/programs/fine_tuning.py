"""Trainer, PEFT and Accelerator in one process, which imports them after torch."""

import os
import sys
from unittest import mock

import tiny
import torch
from torch_ponte import _aliases

# isort: split
import accelerate
import peft

FOLDER = sys.argv[1]


def check_lora_in_each_precision():
    with tiny.on_the_cpu():
        trainer, exact, _ = tiny.fine_tune(use_cpu=True)
        loss = trainer.evaluate()["eval_loss"]
        _, rounded, _ = tiny.fine_tune(use_cpu=True, bf16=True)
    with tiny.on_the_device():
        trainer, change, seen = tiny.fine_tune()
        tiny.assert_close(
            "Trainer's loss", torch.tensor(trainer.evaluate()["eval_loss"]), torch.tensor(loss)
        )
    assert seen == {(torch.float32, tiny.device())}
    tiny.assert_close("Trainer", change, exact)
    for flag, dtype in (("bf16", torch.bfloat16), ("fp16", torch.float16)):
        with tiny.on_the_device():
            _, change, seen = tiny.fine_tune(**{flag: True})
        assert seen == {(dtype, tiny.device())}
        tiny.assert_rounds_like_the_cpu(f"Trainer, {flag}", change, rounded, exact)


def check_a_resumed_run_repeats_the_dropout_and_its_adapter_loads():
    settings = {"optim": "adamw_torch_fused", "learning_rate": 0.01, "dropout": 0.5, "bf16": True}
    with tiny.on_the_device():
        trainer, whole, _ = tiny.fine_tune(
            **settings, output_dir=FOLDER, save_strategy="steps", save_steps=2
        )
        _, resumed, _ = tiny.fine_tune(**settings, resume=f"{FOLDER}/checkpoint-2")
    torch.testing.assert_close(resumed, whole)
    loaded = peft.PeftModel.from_pretrained(
        tiny.llama().to(tiny.device()), f"{FOLDER}/checkpoint-4"
    )
    assert tiny.devices_of(loaded) == {tiny.device()}
    assert torch.equal(tiny.flat(loaded.parameters()), tiny.flat(trainer.model.parameters()))


def check_the_cpu_can_be_asked_for():
    for variable in ({"ACCELERATE_USE_CPU": "true"}, {"ACCELERATE_TORCH_DEVICE": "cpu"}):
        with mock.patch.dict(os.environ, variable), tiny.on_the_cpu():
            _, _, seen = tiny.fine_tune(max_steps=1, dataloader_pin_memory=False)
        assert seen == {(torch.float32, torch.device("cpu"))}
    for cpu, expected in ((True, "cpu"), (False, tiny.DEVICE_TYPE)):
        accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
        assert accelerate.Accelerator(cpu=cpu).device.type == expected


def check_the_variable_chooses_among_devices():
    with mock.patch.dict(os.environ, ACCELERATE_TORCH_DEVICE=str(tiny.device(1))):
        _, _, seen = tiny.fine_tune(max_steps=1)
    assert seen == {(torch.float32, tiny.device(1))}


def check_a_cuda_scripts_tf32_changes_nothing():
    _aliases.active.add("cuda")
    changes = (tiny.fine_tune(max_steps=1, tf32=tf32)[1] for tf32 in (None, True))
    assert torch.equal(*changes)


check_lora_in_each_precision()
check_a_resumed_run_repeats_the_dropout_and_its_adapter_loads()
check_the_cpu_can_be_asked_for()
check_the_variable_chooses_among_devices()
check_a_cuda_scripts_tf32_changes_nothing()
