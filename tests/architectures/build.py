"""Finds a small model of an architecture, and inputs, that run on the CPU.

The device has no part in the search, so it cannot steer the sweep away from what it gets wrong.
"""

import dataclasses
import itertools

import torch
import transformers
from torch import nn

from . import catalog, inputs, overrides, step
from .judge import describe
from .shrink import shrink

_MOST_NUMBERS = 40_000_000


class NotOnCpuError(Exception):
    """Says why the preferred attempt failed."""


@dataclasses.dataclass
class Case:
    model: nn.Module
    inputs: dict
    expected: step.Step


def _model(name, class_name, narrow):
    config = catalog.default_config(name, **overrides.REQUIRED.get(name, {}))
    config = shrink(config, overrides.CONFIGS.get(name, {}), narrow=narrow)
    kind = getattr(transformers, class_name)
    if isinstance(getattr(config, "text_config", None), kind.config_class):
        config = config.text_config
    with torch.device("meta"):
        outline = kind(config)
    count = sum(x.numel() for x in (*outline.parameters(), *outline.buffers()))
    if count > _MOST_NUMBERS:
        raise ValueError(f"the shrunken model still holds {count:,} numbers")
    torch.manual_seed(0)
    model = kind(config).float().eval()  # no dropout
    for module in model.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.train()
    with torch.no_grad():  # away from the zeros and ones that would hide whole branches
        for x in filter(torch.is_floating_point, model.parameters()):
            spread = min(0.1, 0.5 * (len(x) / x.numel()) ** 0.5) if x.ndim and x.numel() else 0.1
            x.add_(torch.randn_like(x), alpha=spread)
    return model


def _reference(model, guess):
    expected = step.run(model, guess, "cpu")
    gradients = expected.gradients.values()
    if any(x.isnan().any() for x in expected.outputs.values()):
        raise ValueError("an output is NaN")
    if not all(x.isfinite().all() for x in gradients) or not any(x.any() for x in gradients):
        raise ValueError("the gradients are not finite, or all zero")
    return expected


def find_case(name):
    errors = []
    for narrow, class_name in itertools.product((True, False), catalog.class_names(name)):
        try:
            model = _model(name, class_name, narrow)
            given = overrides.INPUTS.get(name, lambda _: {})(model.config)
            for guess in inputs.guesses(model, given):
                try:
                    return Case(model, guess, _reference(model, guess))
                except Exception as error:
                    if "labels" not in guess:  # many only refuse to be trained
                        errors.append(describe(error))
        except Exception as error:
            errors.append(describe(error))
    raise NotOnCpuError(errors[0])
