"""Running a C body between guard zones, in CPU memory, where a stray write harms nothing."""

from collections.abc import Iterator
from typing import Any

import torch

from ._call import Call, Launch

_LEAST_GUARD_BYTES = 64 << 10
_ALIGNMENT = 64
# Around what is read, and around what is written, in two runs. A byte that a body writes cannot
# match in both, even if it was copied from a guard. The first run makes every stray float NaN.
_FILLS = ((0xFF, 0xFF), (0xAA, 0x55))
_Fills = tuple[int, int]
_NUMBERS = {bool: torch.bool, int: torch.int64, float: torch.float64}


class _Zone:
    def __init__(self, name: str, like: torch.Tensor, fills: _Fills, is_written: bool) -> None:
        """It starts with the contents of `like`, unless that is on the meta device."""
        self.name, self._fill, self._is_written = name, fills[is_written], is_written
        like = like.contiguous() if is_written else like
        extent = 1 + sum((n - 1) * step for n, step in zip(like.shape, like.stride(), strict=True))
        self._bytes = extent * like.element_size()
        self._start = -(-max(self._bytes, _LEAST_GUARD_BYTES) // _ALIGNMENT) * _ALIGNMENT
        self._memory = torch.full((3 * self._start,), self._fill, dtype=torch.uint8, device="cpu")
        self.onwards = self._memory[self._start :]  # it has an address even where `like` is empty
        self.tensor = self.onwards.view(like.dtype).as_strided(like.shape, like.stride())
        if not like.is_meta:
            distinct = tuple(slice(None if step else 1) for step in like.stride())
            self.tensor[distinct].copy_(like[distinct])
        self._before = self._memory.clone()

    def stray_writes(self) -> Iterator[str]:
        places = (self._memory != self._before).nonzero().flatten() - self._start
        if (places < 0).any():
            yield f"wrote {-int(places[0])} bytes before the start of {self.name}"
        if (places >= self._bytes).any():
            yield f"wrote {int(places[-1]) + 1 - self._bytes} bytes past the end of {self.name}"
        if len(places) and not self._is_written:
            yield f"wrote to {self.name}, which is not in mutates_args"

    def untouched(self) -> torch.Tensor:
        own = self._memory[self._start : self._start + self._bytes]
        return (own == self._fill).view(*self.tensor.shape, -1).all(-1)


def _run(call: Call, launch: Launch, arguments: list[Any], fills: _Fills) -> list[_Zone]:
    """The zones of the mutated arguments, and then of the results."""
    zones: list[_Zone | None] = []
    signature = call.signature
    for name, x, is_mutated in zip(signature.names, arguments, signature.is_mutated, strict=True):
        if type(x) in _NUMBERS:
            x = torch.tensor(x, dtype=_NUMBERS[type(x)], device="cpu")
        zones.append(None if x is None else _Zone(repr(name), x, fills, is_mutated))
    results = [_Zone(f"result {i}", x, fills, True) for i, x in enumerate(call.results)]
    room = torch.empty(launch.scratch_bytes, dtype=torch.uint8, device="meta")
    scratch = _Zone("the scratch", room, fills, True)
    launch.custom.run_here([x.tensor if x else None for x in (*zones, *results)], scratch.onwards)
    for zone in filter(None, (*zones, *results, scratch)):
        for fault in zone.stray_writes():
            raise AssertionError(fault)
    mutated = [
        zone for zone, flag in zip(zones, signature.is_mutated, strict=True) if zone and flag
    ]
    return [*mutated, *results]


def run_guarded(call: Call, launch: Launch, arguments: list[Any]) -> list[list[torch.Tensor]]:
    """What it wrote in two runs. Raises AssertionError if it wrote too much or too little."""
    runs = [_run(call, launch, arguments, fills) for fills in _FILLS]
    for first, second in list(zip(*runs, strict=True))[len(runs[0]) - len(call.results) :]:
        missed = first.untouched() & second.untouched()
        if missed.any():
            raise AssertionError(
                f"left {int(missed.sum())} elements of {first.name} unwritten, the first at "
                f"{missed.nonzero()[0].tolist()}"
            )
    return [[zone.tensor for zone in run] for run in runs]
