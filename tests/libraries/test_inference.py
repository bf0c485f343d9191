"""transformers' pipelines and generation, sentence-transformers and torchao."""

import datasets
import pytest
import sentence_transformers as st
import torch
import transformers as hf
from jobs import (
    CHAT,
    GPT2,
    SENTIMENT,
    agrees_with_the_cpu,
    assert_close,
    assert_quantizes_like_the_cpu,
    device,
    paragraphs,
    pictures,
    short,
)
from torchao import quantization
from torchvision.transforms.functional import to_pil_image

GREEDY = {"max_new_tokens": 8, "do_sample": False}
CHIRP = torch.linspace(0, 60, 32000).square().sin().numpy()
PICTURE = to_pil_image(pictures(1, 320)[0])
PIPELINES = {
    "text-generation": (GPT2, "The bridge over the river", GREEDY),
    "text-classification": (SENTIMENT, paragraphs(3), {"batch_size": 2}),
    "image-classification": ("timm/resnet18.a1_in1k", PICTURE, {}),
    "object-detection": ("facebook/detr-resnet-50", PICTURE, {"threshold": 0.05}),
    "automatic-speech-recognition": ("openai/whisper-tiny", CHIRP, {"generate_kwargs": GREEDY}),
}


@pytest.mark.parametrize(
    "task", [pytest.param(x, marks=[short] if x.startswith("text") else []) for x in PIPELINES]
)
def test_pipeline(task):
    name, given, options = PIPELINES[task]

    def job(on_cpu):
        pipe = hf.pipeline(task, name, **{"device": "cpu"} if on_cpu else {})
        assert pipe.model.device.type == device(on_cpu)
        return pipe(given, **options)

    agrees_with_the_cpu(job)


def generate(name, device_map, *, kind=hf.AutoModelForCausalLM, loading=None, **options):
    tokenizer = hf.AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    model = kind.from_pretrained(name, dtype=torch.float32, device_map=device_map, **loading or {})
    prompts = tokenizer(paragraphs(2), padding=True, return_tensors="pt").to(model.device)
    result = model.generate(
        **prompts, **GREEDY | options, return_dict_in_generate=True, output_logits=True
    )
    return result.sequences, result.logits


CACHES = {
    "none": {"use_cache": False},
    "dynamic": {"cache_implementation": "dynamic"},
    "static": {"cache_implementation": "static"},
    "offloaded": {"cache_implementation": "offloaded"},
    "offloaded_static": {"cache_implementation": "offloaded_static"},
    "beams": {"num_beams": 3},
}


@pytest.mark.parametrize(
    "cache", [pytest.param(x, marks=[short] if "offloaded" in x else []) for x in CACHES]
)
def test_generate(cache):
    """The CPU has nowhere to offload to, so it takes the default cache."""
    options = CACHES[cache]
    on_the_cpu = {} if "offloaded" in cache else options
    agrees_with_the_cpu(
        lambda on_cpu: generate(CHAT, device(on_cpu), **on_the_cpu if on_cpu else options)
    )


@pytest.mark.parametrize("backend", ["quanto", "hqq"])
def test_generate_with_a_quantized_cache(backend):
    config = {"backend": backend, "nbits": 4, "residual_length": 4}
    quantized = {"cache_implementation": "quantized", "cache_config": config}

    def logits(place, **options):
        forced = {"prefix_allowed_tokens_fn": lambda _, tokens: [260 + len(tokens)]}
        return torch.stack(generate(CHAT, place, **forced, **options)[1])

    assert_quantizes_like_the_cpu(
        logits("ponte", **quantized), logits("cpu", **quantized), logits("cpu")
    )


