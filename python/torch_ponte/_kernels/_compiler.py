"""Compiling a C body with the system's compiler, once: the libraries are kept in the cache folder.

A library's name is a hash of its text, its flags and every header that it includes. Which headers
those are is known only after a compile, so a second file, named after the first two, lists them.
When the folder is full, the files that were used longest ago go.
"""

import contextlib
import ctypes
import functools
import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

from .. import _bridge
from .._caller import user_line
from ._source import Source

_HEADERS = Path(__file__).parents[1] / "include"
_FLAGS = [
    *("-std=gnu11", "-O3", "-fPIC", "-shared", "-fvisibility=hidden", "-ffp-contract=off"),
    *("-fno-math-errno", "-Wl,--no-undefined"),
    *("-Werror=implicit-function-declaration", "-Werror=incompatible-pointer-types"),
]
CACHE_BYTES = 64 << 20  # a few thousand bodies
_BLOCK_BYTES = 4096


def _cache_folder() -> Path | None:
    executables = os.fsdecode(_bridge.cache(False)["folder"])
    return Path(executables).with_name("kernels") if executables else None


def cached_files(suffix: str) -> list[Path]:
    folder = _cache_folder()
    return list(folder.glob(f"{'[0-9a-f]' * 64}.{suffix}")) if folder else []


def _trim_cache(most_bytes: int) -> None:
    """A process that has loaded a library keeps it, and others may be trimming too."""
    files = []
    for suffix in ("headers", "so", "*.partial"):
        for path in cached_files(suffix):
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                files.append((status.st_mtime_ns, max(status.st_size, _BLOCK_BYTES), path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > most_bytes:
            path.unlink(missing_ok=True)


def clear_cache() -> None:
    _trim_cache(0)


def _trusted_folder() -> Path | None:
    """What is in it gets run, so nobody else may be able to write there."""
    folder = _cache_folder()
    with contextlib.suppress(OSError):
        if folder is not None:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            status = folder.stat()
            if status.st_uid == os.geteuid() and not status.st_mode & 0o022:
                return folder
    return None


def _chosen_compiler() -> list[str]:
    """With any flags that the user gave it."""
    return shlex.split(os.environ.get("CC", ""))


def _find_compiler() -> list[str] | None:
    chosen = _chosen_compiler()
    candidates = [chosen] if chosen else [["cc"], ["gcc"], ["clang"]]
    return next((command for command in candidates if shutil.which(command[0])), None)


@functools.cache
def _warn_of_no_compiler() -> None:
    missing = f"CC names {os.environ['CC']!r}" if os.environ.get("CC") else "no cc, gcc or clang"
    message = f"Custom kernels run their references, as no C compiler was found ({missing})."
    warnings.warn_explicit(message, UserWarning, *user_line())


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


def _library_name(key: str, headers: bytes) -> str:
    contents = (Path(os.fsdecode(path)).read_bytes() for path in headers.split(b"\0") if path)
    return f"{_digest(key.encode(), *contents)}.so"


def _open(library: Path) -> int | None:
    """ctypes never unloads a library."""
    return ctypes.cast(ctypes.CDLL(str(library)).pn_entry, ctypes.c_void_p).value


def _headers_in(rule: bytes) -> bytes:
    """From the make rule that the compiler wrote, whose first two words are not headers."""
    words = re.findall(rb"(?:\\[ #]|\S)+", rule.replace(b"\\\n", b" "))
    return b"\0".join(re.sub(rb"\\([ #])", rb"\1", x).replace(b"$$", b"$") for x in words[2:])


def _compile(name: str, command: list[str], program: bytes, folder: Path) -> bytes:
    """Leaves body.so in `folder`, and gives the headers."""
    (folder / "body.c").write_bytes(program)
    command = [*command, "-MMD", "-MF", "body.d", "body.c", "-o", "body.so", "-lm"]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    if done.returncode != 0:
        said = re.sub(r"[^\n\t -~\xa0-\uffff]", "?", done.stderr.decode(errors="replace"))
        raise RuntimeError(f"The C body of {name} does not compile:\n{said.rstrip()}")
    return _headers_in((folder / "body.d").read_bytes())


def _keep(contents: bytes, path: Path) -> None:
    with tempfile.NamedTemporaryFile(
        dir=path.parent, prefix=f"{path.name}.", suffix=".partial", delete=False
    ) as file:
        file.write(contents)
    os.replace(file.name, path)  # so that no other process sees a part of it


def _open_cached(cache: Path, key: str) -> int | None:
    headers = cache / f"{key}.headers"
    library = cache / _library_name(key, headers.read_bytes())
    with contextlib.suppress(OSError):  # a read-only cache still serves
        os.utime(headers)
        os.utime(library)
    return _open(library)


def load_entry(name: str, before: str, source: Source, after: str) -> int | None:
    """The address of `pn_entry`, or None if that would take a compiler and there is none."""
    flags = [*_FLAGS, *_bridge.compiler_flags().split(), f"-I{_HEADERS}"]
    flags += ["-iquote", source.folder] if source.folder else []
    parts = (before, source.text, after, platform.machine(), *flags, *_chosen_compiler()[1:])
    key, cache = _digest(*map(_encode, parts)), _trusted_folder()
    with contextlib.suppress(OSError, AttributeError):  # whatever is wrong with it, compile again
        if cache is not None:
            return _open_cached(cache, key)
    compiler = _find_compiler()
    if compiler is None:
        _warn_of_no_compiler()
        return None
    file = "".join(f"\\{byte:03o}" for byte in os.fsencode(source.file))
    program = f'{before}#line {source.first_line} "{file}"\n{source.text}\n\n{after}'
    with tempfile.TemporaryDirectory() as scratch:
        headers = _compile(name, [*compiler, *flags], _encode(program), Path(scratch))
        library = Path(scratch, "body.so")
        with contextlib.suppress(OSError):
            if cache is not None:
                kept = cache / _library_name(key, headers)
                _keep(library.read_bytes(), kept)
                _keep(headers, cache / f"{key}.headers")
                _trim_cache(CACHE_BYTES)
                return _open(kept)
        return _open(library.rename(library.with_name(f"{os.urandom(8).hex()}.so")))
