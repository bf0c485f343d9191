"""Each device's default generator."""

from collections.abc import Iterable

import torch

from .. import _bridge
from ._devices import Device, device_count, index_of


def _generator(device: Device = None) -> torch.Generator:
    return _bridge.default_generator(index_of(device))


def manual_seed(seed: int) -> None:
    """Seed the current device."""
    _generator().manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    manual_seed(seed)  # which checks it, and maps a negative one
    _bridge.seed_every_device(initial_seed())


def seed() -> None:
    """Seed the current device from the system's randomness."""
    _generator().seed()


def seed_all() -> None:
    """Give every device one seed from the system's randomness."""
    manual_seed_all(_generator().seed())


def initial_seed() -> int:
    return _generator().initial_seed()


def get_rng_state(device: Device = None) -> torch.Tensor:
    return _generator(device).get_state()


def set_rng_state(new_state: torch.Tensor, device: Device = None) -> None:
    _generator(device).set_state(new_state.contiguous())


def get_rng_state_all() -> list[torch.Tensor]:
    return [get_rng_state(index) for index in range(device_count())]


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    for index, state in enumerate(new_states):
        set_rng_state(state, index)
