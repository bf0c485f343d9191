"""Makes a config small, by rules that go by the names of its fields."""

import dataclasses
import re

from transformers import PreTrainedConfig

VOCABULARY = 256
_WIDTH, _HEADS = 32, 2
_HEAD = _WIDTH // _HEADS

# Each rule is a pattern for a whole name, and the most that such a field may be. The first counts.
_COUNTS = {
    r".*vocab_size.*|num_embeddings": VOCABULARY,
    r".*(experts_per_tok(en)?|moe_top_?k|moe_k|top_k_experts)": 2,
    r"(.*_)?(n_groups?|topk_group|shared_experts|first_k_dense_replace|num_dense_layers)": 1,
    r".*experts?(_num)?": 4,
    r"depths|.*_depths|stage_num_blocks|num_block_repeats|stage_numb_of_layers": 1,
    r"(.*_)?(sliding_window(_size)?|attention_window|local_attention|index_topk)": 8,
    r"(mamba_)?chunk_size": 8,
    r"num_queries|num_denoising": 10,
    r"max_source_positions": 32,
    r"train_num_points": 64,
    r"codebook_size": 2048,
    r"(max_position_embeddings|n_positions|max_seq_len)": 1024,
}
_WIDTHS = {
    r"mamba_(n|num)_heads": 2 * _HEADS,  # such a layer is twice as wide
    r".*(qk_rope|qk_nope)_head_dim|rotary_dim": _HEAD // 2,
    r".*(head_dim|head_size|dim_head|d_head|d_kv|kv_channels|_rank|d_state|state_size)": _HEAD,
    r".*(heads?|query_groups)(_[a-z]+)?": _HEADS,
    r".*(intermediate|ffn|feed_?forward|mlp|d_ff|dff|inner).*(?<!ratio)(?<!ratios)": 48,
    r".*(hidden_size|hidden_dim|d_model|embed_dim|emb_dim|embedding_dim|embedding_size).*": _WIDTH,
    r"n_embd|dim|width|conv_dim|tdnn_dim|.*(proj|projection|output|out|model)_(dims?|size)": _WIDTH,
    r".*channels?(_list)?|(codebook|condition|adapter_in|adapter_out)_dim|upsample_groups": _WIDTH,
    r"num_filters": 4,
}
# A frozen batch norm of fresh statistics does nothing, and the signal dies out in a deep backbone.
_SETTINGS = {"use_cache": False, "dtype": None, "freeze_backbone_batch_norms": False}
_DEPTH = re.compile(r"(.*_)?(layers|n_layer|depth|num_blocks)")
_LAYER_INDICES = re.compile(r".*(_indexes|_indices|_layers?|_layer_ids|_layer_idx|layers_ids?)")
_TOKEN = re.compile(r".*(token.*_(ids?|index)|(pad|bos|eos|unk|mask|padding)_(id|idx|index))")


def _is_integer(value):
    return type(value) is int


def _is_sequence(value):
    return isinstance(value, list | tuple)


def _each_integer(function, value):
    if _is_sequence(value):
        return type(value)(_each_integer(function, x) for x in value)
    return function(value) if _is_integer(value) else value


def _fields(config):
    names = [field.name for field in dataclasses.fields(config) if field.init]
    fields = {name: vars(config)[name] for name in names if name in vars(config)}
    if getattr(config, "_out_indices", None):  # a backbone, which takes them under another name
        fields["out_indices"] = list(config._out_indices)
    return {name: x for name, x in fields.items() if not name.startswith("_out_")}


