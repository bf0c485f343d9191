"""Reports made by hand, for the tests of how they are shown."""

import math

from torch_ponte._check.schema import FORMAT, VERSION

TORCH_TPU, PJRT = "TorchTPU 0.2", "Ponte's PJRT target"
GIB = 2**30
FIXED_WORDS = ("rank", "ending", "precision")
LAYERS = [("norm", "LayerNorm"), ("attn.qkv", "Linear"), ("mlp.up", "Linear"), ("mlp.act", "GELU")]


def finding(**changes):
    return {
        "rank": "slow",
        "kind": "host-read",
        "file": "train.py",
        "line": 88,
        "code": "    total += loss.item()",
        "message": "Reading a value makes the host wait until the device has finished.",
        "fix": "Add up the losses on the device, and read the total every few hundred steps.",
        "applies_to": [TORCH_TPU, PJRT],
        "rule": None,
        "warm_up": 1,
        "per_step": [1] * 5,
        "afterwards": 0,
        "is_suppressed": False,
        **changes,
    }


def step(**changes):
    counts = {"compiles": 0, "host_reads": 1, "fallbacks": 0, "loss": None}
    return {**counts, "peak_bytes": 18 * GIB, "matmul_flops": 41 * 10**11, **changes}


def modules(count):
    """That many leaves, whose error builds up, and then the model that holds them."""
    rows, inherited = [], 0.0
    for index in range(count):
        name, kind = LAYERS[index % len(LAYERS)]
        own = (2e-3 if kind == "Linear" else 6e-8) * (1.3 + math.sin(index * index))
        own *= 9 if index == 9 else 1
        error = math.hypot(own, inherited)
        rows.append(
            {
                "name": f"blocks.{index // len(LAYERS)}.{name}",
                "type": kind,
                "is_leaf": True,
                "error": error,
                "own": own,
                "inherited": inherited,
                "bfloat16": 3e-3 + 1.8 * error,
                "gradient": None if kind == "GELU" else 2 * error,
            }
        )
        inherited = error
    return [*rows, {**rows[-1], "name": "", "type": "GPT", "is_leaf": False, "own": inherited}]


def advice(**changes):
    return {
        "precision": "high",
        "modules": ["blocks.2.attn.qkv", "backward()", "(outside any module)"],
        "candidates": 14,
        "runs": 9,
        "errors": {"loss": 2.1e-5, "gradients": 6.4e-3},
        "is_enough": True,
        **changes,
    }


def drift(**changes):
    results = [
        {"name": "loss", "error": 3.2e-4, "bfloat16": 1.1e-3, "limit": 1e-3},
        {"name": "gradients", "error": 4.7e-2, "bfloat16": 8.3e-2, "limit": 1e-2},
    ]
    return {"results": results, "modules": modules(24), "advice": advice(), **changes}


def tiny_drift():
    results = [{"name": "loss", "error": 1.2e-7, "bfloat16": 1.1e-3, "limit": 1e-3}]
    return drift(results=results, modules=modules(1), advice=None)


def capacity(name, gibibytes, teraflops):
    figures = {"memory_bytes": gibibytes * GIB, "bfloat16_flops": teraflops * 10**12}
    return {"name": name, **figures, "source": "The vendor's data sheet"}


def clean_chip(**changes):
    return {
        "chip": "Trainium",
        "software": "TorchNeuron 2.9",
        "ending": "finished",
        "operators": 12480,
        "step_unit": "optimizer step",
        "steps": [step(compiles=14), *[step()] * 5],
        "findings": [],
        "drift": tiny_drift(),
        "capacity": [capacity("Trainium1", 32, 190), capacity("Trainium2", 96, 667)],
        "rules": [],
        "not_checked": ["Speed, which needs the chip.", "Collectives between chips."],
        **changes,
    }


def troubled_chip(**changes):
    findings = [
        finding(
            rank="fails",
            kind="unsupported-dtype",
            file="model/rotary.py",
            line=31,
            code="freqs = torch.polar(torch.ones_like(angles), angles).to(torch.complex128)",
            message="The backend has no complex128, so this line raises an error.",
            fix="Use complex64, or keep the sines and cosines in two real tensors.",
            applies_to=[TORCH_TPU],
            rule="no-complex128",
            per_step=[0] * 5,
        ),
        finding(
            rank="wrong answer",
            kind="narrowed-integer",
            line=52,
            code="key = ids * 2654435761 % buckets",
            message="An int64 is computed in 32 bits, and a value here needs more.",
            fix="Compute the hash on the CPU.",
            rule="int64",
        ),
        finding(
            kind="recompile",
            line=74,
            code="logits = model(batch[:, :length])",
            message="The shape changes between steps, and each new one compiles the graph again.",
            fix="Pad each batch to one of a few lengths.",
            warm_up=0,
            per_step=[2, 3, 0, 2, 1],
        ),
        finding(afterwards=2),
        finding(line=97, code="print(sample.tolist())", is_suppressed=True),
    ]
    rules = [
        {
            "name": "no-complex128",
            "statement": "There is no complex128.",
            "source": "The backend's list of dtypes",
            "is_documented": True,
        },
        {
            "name": "int64",
            "statement": "Arithmetic on int64 uses 32 bits.",
            "source": "The compiler's behaviour",
            "is_documented": False,
        },
    ]
    chip = clean_chip(
        chip="TPU",
        software=TORCH_TPU,
        ending="steps",
        steps=[step(compiles=count) for count in (14, 2, 3, 0, 2, 1)],
        findings=findings,
        drift=drift(),
        capacity=[capacity("v5e", 16, 197), capacity("v6e", 32, 918)],
        rules=rules,
    )
    return {**chip, **changes}


def sized_chip():
    """It has every section that older reports lack, and fits no device."""
    chip = troubled_chip(steps=[step(peak_bytes=200 * GIB)] * 3)
    for each, fewest in zip(chip["capacity"], (None, 19), strict=False):
        each |= {"fewest_devices": fewest, "least_seconds": {"compute": 0.2, "links": 1.5}}
    chip["capacity"] = chip["capacity"][:2]
    moved = {"name": "all_gather", "ranks": 8, "calls": 65, "bytes": 8 * GIB, "sent_bytes": 7 * GIB}
    memory = {"parameters": 150 * GIB, "activations": 50 * GIB}
    chip["sizing"] = {"ranks": 8, "is_sharded": True, "memory": memory, "collectives": [moved]}
    curves = {name: [3.0, 2.5, 2.25] for name in ("chip", "reference", "second_seed")}
    chip["losses"] = {**curves, "gap": 0.002, "seed_gap": 0.03, "limit": 0.03}
    graph = {"file": "train.py", "line": 9, "operators": ["aten::mm"], "seconds": 2.5}
    chip["compilation"] = {"graphs": [{**graph, "peak_bytes": 190 * GIB}], "refused": 0}
    return chip


def document(*chips, **changes):
    return {
        "format": FORMAT,
        "version": VERSION,
        "ponte": "0.1.0",
        "torch": "2.13.0",
        "program": "train.py --batch 32",
        "shapes_only": False,
        "chips": list(chips) or [troubled_chip(), clean_chip()],
        **changes,
    }


def with_text(value, text, key=None):
    """A copy with that text after each string that is not one of a few fixed words."""
    if isinstance(value, dict):
        suffix = text if key == "errors" else ""
        return {name + suffix: with_text(item, text, name) for name, item in value.items()}
    if isinstance(value, list):
        return [with_text(item, text) for item in value]
    return value + text if isinstance(value, str) and key not in FIXED_WORDS else value
