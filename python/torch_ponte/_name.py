"""What PyTorch calls the device in this process, which is fixed when the package loads."""

import os

_NAMES = ("ponte", "tpu", "neuron")


def _read() -> str:
    given = os.environ.get("PONTE_DEVICE_NAME", "")
    name = given.strip().lower() or _NAMES[0]
    if name not in _NAMES:
        raise ImportError(f"PONTE_DEVICE_NAME is {given!a}; it must be one of: {', '.join(_NAMES)}")
    return name


DEVICE_TYPE = _read()
