"""Guesses at a model's inputs, from the signature of its `forward` and from its config."""

import contextlib
import inspect
import itertools

import torch
from transformers import PreTrainedConfig

BATCH, LENGTH = 2, 12


def _configs(config):
    yield config
    for value in vars(config).values():
        if isinstance(value, PreTrainedConfig):
            yield from _configs(value)


def _setting(config, names, default=None, part=""):
    """The first of `names` that is set, in the sub-config named like `part` or else in any."""
    parts = [x for key, x in vars(config).items() if part and part in key and hasattr(x, "to_dict")]
    for each in itertools.chain(*map(_configs, [*parts, config])):
        for name in names.split():
            with contextlib.suppress(Exception):  # some raise if their layers differ
                if (value := getattr(each, name)) is not None:
                    return value
    return default


def _pair(size):
    return tuple(size[-2:]) if isinstance(size, list | tuple) else (size, size)


def _accepted(function, inputs):
    parameters = inspect.signature(function).parameters
    return {name: x for name, x in inputs.items() if name in parameters}


def tokens(*shape):
    return torch.randint(20, 30, shape or (BATCH, LENGTH))


def ones(*shape):
    return torch.ones(shape, dtype=torch.long)


def rows(*row):
    return torch.tensor([row] * BATCH)


def _images(config, takes):
    """Each layout in which some family of models takes its pictures."""
    names = ["pixel_values", "pixel_values_videos", *["hidden_states"] * ("grid_thw" in takes)]
    name = next((x for x in names if x in takes), None)
    if name is None:
        return
    patch = _pair(_setting(config, "patch_size", 16, "vision"))[0]
    height, width = _pair(_setting(config, "image_size", 64, "vision"))
    channels = _setting(config, "num_channels", 3, "vision")
    frames = _setting(config, "num_frames", 2, "vision")
    image = channels, height, width
    if grid := next((x for x in ("image_grid_thw", "grid_thw") if x in takes), None):
        moments = _setting(config, "temporal_patch_size", 1, "vision")
        merges = dict.fromkeys(("merge_sizes", "image_merge_sizes"), 2 * ones(BATCH))
        for shape in (3 * moments * patch**2,), (6 * patch**2,), (3, patch, patch):
            yield {name: torch.randn(BATCH * 16, *shape), grid: rows(1, 4, 4)} | merges
    if "target_sizes" in takes:
        strip = torch.randn(1, 3, patch, BATCH * 16 * patch)
        yield {name: strip, "target_sizes": rows(4, 4).int()}
    patches = {name: torch.randn(BATCH, 16, 3 * patch**2)}
    if "spatial_shapes" in takes:
        yield patches | {"spatial_shapes": rows(4, 4), "pixel_attention_mask": ones(BATCH, 16)}
    for key in {"image_position_ids", "pixel_position_ids"} & set(takes):
        places = torch.cartesian_prod(torch.arange(6), torch.arange(6)).repeat(BATCH, 1, 1)
        for side in patch, 3 * patch:
            yield {name: torch.rand(BATCH, 36, 3 * side**2), key: places}
    for shape in image, (frames, *image), (1, *image), (channels, 224, 224):
        yield {name: torch.randn(BATCH, *shape)}
        if "image_sizes" in takes:
            yield {name: torch.randn(BATCH, *shape), "image_sizes": rows(height, width)}


def _sounds(config, takes):
    if "input_values" in takes:
        samples = max(1920, 2 * _setting(config, "hop_length", 0))
        for shape in (samples,), (1, samples):
            yield {"input_values": torch.randn(BATCH, *shape)}
    if "input_features" in takes:
        names = "num_mel_bins feature_projection_input_dim input_feat_per_channel input_dim"
        bins = _setting(config, f"{names} input_feat_size feature_size", 80, "audio")
        whole = 2 * _setting(config, "max_source_positions", 50, "audio")
        for shape, frames in ((64, bins), 64), ((bins, whole), whole), ((bins, 200), 200):
            masks = ("input_features_mask", "feature_attention_mask")
            sound = {"input_features": torch.randn(BATCH, *shape)}
            yield sound | dict.fromkeys(masks, ones(BATCH, frames))
            yield sound | dict.fromkeys(masks, ones(BATCH, frames).bool())
            yield sound


