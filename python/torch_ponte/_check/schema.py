"""The JSON report. Within a version, a key may be added, but none is removed or changes meaning."""

from typing import Literal, TypedDict

FORMAT, VERSION = "ponte-check", 1

Rank = Literal["fails", "wrong answer", "slow"]
RANKS: tuple[Rank, ...] = ("fails", "wrong answer", "slow")

# "steps" is the limit on them, and "idle" means that no work reached the device.
Ending = Literal["finished", "steps", "timeout", "interrupted", "crashed", "idle"]

# The gravest first. "incomplete" means that nothing failed, but that something was not checked.
Verdict = Literal["fail", "incomplete", "pass"]
VERDICTS: tuple[Verdict, ...] = ("fail", "incomplete", "pass")

# Errors are relative, in the L2 norm. JSON has no infinity, so this stands for one, and for NaN.
NOT_FINITE = 1e30


def finite(number: float) -> float:
    return number if abs(number) < NOT_FINITE else NOT_FINITE


class Line(TypedDict):
    file: str
    line: int


class Finding(TypedDict):
    rank: Rank
    kind: str  # what a suppression names
    file: str
    line: int  # 0 if it is unknown
    code: str  # that line's text, or empty
    message: str
    fix: str
    applies_to: list[str]  # whose software: the vendor's backend, Ponte's PJRT target, or both
    rule: str | None  # the name of the chip's rule behind it
    # How often it happened: up to the end of the first step, in each later one, and after the last.
    warm_up: int
    per_step: list[int]
    afterwards: int
    is_suppressed: bool
    also_at: list[Line]  # others with the same cause. Older reports lack it


class Step(TypedDict):
    compiles: int
    host_reads: int
    fallbacks: int
    peak_bytes: int  # an estimate: the most that live tensors held
    matmul_flops: int  # an estimate: each pass over the matrix unit counts
    # Older reports lack the rest.
    streamed_bytes: int  # the least that must pass to or from the chip's memory
    sent_bytes: int  # to other ranks, by a ring
    loss: float | None  # the sum of those that backward() was called on
    loss_file: str  # of the last such call
    loss_line: int


class ResultDrift(TypedDict):
    name: str  # "output", "loss" or "gradients"
    error: float
    bfloat16: float  # the error if all of the step ran in bfloat16
    limit: float


class ModuleDrift(TypedDict):
    name: str
    type: str
    is_leaf: bool
    error: float  # of its output
    own: float  # given exact inputs
    inherited: float  # what its inputs' errors add
    bfloat16: float
    gradient: float | None  # of its own parameters; None if they got none


class Advice(TypedDict):
    precision: str  # "high" or "highest"
    modules: list[str]  # the fewest that were found to need it
    candidates: int  # how many compute products
    runs: int  # of the step, in the search
    errors: dict[str, float]  # for each result, from a run that followed the advice
    is_enough: bool  # whether those are within their limits


class Drift(TypedDict):
    results: list[ResultDrift]
    modules: list[ModuleDrift]  # in the order that they first returned
    advice: Advice | None  # None within the limits, or where precision is not the cause


class Capacity(TypedDict):
    name: str
    memory_bytes: int
    bfloat16_flops: int  # each second, at peak
    source: str
    # Older reports lack the rest.
    fewest_devices: int | None  # that fit, with the same batch on each; None if no number does
    least_seconds: dict[str, float]  # of a step, by each of "compute", "memory" and "links"


class Collective(TypedDict):
    name: str
    ranks: int  # in its group
    calls: int
    bytes: int  # of the whole tensors, over all the calls
    sent_bytes: int


class Sizing(TypedDict):
    ranks: int
    is_sharded: bool  # if not, `fewest_devices` above one supposes that it were
    memory: dict[str, int]  # what the peak is made of, in bytes
    collectives: list[Collective]  # of the last step


class Losses(TypedDict):
    """Of each step. A gap is the mean distance from the reference, over the reference's mean."""

    chip: list[float]
    reference: list[float]  # with none of the chip's rules
    second_seed: list[float] | None  # likewise; None if the chip's gap was too small to need it
    gap: float
    seed_gap: float | None
    limit: float


class Graph(TypedDict):
    file: str  # where it ends
    line: int
    operators: list[str]  # the first few
    seconds: float  # to compile, on this machine
    peak_bytes: int | None  # by the compiler, with all else that the device then held


class Compilation(TypedDict):
    graphs: list[Graph]  # that compiled, the slowest first
    refused: int


class Rule(TypedDict):
    name: str
    statement: str
    source: str
    is_documented: bool  # or else inferred


class ChipReport(TypedDict):
    chip: str
    software: str  # the vendor's backend and its version
    ending: Ending
    operators: int
    step_unit: str | None  # "optimizer step", "backward pass" or "model call"
    steps: list[Step]  # the first is the warm-up; with no unit, it is the whole run
    findings: list[Finding]  # the gravest first
    drift: Drift | None
    capacity: list[Capacity]
    rules: list[Rule]
    not_checked: list[str]
    # Older reports lack these two, and the document's verdict.
    incomplete: list[str]  # why it cannot pass, whatever its findings
    verdict: Verdict
    # They lack these too. Each is None if it was not measured.
    sizing: Sizing | None
    losses: Losses | None
    compilation: Compilation | None


class Document(TypedDict):
    format: str
    version: int
    ponte: str
    torch: str
    program: str  # with *** for each value that may be a secret
    shapes_only: bool
    chips: list[ChipReport]
    verdict: Verdict  # the gravest of the chips'
