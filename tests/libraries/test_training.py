"""Trainer, PEFT, TRL, accelerate and Lightning, each left to choose its device."""

import subprocess
import sys
from pathlib import Path

import accelerate
import datasets
import lightning
import peft
import pytest
import torch
import transformers as hf
import trl
from jobs import CHAT, GPT2, NO_DROPOUT, SENTIMENT, agrees_with_the_cpu, paragraphs, short

STEPS = {
    "max_steps": 4,
    "per_device_train_batch_size": 2,
    "logging_steps": 1,
    "save_strategy": "no",
    "disable_tqdm": True,
}


def losses(trainer):
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def gpt2(**options):
    return hf.AutoModelForCausalLM.from_pretrained(GPT2, **NO_DROPOUT | options)


def trainer_for(model, folder, **options):
    tokenizer = hf.AutoTokenizer.from_pretrained(GPT2, pad_token="<|endoftext|>")
    rows = [tokenizer(text) for text in paragraphs(8)]
    return hf.Trainer(
        model,
        hf.TrainingArguments(folder, **STEPS | options),
        data_collator=hf.DataCollatorForLanguageModeling(tokenizer, mlm=False),
        train_dataset=rows,
        eval_dataset=rows[:2],
    )


@pytest.mark.parametrize("compiles", [pytest.param(False, marks=short), True])
def test_trainer(compiles, tmp_path):
    def job(on_cpu):
        options = {"use_cpu": on_cpu, "torch_compile": compiles and not on_cpu}
        trainer = trainer_for(gpt2(), tmp_path, **options)
        trainer.train()
        assert (trainer.model.device.type == "cpu") == on_cpu
        return losses(trainer), trainer.evaluate()["eval_loss"]

    torch._dynamo.utils.counters.clear()
    agrees_with_the_cpu(job)
    assert (torch._dynamo.utils.counters["stats"]["unique_graphs"] > 0) == compiles


def test_a_resumed_trainer_goes_on_as_if_it_had_never_stopped(tmp_path):
    options = {"save_strategy": "steps", "save_steps": 2}
    whole = trainer_for(gpt2(resid_pdrop=0.1), tmp_path, **options)
    whole.train()
    resumed = trainer_for(gpt2(resid_pdrop=0.1), tmp_path)
    resumed.train(resume_from_checkpoint=tmp_path / "checkpoint-2")
    assert resumed.model.device.type == "ponte"
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict())


@short
@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
def test_peft_keeps_its_best_adapter_loads_it_and_merges_it(tmp_path):
    def job(on_cpu):
        model = peft.get_peft_model(gpt2(), peft.LoraConfig(task_type="CAUSAL_LM"))
        best = {"eval_strategy": "steps", "save_strategy": "steps", "load_best_model_at_end": True}
        best |= {"eval_steps": 2, "save_steps": 2, "learning_rate": 1e-3}
        trainer = trainer_for(model, tmp_path / str(on_cpu), use_cpu=on_cpu, **best)
        trainer.train()
        base = gpt2().to(model.device)
        loaded = peft.PeftModel.from_pretrained(base, trainer.state.best_model_checkpoint)
        tokens = torch.tensor([[464, 7696, 625, 262]], device=model.device)
        return losses(trainer), loaded.merge_and_unload()(tokens).logits

    agrees_with_the_cpu(job)


@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 1e-3), (None, 3e-2)])
def test_trl_fine_tunes_on_conversations(bf16, tolerance, tmp_path):
    """TRL takes bfloat16 unless it is told not to."""
    turns = [
        [{"role": "user", "content": "Quote the licence."}, {"role": "assistant", "content": text}]
        for text in paragraphs(8)
    ]

    def job(on_cpu):
        arguments = trl.SFTConfig(tmp_path, use_cpu=on_cpu, bf16=bf16, **STEPS | {"max_steps": 3})
        rows = datasets.Dataset.from_dict({"messages": turns})
        trainer = trl.SFTTrainer(CHAT, arguments, train_dataset=rows)
        trainer.train()
        assert (trainer.model.device.type == "cpu") == on_cpu
        return losses(trainer)

    agrees_with_the_cpu(job, tolerance)


@short
def test_trls_own_script_runs_as_a_cuda_script(tmp_path):
    """TRL has Triton kernels for CUDA, and PyTorch's wheel brings Triton."""
    rows = datasets.Dataset.from_dict({"text": paragraphs(2)})
    rows.to_json(tmp_path / "data" / "train.jsonl")
    options = {"model_name_or_path": CHAT, "dataset_name": "data", "output_dir": "out"}
    words = [f"--{name}={value}" for name, value in (options | {"max_steps": 1}).items()]
    ponte = Path(sys.executable).with_name("ponte")
    run = subprocess.run(
        [ponte, "run", "-m", "trl.scripts.sft", *words],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    assert run.stderr.count("ponte: ") == 1  # its target, and no warning that the device was idle
    assert (tmp_path / "out" / "model.safetensors").exists()


def classifier_and_batches():
    model = hf.AutoModelForSequenceClassification.from_pretrained(
        SENTIMENT, dropout=0.0, attention_dropout=0.0, seq_classif_dropout=0.0
    )
    encoded = hf.AutoTokenizer.from_pretrained(SENTIMENT)(paragraphs(8), padding=True)
    rows = [{k: torch.tensor(v[i]) for k, v in encoded.items()} for i in range(8)]
    rows = [row | {"labels": i % 2} for i, row in enumerate(rows)]
    return model.train(), torch.utils.data.DataLoader(rows, batch_size=2)


def test_accelerate_accumulates_clips_saves_and_loads(tmp_path):
    def job(on_cpu):
        accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
        accelerator = accelerate.Accelerator(cpu=on_cpu, gradient_accumulation_steps=2)
        model, batches = classifier_and_batches()
        optimizer, seen = torch.optim.AdamW(model.parameters(), 1e-5), []
        model, optimizer, batches = accelerator.prepare(model, optimizer, batches)
        accelerator.save_state(tmp_path)
        for _ in range(2):
            for batch in batches:
                with accelerator.accumulate(model):
                    seen.append(model(**batch).loss)
                    accelerator.backward(seen[-1])
                    accelerator.clip_grad_norm_(model.parameters(), 1.0)
                    optimizer.step()
                    optimizer.zero_grad()
            accelerator.load_state(tmp_path)
        assert torch.equal(torch.stack(seen[:4]), torch.stack(seen[4:]))
        return torch.stack(seen)

    agrees_with_the_cpu(job)


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model, self.batches = classifier_and_batches()
        self.losses = []

    def training_step(self, batch):
        self.losses.append(self.model(**batch).loss)
        self.log("loss", self.losses[-1])
        return self.losses[-1]

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), 1e-5)


@short
def test_lightning_fits_and_loads_its_checkpoint(tmp_path):
    def job(on_cpu):
        options = {"accelerator": "cpu"} if on_cpu else {}
        trainer = lightning.Trainer(max_epochs=1, default_root_dir=tmp_path, **options)
        trainer.fit(module := Classifier(), module.batches)
        loaded = Classifier.load_from_checkpoint(trainer.checkpoint_callback.best_model_path)
        return torch.stack(module.losses), loaded.model.classifier.weight

    agrees_with_the_cpu(job)
