"""T5-small's logits under TPU emulation, beside what TorchTPU's precision guide gives for a v6e.

The guide states no inputs, so this takes several. The error is the guide's: relative, in the L2
norm, against float32 on the CPU.
"""

import copy
from typing import Any

import torch
import torch_ponte  # noqa: F401
from transformers import AutoTokenizer, T5ForConditionalGeneration

Batch = dict[str, torch.Tensor]

MODEL = "google-t5/t5-small"
PUBLISHED = {"default": 2.0e-2, "high": 2.1e-5, "bfloat16": 2.6e-3}
_STORY = (
    "The old bridge was closed on Monday after inspectors found cracks in two of its piers. The "
    "council says that repairs will take a year, and that a ferry will carry people across until "
    "then. Shopkeepers on the far bank fear that they will lose the summer's trade."
)
TEXTS = {
    "translation": [
        ("translate English to German: The house is wonderful.", "Das Haus ist wunderbar.")
    ],
    "summary": [(f"summarize: {_STORY}", "a ferry will replace the cracked bridge for a year.")],
    "filling spans": [
        ("The <extra_id_0> walks in <extra_id_1> park", "<extra_id_0> cute dog <extra_id_1> the")
    ],
    "padded batch": [
        ("translate English to French: Good morning.", "Bonjour."),
        ("cola sentence: The river flow under bridge the.", "unacceptable"),
        (f"summarize: {_STORY}", "the bridge is closed."),
    ],
}


def inputs(model: Any) -> dict[str, Batch]:
    tokenizer, cases = AutoTokenizer.from_pretrained(MODEL), {}
    for name, pairs in TEXTS.items():
        sources, targets = map(list, zip(*pairs, strict=True))
        batch = tokenizer(sources, text_target=targets, padding=True, return_tensors="pt")
        batch["decoder_input_ids"] = model._shift_right(batch.pop("labels"))
        cases[name] = dict(batch)
    start = cases["translation"]["decoder_input_ids"][:, :1]
    cases["first token only"] = {**cases["translation"], "decoder_input_ids": start}
    source = cases["translation"]["input_ids"]
    cases["source, twice"] = {"input_ids": source, "decoder_input_ids": source}
    return cases


def random_tokens(seed: int) -> Batch:
    tokens = torch.randint(32000, (2, 1, 4 << seed % 4), generator=torch.manual_seed(seed))
    return {"input_ids": tokens[0], "decoder_input_ids": tokens[1]}


def error(model: Any, batch: Batch, reference: torch.Tensor) -> float:
    logits = model(**{name: x.to(model.device) for name, x in batch.items()}).logits
    return float((logits.cpu().double() - reference).norm() / reference.norm())


@torch.no_grad()
def main() -> None:
    ponte: Any = torch.get_device_module("ponte")
    model = T5ForConditionalGeneration.from_pretrained(MODEL)
    single, half = (
        copy.deepcopy(model).to("ponte"),
        copy.deepcopy(model).to("ponte", torch.bfloat16),
    )

    def errors(batch: Batch) -> list[float]:
        reference = model(**batch).logits.double()
        with ponte.emulate("tpu"):
            default, in_bfloat16 = error(single, batch, reference), error(half, batch, reference)
            with ponte.precision("high"):
                return [default, error(single, batch, reference), in_bfloat16]

    rows = {"published, on a v6e": list(PUBLISHED.values())}
    rows |= {name: errors(batch) for name, batch in inputs(model).items()}
    sweep = torch.tensor([errors(random_tokens(seed)) for seed in range(200)])
    for name, share in {"median": 0.5, "95th percentile": 0.95, "largest": 1.0}.items():
        rows[f"random, {name}"] = sweep.quantile(share, 0).tolist()
    print(f"{'':24}", *(f"{name:>9}" for name in PUBLISHED))
    for name, row in rows.items():
        print(f"{name:24}", *(f"{x:9.1e}" for x in row))
    print(f"The largest ratio of default to bfloat16: {(sweep[:, 0] / sweep[:, 2]).max():.1f}")


if __name__ == "__main__":
    main()