def test_generate_with_a_paged_cache():
    def job(on_cpu):
        model = hf.AutoModelForCausalLM.from_pretrained(
            CHAT, dtype=torch.float32, device_map=device(on_cpu)
        )
        prompts = hf.AutoTokenizer.from_pretrained(CHAT)(paragraphs(2))["input_ids"]
        results = model.generate_batch(
            prompts,
            hf.GenerationConfig(**GREEDY),
            hf.ContinuousBatchingConfig(num_blocks=8, max_batch_tokens=64),
        )
        tokens = [results[name].generated_tokens for name in sorted(results)]
        assert [len(x) for x in tokens] == [8, 8]
        return tokens

    agrees_with_the_cpu(job)


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_generate_with_a_sliding_window_and_with_an_encoder(cache):
    """Mistral is Llama with a window, so it takes the same weights."""
    sliding = {"kind": hf.MistralForCausalLM, "loading": {"sliding_window": 8}}

    def job(on_cpu):
        return [
            generate(name, device(on_cpu), cache_implementation=cache, **options)
            for name, options in (
                (CHAT, sliding),
                ("google-t5/t5-small", {"kind": hf.AutoModelForSeq2SeqLM}),
            )
        ]

    agrees_with_the_cpu(job)


@pytest.mark.parametrize("limit", [pytest.param(None, marks=short), {0: "250MB", "cpu": "4GB"}])
def test_an_automatic_device_map(limit):
    def job(on_cpu):
        loading = {} if on_cpu else {"max_memory": limit}
        return generate(GPT2, "cpu" if on_cpu else "auto", loading=loading)

    agrees_with_the_cpu(job)


@short
def test_sentence_transformers_encodes_and_trains(tmp_path):
    texts = paragraphs(8)
    pairs = datasets.Dataset.from_dict({"anchor": [x[:30] for x in texts], "positive": texts})

    def job(on_cpu):
        model = st.SentenceTransformer(
            "sentence-transformers/all-MiniLM-L6-v2",
            device="cpu" if on_cpu else None,
            config_kwargs={"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0},
        )
        assert model.device.type == device(on_cpu)
        before = model.encode(texts)
        arguments = st.SentenceTransformerTrainingArguments(
            tmp_path, use_cpu=on_cpu, max_steps=2, save_strategy="no"
        )
        loss = st.sentence_transformer.losses.MultipleNegativesRankingLoss(model)
        st.SentenceTransformerTrainer(model, arguments, pairs, loss=loss).train()
        return before, model.similarity(before, model.encode(texts))

    agrees_with_the_cpu(job)


def test_sentence_transformers_reranks():
    def job(on_cpu):
        name = "cross-encoder/ms-marco-MiniLM-L6-v2"
        model = st.CrossEncoder(name, device="cpu" if on_cpu else None)
        return model.predict([("What is a legal entity?", x) for x in paragraphs(4)])

    agrees_with_the_cpu(job)


QUANTIZED = {
    "int8": quantization.Int8WeightOnlyConfig,
    "int4": lambda: quantization.IntxWeightOnlyConfig(torch.int4, quantization.PerGroup(32)),
    "float8": quantization.Float8WeightOnlyConfig,
    "int8 activations": quantization.Int8DynamicActivationInt8WeightConfig,
}


@pytest.mark.parametrize("moves_first", [False, True])
@pytest.mark.parametrize(
    "scheme", [pytest.param(x, marks=[short] if x == "int8" else []) for x in QUANTIZED]
)
@torch.no_grad()
def test_torchao(scheme, moves_first):
    texts, states = hf.AutoTokenizer.from_pretrained(SENTIMENT)(paragraphs(2), padding=True), []

    def encode(model):
        inputs = {name: torch.tensor(x, device=model.device) for name, x in texts.items()}
        return model(**inputs).last_hidden_state

    def job(on_cpu):
        model = hf.AutoModel.from_pretrained(SENTIMENT).to(device(on_cpu or not moves_first))
        quantization.quantize_(model, QUANTIZED[scheme]())
        states.append(encode(model.to(device(on_cpu))))
        return model.transformer.layer[0].ffn.lin1(torch.randn(5, 768).to(model.device))

    agrees_with_the_cpu(job, 1e-5)
    if "activations" in scheme:
        exact = encode(hf.AutoModel.from_pretrained(SENTIMENT))
        assert_quantizes_like_the_cpu(states[1], states[0], exact)
    else:
        assert_close(states[1], states[0], 1e-3)
