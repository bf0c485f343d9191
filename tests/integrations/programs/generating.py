"""`pipeline` and `device_map` in one process, which begins with the integrations off."""

import sys

import tiny
import tokenizers
import torch
import torch_ponte.integrations
from torch_ponte import _aliases
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast, pipeline

FOLDER = sys.argv[1]
CPU = torch.device("cpu")


def save_model_and_tokenizer():
    words = tokenizers.models.WordLevel({f"w{i}": i for i in range(tiny.WORDS)}, unk_token="w0")
    tokenizer = tokenizers.Tokenizer(words)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(FOLDER)
    tiny.llama(eos_token_id=None).save_pretrained(FOLDER)


def generate(model=FOLDER, **settings):
    """The text, the device of the inputs, and those of the weights."""
    pipe = pipeline("text-generation", model, tokenizer=FOLDER, **settings)
    (result,) = pipe("w5 w9 w33", max_new_tokens=12, do_sample=False)
    return result["generated_text"], pipe.device, tiny.devices_of(pipe.model)


def check_runs_on(expected, **settings):
    with tiny.on_the_cpu() if expected == CPU else tiny.on_the_device():
        text, inputs, weights = generate(**settings)
    assert (text, inputs.type, weights) == (TEXT, expected.type, {expected}), settings


def check_placement():
    first, second = tiny.device(0), tiny.device(1)
    check_runs_on(first)
    check_runs_on(first, device=tiny.DEVICE_TYPE)
    check_runs_on(second, device=1)
    check_runs_on(second, model=AutoModelForCausalLM.from_pretrained(FOLDER).to(second))
    check_runs_on(first, device_map=tiny.DEVICE_TYPE)
    check_runs_on(second, device_map={"": 1})
    for request in ({"device": "cpu"}, {"device": -1}, {"device_map": "cpu"}):
        check_runs_on(CPU, **request)


def check_a_model_spread_out():
    first, second, meta = tiny.device(0), tiny.device(1), torch.device("meta")
    with tiny.on_the_device():
        text, inputs, weights = generate(device_map="auto")
    assert text == TEXT
    assert {inputs, *weights} <= {first, second}
    rest = dict.fromkeys(["model.embed_tokens", "model.rotary_emb", "model.norm", "lm_head"], 0)
    for place, holder in ((1, second), ("cpu", meta), ("disk", meta)):
        device_map = rest | {"model.layers": place}
        with tiny.on_the_device():
            outcome = generate(device_map=device_map, model_kwargs={"offload_folder": FOLDER})
        assert outcome == (TEXT, first, {first, holder}), place


def check_cuda_as_an_alias():
    _aliases.active.add("cuda")
    check_runs_on(tiny.device(0), device="cuda")
    check_runs_on(tiny.device(1), device=torch.device("cuda", 1))
    check_runs_on(tiny.device(0), device_map="cuda")
    check_runs_on(tiny.device(1), device_map={"": "cuda:1"})


save_model_and_tokenizer()
with tiny.on_the_cpu():  # nothing is patched yet
    TEXT, _, _ = generate()
assert len(set(TEXT.split())) > 6, TEXT
torch_ponte.integrations.enable()
check_placement()
check_a_model_spread_out()
check_cuda_as_an_alias()
