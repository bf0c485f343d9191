"""TorchScript archives, which C++ reads and writes. On disk they say "cuda", as checkpoints do."""

import functools
import io
import os
import pickle
import pickletools
import re
import struct
import zipfile
from pathlib import Path
from typing import Any

import torch

from .._aliases import resolve
from .._name import DEVICE_TYPE
from .patching import Function


def _rename_in_pickle(data: bytes, old: str, new: str) -> bytes:
    """Only a name with an index is taken for a device's. Others may be the model's own strings."""
    renamed = bytearray(data)
    for opcode, text, start in reversed(list(pickletools.genops(data))):
        if opcode.name == "BINUNICODE" and re.fullmatch(f"{old}:[0-9]+", str(text)):
            before, after = (_pickled(x + str(text).removeprefix(old)) for x in (old, new))
            renamed[start : (start or 0) + len(before)] = after
    return bytes(renamed)


def _pickled(text: str) -> bytes:
    return pickle.BINUNICODE + struct.pack("<I", len(text)) + text.encode()


def _rename_in_record(name: str, data: bytes, old: str, new: str) -> bytes:
    if name.endswith(".pkl") and not name.startswith("extra/"):
        return _rename_in_pickle(data, old, new)
    if name.startswith("code/") and name.endswith(".py"):
        return data.replace(f'torch.device("{old}'.encode(), f'torch.device("{new}'.encode())
    return data


def _rename_devices(archive: bytes, old: str, new: str) -> bytes:
    if not zipfile.is_zipfile(io.BytesIO(archive)):
        return archive
    reader: Any = torch._C.PyTorchFileReader(io.BytesIO(archive))
    writer: Any = torch._C.PyTorchFileWriter(renamed := io.BytesIO())
    for name in reader.get_all_records():
        if name != ".data/serialization_id":  # the writer makes its own
            data = _rename_in_record(name, reader.get_record(name), old, new)
            writer.write_record(name, data, len(data))
    writer.write_end_of_file()
    return renamed.getvalue()


def _wrap_saving(owner: Any) -> None:
    original: Function = owner.save_to_buffer

    def save_to_buffer(self: Any, *args: Any, **kwargs: Any) -> bytes:
        return _rename_devices(original(self, *args, **kwargs), DEVICE_TYPE, "cuda")

    def save(self: Any, filename: Any, *args: Any, **kwargs: Any) -> None:
        Path(filename).write_bytes(save_to_buffer(self, *args, **kwargs))

    owner.save_to_buffer, owner.save = save_to_buffer, save


def set_up() -> None:
    if not hasattr(torch.jit, "load"):  # PyTorch 2.16 has no TorchScript
        return
    for owner in (torch._C.ScriptModule, torch._C.ScriptFunction):
        _wrap_saving(owner)
    original: Function = torch.jit.load

    @functools.wraps(original)
    def load(f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
        is_path = isinstance(f, str | os.PathLike)
        if not is_path or os.path.isfile(f):  # or else PyTorch explains
            archive = Path(f).read_bytes() if is_path else f.read()
            f = io.BytesIO(_rename_devices(archive, "cuda", DEVICE_TYPE))
        return original(f, resolve(map_location), *args, **kwargs)

    torch.jit.load = load
