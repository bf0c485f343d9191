"""A check measures the drift of each model on the support page, in a training step with dropout."""

import copy

import pytest
import test_architectures as architectures
import test_pretrained as pretrained
import torch
import torch_ponte
import transformers as hf
from agreement import moved, only_with_all_models
from support import host_only
from torch.utils._pytree import tree_leaves

pytestmark = host_only


def assert_drift_is_measured(model, inputs, dtype=None):
    model, inputs = model.to("ponte").train(), moved(inputs, "ponte")
    optimizer = torch.optim.AdamW(model.parameters())

    def step():
        with torch.autocast("ponte", dtype, enabled=dtype is not None):
            outputs = tree_leaves(dict(model(**inputs)))
        roots = [x for x in outputs if isinstance(x, torch.Tensor) and x.requires_grad]
        sum(x.float().square().mean() for x in roots).backward()
        optimizer.step()

    for chip in torch_ponte.check(step, steps=1).data["chips"]:
        assert (chip["ending"], chip["incomplete"]) == ("steps", []), chip
        errors = {x["name"]: x["error"] for x in chip["drift"]["results"]}
        assert errors.keys() == {"output", "loss", "gradients"}
        assert 0 < errors["gradients"] < 10, errors
        # Trainium computes float32 as the CPU does, so more would be a fault of the rerun. A few
        # ReLUs that change sides move ResNet-50's gradients by a hundredth on the CPU too.
        if chip["chip"] == "trainium" and dtype is None:
            assert errors["output"] < 1e-4, errors
            assert errors["gradients"] < 5e-2, errors


@pytest.mark.parametrize("dtype", [None, torch.bfloat16], ids=["float32", "autocast"])
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(x, marks=() if x == "text-gpt2" else only_with_all_models)
        for x in architectures.ARCHITECTURES
    ],
)
def test_an_architecture(name, dtype):
    kind, make_inputs, options = architectures.ARCHITECTURES[name]
    config = hf.AutoConfig.for_model(name.partition("-")[2], **copy.deepcopy(options))
    assert_drift_is_measured(kind.from_config(config), make_inputs(), dtype)


@only_with_all_models
def test_the_diffusion_model():
    assert_drift_is_measured(*architectures.diffusion_model("UNet2DConditionModel"))


def words(name, **options):
    inputs = pretrained.encode(name, pretrained.PROMPTS, **options)
    return inputs | {"labels": inputs["input_ids"]}


def speech(name):
    return {"input_features": torch.randn(1, 80, 3000), "labels": torch.tensor([[50259, 400, 13]])}


def image(name):
    return {"pixel_values": torch.randn(2, 3, 224, 224), "labels": torch.tensor([1, 2])}


PRETRAINED = {
    pretrained.GPT2: (hf.AutoModelForCausalLM, lambda x: words(x, pad_token="<|endoftext|>")),
    "google-t5/t5-small": (hf.AutoModelForSeq2SeqLM, words),
    "google-bert/bert-base-uncased": (hf.AutoModelForMaskedLM, words),
    "openai/whisper-tiny": (hf.AutoModelForSpeechSeq2Seq, speech),
    "microsoft/resnet-50": (hf.AutoModelForImageClassification, image),
    "google/vit-base-patch16-224": (hf.AutoModelForImageClassification, image),
}


@only_with_all_models
@pytest.mark.parametrize("name", PRETRAINED)
def test_a_pretrained_model(name):
    kind, make_inputs = PRETRAINED[name]
    assert_drift_is_measured(kind.from_pretrained(name), make_inputs(name))
