"""Pretrained models give the CPU's answers. The first run downloads 2 GB from Hugging Face.

A test's id is its model's name on the hub. The support page lists them.
"""

import pytest
import torch
import transformers as hf
from agreement import assert_agrees, moved, only_with_all_models

pytestmark = only_with_all_models

GPT2 = "openai-community/gpt2"
PROMPTS = ["The bridge over the river", "In the morning, she opened the door and"]
SHORT = {"max_new_tokens": 5, "return_dict_in_generate": True, "output_scores": True}


def named(*names):
    return pytest.mark.parametrize("name", names)


def encode(name, texts, **options):
    tokenizer = hf.AutoTokenizer.from_pretrained(name, **options)
    return dict(tokenizer(texts, padding=True, return_tensors="pt"))


def gpt2_and_prompts(name):
    prompts = encode(name, PROMPTS, padding_side="left", pad_token="<|endoftext|>")
    return hf.AutoModelForCausalLM.from_pretrained(name), prompts


def generate(model, inputs, device, **options):
    result = model.to(device).generate(**moved(inputs, device), **SHORT, **options)
    return {"tokens": result.sequences, "scores": torch.stack(result.scores)}


def compare_generation(model, inputs, **options):
    expected = generate(model, inputs, "cpu", **options)
    assert_agrees(generate(model, inputs, "ponte", **options), expected)


@torch.no_grad()
def compare_predictions(model, inputs):
    def predict(device):
        logits = model.to(device)(**moved(inputs, device)).logits
        return {"logits": logits, "best": logits.topk(3).indices}

    expected = predict("cpu")
    assert_agrees(predict("ponte"), expected)


@named(GPT2)
def test_greedy_search(name):
    compare_generation(*gpt2_and_prompts(name), repetition_penalty=1.2)


@named(GPT2)
def test_beam_search(name):
    compare_generation(*gpt2_and_prompts(name), num_beams=3, no_repeat_ngram_size=2)


@named(GPT2)
def test_sampling(name):
    """The device has its own random stream, so the CPU is led along the path that it took."""
    model, prompts = gpt2_and_prompts(name)
    options = {"do_sample": True, "temperature": 0.8, "top_k": 40, "top_p": 0.9}

    def sample(seed):
        torch.manual_seed(seed)
        return generate(model, prompts, "ponte", **options)

    sampled = sample(1)
    tokens = sampled["tokens"].cpu()
    assert sample(1)["tokens"].tolist() == tokens.tolist() != sample(2)["tokens"].tolist()

    def follow(so_far, scores):
        # Generation appends its own draw to this very tensor, and feeds it to the next step.
        so_far[:, -1] = tokens[:, so_far.shape[1] - 1]
        return torch.zeros(len(so_far), dtype=torch.bool)

    expected = generate(model, prompts, "cpu", stopping_criteria=[follow], **options)
    assert_agrees(sampled, expected)
    drawn = tokens[:, prompts["input_ids"].shape[1] :].t()
    assert expected["scores"].gather(2, drawn[..., None]).isfinite().all()


@named("google-t5/t5-small")
def test_translation(name):
    inputs = encode(name, [f"translate English to German: {prompt}" for prompt in PROMPTS])
    compare_generation(hf.AutoModelForSeq2SeqLM.from_pretrained(name), inputs)


@named("google-bert/bert-base-uncased")
def test_filling_masks(name):
    inputs = encode(name, [f"{prompt} [MASK]." for prompt in PROMPTS])
    compare_predictions(hf.AutoModelForMaskedLM.from_pretrained(name), inputs)


@named("openai/whisper-tiny")
def test_transcription(name):
    seconds = torch.arange(32000) / 16000
    sweep = torch.sin(2000 * seconds**2) * torch.sin(9 * seconds)
    extract = hf.AutoFeatureExtractor.from_pretrained(name)
    inputs = dict(extract(sweep.numpy(), sampling_rate=16000, return_tensors="pt"))
    compare_generation(hf.AutoModelForSpeechSeq2Seq.from_pretrained(name), inputs)


@named("microsoft/resnet-50", "google/vit-base-patch16-224")
def test_classifying_images(name):
    blotches = torch.nn.functional.interpolate(torch.randn(1, 3, 9, 9), 224, mode="bicubic")
    model = hf.AutoModelForImageClassification.from_pretrained(name)
    compare_predictions(model, {"pixel_values": blotches})