def _cut_layers(fields):
    """Keeps one layer of each kind, and at least two."""
    depths = {k: v for k, v in fields.items() if _DEPTH.fullmatch(k) and _is_integer(v) and v > 2}
    for depth in set(depths.values()):
        lists = {k: v for k, v in fields.items() if _is_sequence(v) and len(v) == depth}
        kinds = [repr([x[layer] for x in lists.values()]) for layer in range(depth)]
        kept = sorted({0, 1, *map(kinds.index, kinds)})[:4]
        if len(fields.get("out_indices") or ()) > 1:
            kept = range(min(depth, len(fields["out_indices"])))
        fields |= {name: len(kept) for name in depths if depths[name] == depth}
        fields |= {name: type(x)(x[layer] for layer in kept) for name, x in lists.items()}
    left = fields.get("num_hidden_layers") or max((fields[x] for x in depths), default=0)
    for name, value in fields.items():
        is_numbers = _is_sequence(value) and value and all(map(_is_integer, value))
        if depths and is_numbers and _LAYER_INDICES.fullmatch(name) and max(value) > left:
            first = int(name == "out_indices")  # 0 is the stem
            fields[name] = type(value)(range(first, first + left)[-len(value) :])


def _cut_image(fields):
    patch = fields.get("patch_size")
    is_flat = _is_integer(patch) and patch >= 8 and "depths" not in fields
    side = 4 * patch if is_flat else 64
    if "image_size" in fields:
        fields["image_size"] = _each_integer(lambda x: min(x, side), fields["image_size"])


def _fit_rotations(config, fields):
    """The sections of a multimodal rotation must add up to the rotated half of a head."""
    rope = fields.get("rope_parameters")
    extras = getattr(config, "ignore_keys_at_rope_validation", None) or ()
    if isinstance(rope, dict) and "rope_type" in rope and "mrope_section" in (*rope, *extras):
        half = int(_HEAD * rope.get("partial_rotary_factor", 1)) // 2
        third = half // 3
        fields["rope_parameters"] = rope | {"mrope_section": [third, third, half - 2 * third]}


def _within(name, overrides):
    inherited = {key: x for key, x in overrides.items() if "." not in key}
    paths = {key.removeprefix("."): x for key, x in overrides.items()}
    own = {key.removeprefix(name): x for key, x in paths.items() if key.startswith(f"{name}.")}
    return inherited | own


def shrink(config, overrides, *, narrow, tokens=None):
    """A smaller copy. Widths stay unless `narrow`.

    The override `field` applies wherever there is such a field. `.field` is set in this config
    alone, and `sub_config.field` in that one.
    """
    tokens = {} if tokens is None else tokens  # shared, since sub-configs repeat special tokens

    def renumber(token):
        is_kept = token < VOCABULARY // 2
        return token if is_kept else tokens.setdefault(token, VOCABULARY - 1 - len(tokens))

    fields = _fields(config)
    shared_heads = fields.get("num_key_value_heads")
    is_grouped = _is_integer(shared_heads) and shared_heads < fields.get("num_attention_heads", 0)
    _cut_layers(fields)
    _cut_image(fields)
    rules = _COUNTS | _WIDTHS if narrow else _COUNTS
    for name, value in fields.items():
        limit = next((x for pattern, x in rules.items() if re.fullmatch(pattern, name)), None)
        if isinstance(value, PreTrainedConfig):
            fields[name] = shrink(value, _within(name, overrides), narrow=narrow, tokens=tokens)
        elif _TOKEN.fullmatch(name):
            fields[name] = _each_integer(renumber, value)
        elif limit and not name.endswith(("layers", "layer", "layer_types")):
            fields[name] = _each_integer(lambda x, limit=limit: min(x, limit), value)
    if narrow:
        _fit_rotations(config, fields)
        if "head_dim" in fields and fields["head_dim"] is None:
            fields["head_dim"] = _HEAD
        if is_grouped:
            fields["num_key_value_heads"] = 1
    fields |= {key: x for key, x in _SETTINGS.items() if key in fields}
    fields |= {key: x for key, x in overrides.items() if key in fields}
    fields |= {key[1:]: x for key, x in overrides.items() if key.rfind(".") == 0}
    return type(config)(**fields)
