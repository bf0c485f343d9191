"""Which architectures there are, and which classes stand for each."""

import transformers
from transformers.models.auto import modeling_auto

_MAPPINGS = {
    name.removeprefix("MODEL_").removeprefix("FOR_").removesuffix("MAPPING_NAMES").strip("_"): value
    for name, value in vars(modeling_auto).items()
    if name.startswith("MODEL_") and name.endswith("MAPPING_NAMES")
}
_BARE = ""
# Those that use the most of a model come first.
_HEADS = """
    IMAGE_TEXT_TO_TEXT MULTIMODAL_LM SPEECH_SEQ_2_SEQ SEQ_TO_SEQ_CAUSAL_LM TEXT_TO_WAVEFORM
    MASKED_LM CAUSAL_LM CTC OBJECT_DETECTION ZERO_SHOT_OBJECT_DETECTION UNIVERSAL_SEGMENTATION
    SEMANTIC_SEGMENTATION ZERO_SHOT_IMAGE_CLASSIFICATION IMAGE_CLASSIFICATION VIDEO_CLASSIFICATION
    AUDIO_CLASSIFICATION DEPTH_ESTIMATION
"""

# A model type that no mapping gives a class is only the config of a part of another.
NAMES = sorted(set().union(*_MAPPINGS.values()))


def class_names(name):
    """The preferred head, then the bare model or whatever else there is."""
    found = [_MAPPINGS[x][name] for x in _HEADS.split() if name in _MAPPINGS.get(x, ())][:1]
    found += [x[name] for x in (_MAPPINGS[_BARE], *_MAPPINGS.values()) if name in x][:1]
    return list(dict.fromkeys(x if isinstance(x, str) else x[0] for x in found))


def default_config(name, **options):
    return transformers.CONFIG_MAPPING[name](**options)
