"""Architectures at tiny sizes: every output and every gradient matches the CPU's.

A test's id is the kind of the model, then its type in transformers. The support page lists them.
"""

import copy

import pytest
import torch
import transformers as hf
from agreement import assert_agrees, magnitude, moved, only_with_all_models
from support import TARGET
from torch import nn
from torch.utils._pytree import tree_leaves

BY_DEFAULT = {"moe-mixtral"}
if TARGET == "host":  # where there is no compiler to wait for
    BY_DEFAULT |= {"ssm-mamba2", "vision-segformer", "audio-wav2vec2"}
# These also go through the strict plugins, and the compilers of real chips.
EVERYDAY = ["text-gpt2", "text-llama", "text-bert", "text-t5", "vision-vit", "vision-resnet"]

# The sizes of a transformer. A configuration maps these names to its own, or ignores them.
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
WORDS = {"vocab_size": 97, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
TEXT = SIZES | WORDS | {"use_cache": False}
DECODER = TEXT | {"num_key_value_heads": 2, "head_dim": 8}
WINDOWED = DECODER | {"sliding_window": 4, "layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = DECODER | {"num_experts_per_tok": 2, "output_router_logits": True}
T5 = WORDS | {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4}
T5 |= {"decoder_start_token_id": 1, "use_cache": False}
BART = WORDS | {"d_model": 32, "decoder_start_token_id": 1, "use_cache": False}
BART |= {
    f"{half}_{name}": size
    for half in ("encoder", "decoder")
    for name, size in {"layers": 1, "attention_heads": 4, "ffn_dim": 48}.items()
}
MAMBA = WORDS | {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4, "use_cache": False}
PATCHES = SIZES | {"image_size": 32, "patch_size": 8}
STAGES = {"depths": [1, 1], "hidden_sizes": [8, 16]}
WAVES = SIZES | WORDS | {"conv_dim": (8, 8), "conv_stride": (4, 2), "conv_kernel": (8, 3)}
WAVES |= {"num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}
TOWERS = {"text_config": TEXT, "vision_config": PATCHES}


def tokens(length=12):
    return torch.randint(3, 90, (2, length))


def text(**more):
    mask = (torch.arange(12) < torch.tensor([[12], [9]])).long()
    return {"input_ids": tokens() * mask, "attention_mask": mask, **more}


def labelled_text():
    return text(labels=tokens())


def pixels(size=32, **more):
    return {"pixel_values": torch.randn(2, 3, size, size), **more}


def labelled_pixels():
    return pixels(labels=torch.tensor([1, 0]))


def segmented_pixels():
    return pixels(labels=torch.randint(2, (2, 32, 32)))


def waves():
    return {"input_values": torch.randn(2, 200), "labels": tokens(5)}


def captioned_pixels():
    return text(**pixels(), return_loss=True)


def prompt_with_pixels():
    prompt = labelled_text() | pixels(16)
    prompt["input_ids"][:, 1:5] = 96
    return prompt


CAUSAL = hf.AutoModelForCausalLM, labelled_text
MASKED = hf.AutoModelForMaskedLM, labelled_text
TRANSLATOR = hf.AutoModelForSeq2SeqLM, labelled_text
CLASSIFIER = hf.AutoModelForImageClassification, labelled_pixels
SEGMENTER = hf.AutoModelForSemanticSegmentation, segmented_pixels
TRANSCRIBER = hf.AutoModelForCTC, waves

# Each has its class, a function that makes its inputs, and its configuration.
# fmt: off
ARCHITECTURES = {
    "text-albert": (*MASKED, TEXT | {"embedding_size": 16}),
    "text-bart": (*TRANSLATOR, BART),
    "text-bert": (*MASKED, TEXT),
    "text-bloom": (*CAUSAL, TEXT),
    "text-deberta-v2": (*MASKED, TEXT | {
        "relative_attention": True, "position_buckets": 8, "pos_att_type": ["p2c", "c2p"]}),
    "text-falcon": (*CAUSAL, TEXT),
    "text-gemma2": (*CAUSAL, WINDOWED),
    "text-gemma3_text": (*CAUSAL, WINDOWED),
    "text-gpt2": (*CAUSAL, TEXT),
    "text-gpt_neox": (*CAUSAL, TEXT),
    "text-gptj": (*CAUSAL, TEXT | {"rotary_dim": 4}),
    "text-llama": (*CAUSAL, DECODER),
    "text-longformer": (*MASKED, TEXT | {"attention_window": 4}),
    "text-mistral": (*CAUSAL, DECODER | {"sliding_window": 4}),
    "text-modernbert": (*MASKED, TEXT | {
        "local_attention": 4, "cls_token_id": 1, "sep_token_id": 2}),
    "text-opt": (*CAUSAL, TEXT | {"ffn_dim": 48, "word_embed_proj_dim": 16}),
    "text-phi3": (*CAUSAL, DECODER),
    "text-qwen3": (*CAUSAL, DECODER),
    "text-roberta": (*MASKED, TEXT),
    "text-t5": (*TRANSLATOR, T5),
    "text-xlnet": (*CAUSAL, WORDS | {"d_model": 32, "n_layer": 2, "n_head": 4, "d_inner": 48}),
    "moe-deepseek_v3": (*CAUSAL, TEXT | {
        "num_key_value_heads": 4, "n_routed_experts": 8, "num_experts_per_tok": 2, "n_group": 2,
        "topk_group": 1, "first_k_dense_replace": 1, "moe_intermediate_size": 16, "q_lora_rank": 16,
        "kv_lora_rank": 8, "qk_rope_head_dim": 4, "qk_nope_head_dim": 8, "v_head_dim": 8}),
    "moe-gpt_oss": (*CAUSAL, WINDOWED | EXPERTS | {"num_local_experts": 4}),
    "moe-mixtral": (*CAUSAL, EXPERTS | {"num_local_experts": 4, "num_hidden_layers": 1}),
    "moe-qwen3_moe": (*CAUSAL, EXPERTS | {"num_experts": 8, "moe_intermediate_size": 16}),
    "moe-switch_transformers": (*TRANSLATOR, T5 | {
        "num_decoder_layers": 2, "num_sparse_encoder_layers": 1, "num_sparse_decoder_layers": 1,
        "num_experts": 4}),
    "ssm-falcon_mamba": (*CAUSAL, MAMBA),
    "ssm-jamba": (*CAUSAL, EXPERTS | {
        "num_experts": 4, "attn_layer_period": 2, "attn_layer_offset": 1, "mamba_d_state": 4,
        "use_mamba_kernels": False}),
    "ssm-mamba": (*CAUSAL, MAMBA),
    "ssm-mamba2": (*CAUSAL, MAMBA | {
        "num_heads": 8, "head_dim": 8, "n_groups": 2, "chunk_size": 8}),
    "ssm-rwkv": (*CAUSAL, TEXT),
    "vision-beit": (*CLASSIFIER, PATCHES | {"use_relative_position_bias": True}),
    "vision-convnext": (*CLASSIFIER, STAGES | {"num_stages": 2}),
    "vision-dinov2": (*CLASSIFIER, PATCHES | {"image_size": 48}),  # resamples its positions
    "vision-mobilenet_v2": (*CLASSIFIER, {"depth_multiplier": 0.1, "output_stride": 8}),
    "vision-poolformer": (*CLASSIFIER, STAGES | {"num_encoder_blocks": 2}),
    "vision-regnet": (*CLASSIFIER, STAGES | {"embedding_size": 8, "groups_width": 4}),
    "vision-resnet": (*CLASSIFIER, STAGES | {"embedding_size": 8}),
    "vision-segformer": (*SEGMENTER, STAGES | {
        "num_encoder_blocks": 2, "sr_ratios": [2, 1], "decoder_hidden_size": 16}),
    "vision-swin": (*CLASSIFIER, {
        "image_size": 32, "embed_dim": 8, "depths": [2, 1], "num_heads": [2, 4], "window_size": 4}),
    "vision-videomae": (
        hf.AutoModelForVideoClassification, lambda: {"pixel_values": torch.randn(2, 4, 3, 32, 32)},
        PATCHES | {"num_frames": 4}),
    "vision-vit": (*CLASSIFIER, PATCHES),
    "vision-yolos": (hf.AutoModelForObjectDetection, pixels, PATCHES | {
        "image_size": [48, 40], "num_detection_tokens": 4}),
    "audio-audio-spectrogram-transformer": (
        hf.AutoModelForAudioClassification, lambda: {"input_values": torch.randn(2, 40, 26)},
        SIZES | {"max_length": 40, "num_mel_bins": 26}),
    "audio-hubert": (*TRANSCRIBER, WAVES | {"feat_extract_norm": "layer"}),
    "audio-speech_to_text": (
        hf.AutoModelForSpeechSeq2Seq,
        lambda: {"input_features": torch.randn(2, 24, 80), "labels": tokens()},
        BART | {"conv_channels": 16}),
    "audio-wav2vec2": (*TRANSCRIBER, WAVES),
    "audio-wav2vec2-conformer": (*TRANSCRIBER, WAVES | {"conv_depthwise_kernel_size": 5}),
    "audio-wavlm": (*TRANSCRIBER, WAVES),
    "multimodal-clip": (hf.AutoModel, captioned_pixels, TOWERS | {"projection_dim": 16}),
    "multimodal-llava": (hf.AutoModelForImageTextToText, prompt_with_pixels, {
        "text_config": DECODER | {"model_type": "llama"}, "image_token_index": 96,
        "vision_config": PATCHES | {"model_type": "clip_vision_model", "image_size": 16}}),
    "multimodal-siglip": (hf.AutoModel, captioned_pixels, TOWERS),
}
# fmt: on


def outputs_and_gradients(model, inputs, device):
    model = copy.deepcopy(model).to(device)
    outputs = {
        f"{name} {i}": x
        for name, output in model(**moved(inputs, device)).items()
        for i, x in enumerate(tree_leaves(output))
        if isinstance(x, torch.Tensor)
    }
    roots = [x for x in outputs.values() if x.requires_grad]
    seeded = torch.Generator().manual_seed(1)
    seeds = [torch.randn(x.shape, generator=seeded).to(device) for x in roots]
    torch.autograd.backward(roots, seeds)
    gradients = {name: x.grad for name, x in model.named_parameters() if x.grad is not None}
    return outputs | dict(model.named_buffers()), gradients


def compare(model, inputs):
    model.eval()  # no dropout, whose draws are the device's own
    for module in model.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.train()
    with torch.no_grad():  # away from the zeros and ones that would hide whole branches
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=0.1)
    expected, expected_gradients = outputs_and_gradients(model, inputs, "cpu")
    outputs, gradients = outputs_and_gradients(model, inputs, "ponte")
    assert_agrees(outputs, expected)
    # Some gradients are zero but for rounding, such as that of the bias of attention's keys.
    floor = 1e-6 * max(map(magnitude, expected_gradients.values()))
    assert_agrees(gradients, expected_gradients, floor)


def cases(names):
    return [pytest.param(x, marks=() if x in BY_DEFAULT else only_with_all_models) for x in names]


@pytest.mark.parametrize("name", cases(ARCHITECTURES))
def test_transformers(name):
    kind, make_inputs, options = ARCHITECTURES[name]
    config = hf.AutoConfig.for_model(name.partition("-")[2], **copy.deepcopy(options))
    compare(kind.from_config(config), make_inputs())


def diffusion_model(kind):
    import diffusers  # slow, so not for the runs that skip this

    model = getattr(diffusers, kind)(
        block_out_channels=(16, 32),
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        layers_per_block=1,
        norm_num_groups=4,
        cross_attention_dim=16,
        attention_head_dim=4,
    )
    inputs = {"sample": torch.randn(2, 4, 8, 8), "timestep": torch.tensor([3, 40])}
    return model, inputs | {"encoder_hidden_states": torch.randn(2, 5, 16)}


@pytest.mark.parametrize("name", cases(["diffusion-UNet2DConditionModel"]))
def test_diffusers(name):
    compare(*diffusion_model(name.partition("-")[2]))
