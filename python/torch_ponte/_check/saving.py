"""Keeping a program's checkpoints, and what it does to older ones, away from the user's files.

It is a guard for ordinary programs, not a sandbox: C libraries, child programs, file descriptors
and remote storage go past it, and they do not see the diverted files either.
"""

import functools
import os
import pathlib
import posix
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from types import MethodType, ModuleType
from typing import Any
from unittest import mock

import torch

from .._imports import when_imported
from .overlay import Overlay

Function = Callable[..., Any]
_REPLACING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC


class _StandIn:
    """Unlike a function, it equals its original, and binds as a method only if that does."""

    def __init__(self, owner: Any, name: str, handler: Function) -> None:
        self.original, self.handler = getattr(owner, name), handler
        functools.update_wrapper(self, self.original, updated=())
        if isinstance(owner, ModuleType):  # so that pickle is led here
            self.__module__, self.__qualname__ = owner.__name__, name

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.handler(self.original, *args, **kwargs)

    # Dynamo breaks its graph here, as it does at the originals.
    vars(__call__)["_torchdynamo_disable"] = True

    def retire(self) -> None:
        """The program may still hold it."""
        self.handler = lambda original, /, *args, **kwargs: original(*args, **kwargs)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        binds = instance is not None and hasattr(type(self.original), "__get__")
        return MethodType(self, instance) if binds else self

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.original

    def __hash__(self) -> int:
        return hash(self.original)

    def __reduce__(self) -> str:
        return self.__qualname__

    # safe_open is a class.
    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, self.original)

    def __or__(self, other: Any) -> Any:
        return self.original | other

    __ror__ = __or__


class _Entry:
    """As os.DirEntry, which cannot be constructed."""

    def __init__(self, folder: Any, name: Any) -> None:
        self.name, self.path = name, os.path.join(folder, name)
        self.stat = functools.partial(os.stat, self.path)
        self.is_dir = functools.partial(self._is, stat.S_ISDIR)
        self.is_file = functools.partial(self._is, stat.S_ISREG)
        self.is_symlink = functools.partial(os.path.islink, self.path)
        self.is_junction = lambda: False

    def __fspath__(self) -> Any:
        return self.path

    def _is(self, test: Function, follow_symlinks: bool = True) -> bool:
        is_dangling = follow_symlinks and not os.path.exists(self.path)
        return not is_dangling and test(self.stat(follow_symlinks=follow_symlinks).st_mode)


class _Entries(closing[Any]):
    def __init__(self, folder: Any, names: list[Any]) -> None:
        super().__init__(self)
        self._entries = (_Entry(folder, name) for name in names)
        self.close = self._entries.close

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        return next(self._entries)