def _series(config, takes):
    if "past_values" not in takes:
        return
    length = config.context_length + max(getattr(config, "lags_sequence", [0]))
    for shape in (BATCH, length), (BATCH, length, _setting(config, "num_input_channels", 1)):
        series = {"past_values": torch.randn(shape), "past_observed_mask": torch.ones(shape)}
        if "past_time_features" in takes:
            ahead, features = config.prediction_length, config.num_time_features
            series["past_time_features"] = torch.randn(BATCH, length, features)
            series["future_time_features"] = torch.randn(BATCH, ahead, features)
            series["future_values"] = torch.randn(BATCH, ahead)
        yield series | {"freq": rows(0)}


def _placeholders(model, kind, medium):
    """The tokens that a language model replaces with the features of a picture or a sound."""
    token = _setting(model.config, f"{kind}_token_id {kind}_token_index")
    if not medium or token is None:
        return []
    for owner in model, model.base_model:
        with contextlib.suppress(Exception), torch.no_grad():
            encode = getattr(owner, f"get_{kind}_features")
            features = encode(**_accepted(encode, medium))
            features = getattr(features, "pooler_output", features)
            return [token] * (sum(x.numel() // x.shape[-1] for x in features) // BATCH)
    return [token]


def _text(model, image, sound):
    pictured, heard = _placeholders(model, "image", image), _placeholders(model, "audio", sound)
    ids = torch.cat([tokens(BATCH, 1), rows(*pictured, *heard).long(), tokens()], 1)
    mask, kinds = torch.ones_like(ids), torch.zeros_like(ids)
    mask[1, -3:] = 0
    kinds[:, 1 : 1 + len(pictured)] = 1
    corners = torch.randint(100, (*ids.shape, 2))
    boxes = torch.cat([corners, corners + 20], -1)
    return {"input_ids": ids, "attention_mask": mask, "mm_token_type_ids": kinds, "bbox": boxes}


def _labels(inputs):
    for name in "decoder_input_ids", "input_ids":
        if name in inputs:
            return [tokens(*inputs[name].shape)]
    if "pixel_values" not in inputs:
        return [tokens(BATCH, 2), torch.tensor([1, 0])]
    boxes = [
        {"class_labels": torch.tensor([0, 1]), "boxes": 0.2 + 0.3 * torch.rand(2, 4)}
        for _ in range(BATCH)
    ]
    return [torch.tensor([1, 0]), boxes, torch.randint(2, inputs["pixel_values"][:, 0].shape)]


def _shapes(inputs):
    return {name: torch.is_tensor(x) and (x.shape, x.dtype) for name, x in inputs.items()}


def guesses(model, overrides):
    """The fullest come first: with every medium and with labels. An override of None omits."""
    takes = inspect.signature(model.forward).parameters
    images = [*_images(model.config, takes), *_series(model.config, takes), {}]
    sounds = [*_sounds(model.config, takes), {}]
    tried = []
    for image, sound in sorted(itertools.product(images, sounds), key=lambda x: x.count({})):
        inputs = image | sound | {"decoder_input_ids": tokens(BATCH, 7), "return_loss": True}
        if "input_ids" in takes:
            inputs |= _text(model, image, sound)
        inputs = _accepted(model.forward, inputs) | overrides
        inputs = {name: x for name, x in inputs.items() if x is not None}
        if (shapes := _shapes(inputs)) in tried:
            continue
        tried.append(shapes)
        if "labels" in takes and "labels" not in overrides:
            yield from (inputs | {"labels": x} for x in _labels(inputs))
        yield inputs
