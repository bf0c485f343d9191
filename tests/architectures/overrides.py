"""What the general rules cannot guess. Nothing here bears on how a result is judged.

A key names one architecture, or several.
"""

import torch
from torch import randn

from .inputs import BATCH, LENGTH, ones, rows, tokens


def _by_name(table):
    return {name: value for names, value in table.items() for name in names.split()}


_IMAGE_WORDS = {
    "<image>": 200,
    "<|extra_200|>": 201,
    "IMGIMGBZ": 202,
    "<|visual token 000001|>": 203,
}
_MOE = {"num_experts_per_tok": 2, "n_routed_experts": 4, "n_shared_experts": 1}

# fmt: off
# Arguments without which there is no default config.
REQUIRED = _by_name({
    "autoformer informer time_series_transformer": {"prediction_length": 8, "num_time_features": 2},
    "timm_backbone": {"backbone": "test_resnet"},
    "timm_wrapper": {"architecture": "resnet18"},
})

# Fields that are set after shrinking, as `shrink` describes.
CONFIGS = _by_name({
    "align": {"width_coefficient": 1.0, "depth_coefficient": 1.0},
    "aria": {"projector_patch_to_query_dict": {16: 4}},
    "bit": {"num_groups": 2},
    "blip-2 instructblip instructblipvideo": {"image_token_index": 200, "video_token_index": 200},
    "blt": {"encoder_hash_byte_group_vocab": 64},
    "bridgetower": {"hidden_size": 64},
    "bros": {"hidden_size": 64, "dim_bbox_sinusoid_emb_2d": 16, "dim_bbox_sinusoid_emb_1d": 2,
             "dim_bbox_projection": 32},
    "chameleon emu3": {"vocabulary_map": _IMAGE_WORDS, "num_res_blocks": 1},
    "clap": {"audio_config.hidden_size": 256, "patch_embeds_hidden_size": 32},
    "cohere_asr_v2": {"word_timestamp_layer": 1, "word_boundary_layer": 1},
    "dbrx": {"attn_config.rope_theta": 1e4, "clip_qkv": 8.0, "ffn_config.hidden_size": 32},
    "deepseek_ocr2": {"mlp_layer_types": ["dense", "sparse"]} | _MOE,
    "deepseek_v2 dots1": _MOE,
    "diffusion_gemma": {"num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 16},
    "dory": {"num_hidden_layers": 3, "n_input_layers": 1, "n_recurrent_layers": 1,
             "n_output_layers": 1},
    "dots3_note": {"adapter_input_size": 32},
    "efficientnet": {"width_coefficient": 1.0, "depth_coefficient": 1.0, "hidden_dim": 1280},
    "esm": {"vocab_size": 33, "pad_token_id": 1, "mask_token_id": 32},
    "falcon_h1": {"mamba_d_ssm": 64, "mamba_d_head": 16},
    "fun_asr_nano": {"adaptor_config.intermediate_size": 8},
    "gemma3 shieldgemma2 t5gemma2": {"mm_tokens_per_image": 4},
    "gemma3n gemma3n_text": {"num_kv_shared_layers": 0},
    "gemma4_audio": {"subsampling_conv_channels": [128, 32]},
    "glm5_next glm5_next_text": {"index_kpool": 4},
    "glmasr voxtral": {"audio_config.intermediate_size": 128},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]], "window_size": 4},
    "hy_v4_vl hy_v4_vl_text": {"qk_rope_head_dim": 16},
    "layoutlmv3": {"coordinate_size": 6, "shape_size": 4, "input_size": 64},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"]},
    "lilt": {"hidden_size": 48},
    "llama4": {"vision_config.intermediate_size": 128, "vision_output_dim": 32,
               "projector_input_dim": 32, "projector_output_dim": 32},
    "llava_next llava_next_video": {"image_grid_pinpoints": [[56, 56]]},
    "llava_onevision": {"image_grid_pinpoints": [[56, 56]]},
    "longcat_flash": {"head_dim": 8},
    "mamba2": {"num_heads": 4},
    "mllama": {"vision_output_dim": 96},
    "mobilenet_v1": {"depth_multiplier": 0.25},
    "molmo2 molmo3": {"vision_feature_layer": [1, 0]},
    "moonshine_streaming": {".num_key_value_heads": 2},
    "nemotron": {"num_key_value_heads": 1},
    "oneformer": {"mask_dim": 32},
    "perceiver": {"d_latents": 32, "num_latents": 8, "num_self_attends_per_block": 2},
    "qwen2_vl": {"vision_config.embed_dim": 32},
    "qwen2_5_omni_thinker qwen3_omni_moe_thinker": {
        ".vision_start_token_id": 200},
    "sam sam_hq": {"num_pos_feats": 16, "vit_dim": 32},
    "sam2_hiera_det_model sam2_vision_model": {"image_size": [256, 256]},
    "sapiens2": {"num_key_value_heads_per_layer": None, "num_key_value_heads": 2},
    "seggpt": {"merge_index": 0, "intermediate_hidden_state_indices": [1]},
    "step3p7": {"sliding_window": 8},
    "t5gemma2_encoder": {"text_config.dropout_rate": 0.0, "mm_tokens_per_image": 4},
    "vipllava": {".vision_feature_layers": [-2, -1]},
    "vitmatte": {"fusion_hidden_sizes": [32] * 4, "convstream_hidden_sizes": [32] * 3},
    "xmod": {"default_language": "en_XX"},
    "zamba": {"num_hidden_layers": 4, "layers_block_type": ["mamba", "hybrid"] * 2,
              "attention_hidden_size": 64, "attention_head_dim": 32},
})

