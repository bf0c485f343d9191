"""A tiny Llama, its LoRA fine-tune, and how the programs here judge a run."""

import contextlib
import tempfile

import torch
from torch_ponte._name import DEVICE_TYPE

WORDS = 64


@contextlib.contextmanager
def on_the_device():
    torch.ponte.reset_stats()
    yield
    stats = torch.ponte.stats()
    assert stats["kernels"] > 0, stats
    assert stats["fallbacks"] == {}, stats


@contextlib.contextmanager
def on_the_cpu():
    torch.ponte.reset_stats()
    yield
    assert torch.ponte.stats()["ops"] == 0, torch.ponte.stats()


def device(index=0):
    return torch.device(DEVICE_TYPE, index)


def devices_of(model):
    return {parameter.device for parameter in model.parameters()}


def flat(tensors):
    return torch.cat([x.detach().cpu().flatten() for x in tensors])


def assert_close(label, actual, expected):
    print(f"{label}: differs from the CPU by {(actual - expected).abs().max():.1e}")
    torch.testing.assert_close(actual, expected)


def assert_rounds_like_the_cpu(label, actual, on_cpu, exact):
    """Half-precision runs drift apart, so each is measured against the run in float32."""
    error, cpu_error = ((x - exact).norm() / exact.norm() for x in (actual, on_cpu))
    print(f"{label}: differs from float32 by {error:.1e}, and the CPU by {cpu_error:.1e}")
    assert 0 < error < 2 * cpu_error < 0.1


def llama(**settings):
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(
        vocab_size=WORDS, num_attention_heads=2, initializer_range=0.1, **sizes, **settings
    )
    return transformers.LlamaForCausalLM(config)


def sentences():
    return torch.randint(WORDS, (8, 12), generator=torch.Generator().manual_seed(1))


def fine_tune(*, dropout=0.0, resume=None, **settings):
    """The trainer, the change to the adapters, and the dtypes and devices of the logits."""
    import peft
    import transformers

    lora = peft.LoraConfig(r=4, lora_dropout=dropout, task_type="CAUSAL_LM")
    model, seen = peft.get_peft_model(llama(), lora), set()
    model.get_output_embeddings().register_forward_hook(
        lambda _, __, logits: seen.add((logits.dtype, logits.device))
    )

    def adapters():
        return flat(x for x in model.parameters() if x.requires_grad)

    before = adapters()
    with tempfile.TemporaryDirectory() as folder:
        # Every step sees all the sentences, however the ranks divide them.
        usual = {"per_device_train_batch_size": 8, "max_steps": 4, "output_dir": folder}
        usual |= {"optim": "sgd", "learning_rate": 0.5, "save_strategy": "no", "disable_tqdm": True}
        arguments = transformers.TrainingArguments(**usual | settings)
        data = [{"input_ids": x, "labels": x} for x in sentences()]
        trainer = transformers.Trainer(model, arguments, train_dataset=data, eval_dataset=data)
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train(resume_from_checkpoint=resume)
    return trainer, adapters() - before, seen
