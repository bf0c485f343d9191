"""The chips that can be checked for: the core's rules, and what the vendors publish of each."""

import dataclasses
from collections.abc import Sequence

from .. import _bridge
from .._device._modes import _choice
from .schema import Rule
from .settings import words_in

DEFAULT = ("tpu", "trainium")
PONTE = "Ponte's PJRT target"


@dataclasses.dataclass(frozen=True)
class Model:
    """What its vendor publishes, for as much of a chip as is one device. Rates are for a second."""

    name: str
    source: str
    gibibytes: float
    teraflops: float
    memory_gigabytes: float
    link_gigabytes: float


@dataclasses.dataclass(frozen=True)
class Chip:
    index: int
    name: str
    software: str
    rules: list[Rule]
    effects: list[str]  # of each rule
    models: list[Model]
    caveat: str | None

    def rule_with(self, effect: str) -> Rule | None:
        return self.rules[self.effects.index(effect)] if effect in self.effects else None


def names() -> list[str]:
    return [chip["name"] for chip in _bridge.chips()]


def chosen(given: str | Sequence[str]) -> list[str]:
    """From a list, or from words with commas between. Each comes once."""
    words = words_in(given) if isinstance(given, str) else given
    return list(dict.fromkeys(named(word).name for word in words or [""]))


def named(name: str) -> Chip:
    index = names().index(_choice("chip", name, tuple(names())))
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
    effects, models = [x["effect"] for x in data["rules"]], [Model(**x) for x in data["models"]]
    return Chip(index, data["name"], data["software"], rules, effects, models, data["caveat"])


def without_rules() -> Chip:
    return next(chip for chip in map(named, names()) if not chip.rules)
