"""Libraries that are told to use the CPU, or that take it unless they are told otherwise."""

import sys

import accelerate
import lightning
import peft
import torch
import transformers as hf
from safetensors.torch import load_file

FOLDER = sys.argv[1]
TOKENS = torch.arange(24).view(4, 6)
hf.utils.logging.disable_progress_bar()
hf.set_seed(0)
sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "vocab_size": 32}
hf.LlamaForCausalLM(hf.LlamaConfig(num_attention_heads=2, **sizes)).save_pretrained(FOLDER)


def llama():
    return hf.AutoModelForCausalLM.from_pretrained(FOLDER)


print("safetensors", load_file(f"{FOLDER}/model.safetensors")["lm_head.weight"][0])
print("generate", llama().generate(TOKENS[:1], max_new_tokens=4, cache_implementation="static"))

rows = [{"input_ids": x, "labels": x} for x in TOKENS]
epochs = {"eval_strategy": "epoch", "save_strategy": "epoch", "load_best_model_at_end": True}
arguments = hf.TrainingArguments(FOLDER, use_cpu=True, disable_tqdm=True, **epochs)
model = peft.get_peft_model(llama(), peft.LoraConfig(task_type="CAUSAL_LM"))
trainer = hf.Trainer(model, arguments, train_dataset=rows, eval_dataset=rows)
trainer.remove_callback(hf.PrinterCallback)
print("Trainer", trainer.train().training_loss, model.device)
adapted = peft.PeftModel.from_pretrained(llama(), trainer.state.best_model_checkpoint)
print("PEFT", adapted(TOKENS).logits[0, 0])
print("accelerate", accelerate.Accelerator(cpu=True).prepare(llama())(TOKENS).logits[0, 0])


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = llama().train()

    def training_step(self, tokens):
        return self.model(tokens, labels=tokens).loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


quiet = {f"enable_{x}": False for x in ("progress_bar", "checkpointing", "model_summary")}
quiet["logger"] = False
batches = torch.utils.data.DataLoader(TOKENS, batch_size=2)
lightning.Trainer(accelerator="cpu", max_epochs=1, **quiet).fit(module := Module(), batches)
print("Lightning", module.model.lm_head.weight[0])
