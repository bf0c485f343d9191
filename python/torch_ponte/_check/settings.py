"""What a user chooses for a check, whether in the command or in a call."""

import dataclasses
import math
import re
from typing import Literal, TypeVar

STEPS, TOLERANCE = 5, 0.01

# What a run of the program is for. Only the first is observed operator by operator.
Purpose = Literal["emulation", "reference", "second seed", "graphs"]

_Number = TypeVar("_Number", int, float)


def words_in(text: str) -> list[str]:
    return re.findall(r"[^\s,]+", text.lower())


def positive(what: str, number: _Number) -> _Number:
    if not 0 < number < math.inf:
        raise ValueError(f"the {what} is {number}; it must be a finite number above zero")
    return number


@dataclasses.dataclass(frozen=True)
class Settings:
    chip: str
    steps: int
    tolerance: float
    shapes_only: bool
    ranks: int = 0  # of which this process is the first and only one; zero to leave that alone
    purpose: Purpose = "emulation"

    @property
    def has_real_numbers(self) -> bool:
        return not self.shapes_only and self.ranks <= 1

    def __post_init__(self) -> None:
        positive("number of steps", self.steps)
        positive("tolerance", self.tolerance)