# Each makes, from the config, inputs that join or replace the guessed ones.
INPUTS = _by_name({
    "audio-spectrogram-transformer": lambda c: {
        "input_values": randn(BATCH, c.max_length, c.num_mel_bins)},
    "blip_2_qformer": lambda c: {
        "query_embeds": randn(BATCH, 4, c.hidden_size),
        "encoder_hidden_states": randn(BATCH, 5, c.encoder_hidden_size)},
    "bros": lambda c: {"bbox": torch.rand(BATCH, LENGTH + 1, 4)},
    "clap": lambda c: {"input_features": randn(BATCH, 1, 128, 64)},
    "decision_transformer": lambda c: {
        "states": randn(BATCH, 4, c.state_dim), "actions": randn(BATCH, 4, c.act_dim),
        "returns_to_go": randn(BATCH, 4, 1), "timesteps": rows(0, 1, 2, 3)},
    "dia": lambda c: {"decoder_input_ids": tokens(BATCH, 7, 9)},
    "fun_asr_nano_encoder": lambda c: {"input_features": randn(BATCH, 64, 560)},
    "gemma3n_audio": lambda c: {
        "audio_mel": randn(BATCH, 64, c.input_feat_size), "audio_mel_mask": ones(BATCH, 64) == 0},
    "gemma4_audio": lambda c: {"input_features": randn(BATCH, 64, 128)},
    "granite_speech5_ctc granite_speech5_encoder": lambda c: {
        "input_features": randn(BATCH, 64, 320)},
    "idefics": lambda c: {
        "pixel_values": randn(BATCH, 1, 3, 56, 56),
        "image_attention_mask": ones(BATCH, LENGTH + 1, 1)},
    "instructblip instructblipvideo": lambda c: {"qformer_input_ids": tokens()},
    "kosmos-2": lambda c: {
        "input_ids": tokens(BATCH, 70), "attention_mask": None,
        "image_embeds_position_mask": rows(*[1] * 64, *[0] * 6)},
    "liquid_codec_encoder liquid_codec": lambda c: {"input_features": randn(BATCH, 1923, 16)},
    "kyutai_speech_to_text": lambda c: {
        "input_ids": tokens(BATCH, LENGTH + 1, c.num_codebooks + 1)},
    "lxmert": lambda c: {
        "visual_feats": randn(BATCH, 4, c.visual_feat_dim), "visual_pos": torch.rand(BATCH, 4, 4)},
    "mllama": lambda c: {
        "pixel_values": randn(BATCH, 1, 4, 3, 56, 56), "aspect_ratio_ids": ones(BATCH, 1),
        "aspect_ratio_mask": ones(BATCH, 1, 4)},
    "musicgen musicgen_melody": lambda c: {
        "decoder_input_ids": tokens(BATCH * c.decoder.num_codebooks, 7), "input_values": None,
        "input_features": None},
    "nemotron3_5_transcribe_word_timestamp": lambda c: {
        "inputs_embeds": randn(BATCH, LENGTH, c.hidden_size)},
    "oneformer": lambda c: {"task_inputs": tokens(BATCH, c.task_seq_len)},
    "pix2struct": lambda c: {
        "flattened_patches": torch.cat([tokens(BATCH, 8, 2), randn(BATCH, 8, 32)], -1)},
    "seggpt": lambda c: {
        "pixel_values": randn(BATCH, 3, 32, 64), "prompt_pixel_values": randn(BATCH, 3, 32, 64),
        "prompt_masks": randn(BATCH, 3, 32, 64)},
    "timesfm": lambda c: {
        "past_values_padding": torch.zeros(BATCH, c.context_length, dtype=torch.long)},
    "udop": lambda c: {"bbox": torch.rand(BATCH, LENGTH + 1, 4)},
    "vibevoice_acoustic_tokenizer_decoder": lambda c: {
        "hidden_states": randn(BATCH, c.hidden_size, 2)},
    "vibevoice_acoustic_tokenizer_encoder": lambda c: {"hidden_states": randn(BATCH, 1, 6400)},
})
# fmt: on