def _on_paths(handler: Function, *keywords: str, start: int = 0) -> Function:
    """The handler gets those arguments by position, and only the calls in which they are paths."""

    def handle(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        rest = dict(kwargs)
        given = (*args, *(rest.pop(x) for x in keywords[len(args) - start :] if x in rest))
        paths = given[start : start + len(keywords)]
        are_paths = all(isinstance(x, str | bytes | os.PathLike) for x in paths)
        has_descriptor = any(x.endswith("dir_fd") and rest[x] is not None for x in rest)
        if len(paths) < len(keywords) or not are_paths or has_descriptor:
            return original(*args, **kwargs)
        return handler(original, *given, **rest)

    return handle


def _sending(keyword: str, place_of: Function, position: int = 0) -> Function:
    def send(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        more = {"follows": False} if kwargs.get("follow_symlinks") is False else {}
        place = place_of(args[position], **more)
        return original(*args[:position], place, *args[position + 1 :], **kwargs)

    return _on_paths(send, keyword, start=position)


def _file_handlers(files: Overlay) -> dict[str, dict[str, Function]]:
    def open_descriptor(original: Function, path: Any, flags: int, *args: Any, **more: Any) -> Any:
        return original(files.to_open(path, flags), flags, *args, **more)

    def open_file(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        # Through an opener, the file object keeps the name that the program knows.
        if len(args) < 8 and kwargs.get("opener") is None:
            kwargs["opener"] = lambda path, flags: posix.open(
                files.to_open(path, flags), flags, 0o666
            )
        return original(*args, **kwargs)

    def to_adjust(path: Any, follows: bool = True) -> Any:
        is_ours = follows and files.is_diverted(path)
        return files.to_open(path, os.O_RDWR) if is_ours else files.to_read(path, follows)

    def copy(original: Function, source: Any, destination: Any, **more: Any) -> Any:
        if files.is_diverted(source) and os.path.isfile(source):  # a checkpoint's copy is one too
            files.to_open(destination, _REPLACING, always=True)
        return original(source, destination, **more)

    def link(original: Function, source: Any, destination: Any, **more: Any) -> None:
        # Writing to a second name for a file of the user's would change it.
        if files.is_diverted(source) or files.is_users(os.path.realpath(source)):
            with open(source, "rb") as old, open(files.to_create(destination, True), "xb") as new:
                shutil.copyfileobj(old, new)
        else:
            original(source, files.to_create(destination), **more)

    def symlink(original: Function, target: Any, path: Any, *args: Any, **more: Any) -> None:
        leads_to = os.path.join(os.path.dirname(os.fsdecode(path)), os.fsdecode(target))
        original(target, files.to_create(path, files.is_diverted(leads_to)), *args, **more)

    def listing(wrap: Function) -> Function:
        def handle(original: Function, path: Any = None) -> Any:
            folder = "." if path is None else path
            if isinstance(folder, int) or (
                files.to_read(folder) is folder and not files.changed_names(folder)
            ):
                return original(path)
            spell: Function = os.fsencode if isinstance(os.fspath(folder), bytes) else str
            return wrap(folder, [spell(name) for name in files.names(folder)])

        return handle

    reading = ("stat", "access", "listxattr", "getxattr")
    remove = _on_paths(lambda _, path, **__: files.remove(path), "path")
    rename = _on_paths(lambda _, old, new, **__: files.rename(old, new), "src", "dst")
    unfollowed = _sending("path", lambda path: files.to_read(path, follows=False))
    return {
        "builtins": {"open": open_file},
        "os": {
            **dict.fromkeys(reading, _sending("path", files.to_read)),
            **dict.fromkeys(("lstat", "readlink"), unfollowed),
            **dict.fromkeys(("chmod", "utime", "setxattr"), _sending("path", to_adjust)),
            **dict.fromkeys(("remove", "unlink"), remove),
            **dict.fromkeys(("rename", "replace"), rename),
            "open": _on_paths(open_descriptor, "path"),
            "truncate": _sending("path", lambda path: files.to_open(path, os.O_RDWR)),
            "mkdir": _sending("path", files.to_make_folder),
            "rmdir": _on_paths(lambda _, path, **__: files.remove(path, is_folder=True), "path"),
            "link": _on_paths(link, "src", "dst"),
            "symlink": _on_paths(symlink, "src", "dst"),
            "listdir": listing(lambda _, names: names),
            "scandir": listing(_Entries),
        },
        "shutil": {"copyfile": _on_paths(copy, "src", "dst")},
    }


def _checkpoint_handlers(files: Overlay, skips_tensors: bool) -> dict[str, dict[str, Function]]:
    """The inner functions, which every name for the public ones reaches."""

    def to_save(path: Any) -> Any:
        # An empty file must not get into a cache.
        return files.to_open(path, _REPLACING, always=skips_tensors or not files.is_cached(path))

    def open_for_torch(original: Function, file: Any, mode: str) -> Any:
        return original(to_save(file) if "w" in mode else file, mode)

    def open_empty(original: Function, file: Any) -> Any:
        if isinstance(file, str | bytes | os.PathLike):
            with original(to_save(file)):  # for its errors
                pass
        return torch.serialization._open_file_like(file, "wb")

    def serialize_empty(original: Function, data: Any, path: Any, *args: Any, **more: Any) -> None:
        original({}, place := to_save(path), *args, **more)
        open(place, "wb").close()

    handlers = {
        "torch.serialization": {
            "_open_zipfile_writer": _sending("name_or_buffer", to_save),
            "_open_file_like": _on_paths(open_for_torch, "name_or_buffer"),
        },
        "torch.storage": {"UntypedStorage.from_file": _sending("filename", files.to_read)},
        "torch._C": {
            "ScriptModule.save": _sending("filename", to_save, 1),
            "ScriptFunction.save": _sending("filename", to_save, 1),
            "import_ir_module": _sending("filename", files.to_read, 1),
        },
        "safetensors": {
            "serialize_file": _sending("filename", to_save, 1),
            "safe_open": _sending("filename", files.to_read),
        },
        # Trainer saves the tokenizer into each checkpoint.
        "tokenizers": {
            "Tokenizer.save": _sending("path", lambda path: files.to_open(path, _REPLACING), 1),
            "Tokenizer.from_file": _sending("path", files.to_read),
        },
    }
    if skips_tensors:
        handlers["torch.serialization"] |= {
            "_open_zipfile_writer": open_empty,
            **dict.fromkeys(("_save", "_legacy_save"), lambda *_, **__: None),
        }
        handlers["safetensors"]["serialize_file"] = serialize_empty
        handlers["safetensors.torch"] = dict.fromkeys(
            ("_flatten", "_flatten_as_ptr"), lambda *_, **__: {}
        )
    return handlers


def _rebind(replacements: dict[int, Any]) -> None:
    """In every module, since some hold these functions under names of their own."""
    # Python 3.10's pathlib holds them in a class.
    for owner in [*sys.modules.values(), getattr(pathlib, "_NormalAccessor", None)]:
        if owner is not posix and issubclass(type(owner), ModuleType | type):
            # A lazy module would load if it were asked in the usual way.
            names = object.__getattribute__(owner, "__dict__")
            if not replacements.keys().isdisjoint(map(id, names.values())):
                for name, value in list(names.items()):
                    if id(value) in replacements:
                        setattr(owner, name, replacements[id(value)])


@contextmanager
def _replacing(module: Any, handlers: dict[str, Function]) -> Iterator[None]:
    public = []
    with ExitStack() as stack:
        for path, handler in handlers.items():
            class_name, _, name = path.rpartition(".")
            owner = getattr(module, class_name) if class_name else module
            if not hasattr(owner, name):
                continue
            stand_in = _StandIn(owner, name, handler)
            stack.callback(stand_in.retire)
            if class_name or name.startswith("_"):
                stack.enter_context(mock.patch.object(owner, name, stand_in))
            else:
                public.append(stand_in)
        if public:
            stack.callback(_rebind, {id(x): x.original for x in public})
            _rebind({id(x.original): x for x in public})
        yield


@contextmanager
def diverting(folder: Path, *, skips_tensors: bool = False) -> Iterator[set[str]]:
    """Send harmful writes into `folder`, and yield the real paths that this process diverts.

    With `skips_tensors`, a checkpoint is empty, and its tensors are never read.
    """
    files, is_entered = Overlay(folder), True
    with ExitStack() as stack:

        def replace(handlers: dict[str, Function], module: Any) -> None:
            if is_entered:
                stack.enter_context(_replacing(module, handlers))

        # rmtree must work by paths, not descriptors. Python 3.13 renamed the switch.
        by_paths = {"_use_fd_functions": False, "_rmtree_impl": vars(shutil)["_rmtree_unsafe"]}
        stack.enter_context(mock.patch.multiple(shutil, create=True, **by_paths))
        handlers = _file_handlers(files) | _checkpoint_handlers(files, skips_tensors)
        try:
            for name, of_module in handlers.items():
                when_imported(name, functools.partial(replace, of_module))
            yield files.diverted
        finally:
            is_entered = False
