"""Says whether a check measures the drift of a case's training step."""

import torch
import torch_ponte
from torch.utils._pytree import tree_leaves, tree_map_only

from .judge import describe

# Trainium computes float32 as the CPU does, so more would be a fault of the rerun.
_MOST_OUTPUT_ERROR_IN_FLOAT32 = 1e-3


def _shortcomings(chip):
    if chip["ending"] != "steps":
        yield from (x["message"] for x in chip["findings"] if x["rank"] == "fails")
    yield from chip["incomplete"]
    errors = {x["name"]: x["error"] for x in chip["drift"]["results"]}
    if errors.keys() != {"output", "loss", "gradients"}:
        yield f"only these are measured: {sorted(errors)}"
    elif not errors["gradients"] > 0:
        yield f"the error of the gradients is {errors['gradients']}"
    elif chip["chip"] == "trainium" and not errors["output"] < _MOST_OUTPUT_ERROR_IN_FLOAT32:
        yield f"float32 is said to be off by {errors['output']:.1e}"


def judge_drift(case):
    model = case.model.to("ponte")
    inputs = tree_map_only(torch.Tensor, lambda x: x.to("ponte"), case.inputs)
    optimizer = torch.optim.AdamW(model.parameters())

    def step():
        returned = model(**inputs)
        outputs = tree_leaves(dict(returned) if isinstance(returned, dict) else returned)
        roots = [x for x in outputs if isinstance(x, torch.Tensor) and x.requires_grad]
        sum(x.tanh().square().sum() for x in roots).backward()  # some outputs hold infinities
        optimizer.step()

    try:
        chips = torch_ponte.check(step, steps=1).data["chips"]
    except Exception as error:
        return {"verdict": "raises", "reason": describe(error)}
    for chip in chips:
        for reason in _shortcomings(chip):
            return {"verdict": "wrong", "reason": f"{chip['chip']}: {reason}"}
    return {"verdict": "right"}
