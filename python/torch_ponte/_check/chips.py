"""The chips that can be checked for: the core's rules, and what the vendors publish of each."""

import dataclasses
from collections.abc import Sequence

from .. import _bridge
from .._device._modes import _chip_index
from .schema import Capacity, Rule
from .settings import words_in

PONTE = "Ponte's PJRT target"

_GOOGLE = "Google Cloud's TPU documentation"
_AWS = "the AWS Neuron documentation"
# For each PyTorch device: GiB, and dense bfloat16 TFLOP/s.
_CAPACITY = {
    "tpu": (
        ("TPU v5e", 16, 197, _GOOGLE),
        ("TPU v6e", 32, 918, _GOOGLE),
        ("TPU v5p", 95, 459, _GOOGLE),
        ("TPU7x, half a chip", 192 / 2, 2307 / 2, _GOOGLE),
    ),
    "trainium": (
        ("Trainium2, a quarter of a chip", 96 / 4, 667 / 4, _AWS),
        ("Trainium3, a quarter of a chip", 144 / 4, 671 / 4, _AWS),
    ),
}


@dataclasses.dataclass(frozen=True)
class Chip:
    index: int
    name: str
    software: str
    rules: list[Rule]
    effects: list[str]  # of each rule

    def rule_with(self, effect: str) -> Rule | None:
        return self.rules[self.effects.index(effect)] if effect in self.effects else None

    def capacity(self) -> list[Capacity]:
        return [
            Capacity(
                name=name,
                memory_bytes=int(gibibytes * 2**30),
                bfloat16_flops=int(teraflops * 1e12),
                source=source,
            )
            for name, gibibytes, teraflops, source in _CAPACITY[self.name]
        ]


def names() -> list[str]:
    return [chip["name"] for chip in _bridge.chips()]


def chosen(given: str | Sequence[str]) -> list[str]:
    """From a list, or from words with commas between. Each comes once."""
    words = words_in(given) if isinstance(given, str) else given
    return list(dict.fromkeys(named(word).name for word in words or [""]))


def named(name: str) -> Chip:
    index = _chip_index(name)
    data = _bridge.chips()[index]
    rules = [
        Rule(
            name=rule["name"],
            statement=rule["statement"],
            source=rule["source"],
            is_documented=rule["is_documented"],
        )
        for rule in data["rules"]
    ]
    return Chip(index, data["name"], data["software"], rules, [x["effect"] for x in data["rules"]])
