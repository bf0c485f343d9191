"""A view of the file system in which changes to the user's files happen in another folder.

All of its state is in that folder, so processes that share the folder share the view:

    made/   marks what the run created for real. Anything else that exists is the user's.
    links/  says where a diverted path's content is. A link that leads nowhere is a removal.
    files/  holds the content.

It calls `posix`, because the functions of `os` are the ones that lead here.
"""

import errno
import functools
import hashlib
import io
import os
import posix
import re
import shutil
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path
from stat import S_IFDIR, S_IFLNK, S_IFMT, S_IFREG
from typing import Any

_CACHE_VARIABLES = ("HF_HOME", "HF_HUB_CACHE", "PONTE_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR")
# Without the weights that belong to them, these would break the user's next load or resume.
_CHECKPOINT_FOLDER = re.compile(r"checkpoint[-_]\d+$")
_SHARD_INDEXES = (".safetensors.index.json", ".bin.index.json")
# Lightning, for one, saves into a nameless file, which only its renaming shows to be a checkpoint.
_CHECKPOINT_SUFFIXES = (".ckpt", ".pt", ".pth", ".safetensors")


def _kind(place: Any) -> int:
    try:
        return S_IFMT(posix.lstat(place).st_mode)
    except OSError:
        return 0


def _link_target(place: str) -> str:
    try:
        return posix.readlink(place)
    except OSError:
        return ""


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(folder.rstrip("/") + "/")


@functools.lru_cache(maxsize=1024)
def _digest(folder: str) -> str:
    return hashlib.sha256(os.fsencode(folder)).hexdigest()[:32]


def _copy(source: str, destination: str) -> None:
    if target := _link_target(source):
        posix.symlink(target, destination)
    else:
        with io.FileIO(source) as old, io.BufferedWriter(io.FileIO(destination, "w")) as new:
            shutil.copyfileobj(old, new)


class Overlay:
    """A `path` is as the program gave it, `real` is that resolved, and `place` has the content."""

    def __init__(self, folder: Path) -> None:
        self.diverted: set[str] = set()
        self._folder, self._project = os.path.realpath(folder), os.getcwd()
        self._inductor = os.path.join(os.path.realpath(tempfile.gettempdir()), "torchinductor_")

    def to_read(self, path: Any, follows: bool = True) -> Any:
        is_anything_diverted = posix.access(f"{self._folder}/links", os.F_OK)
        return self._find(path, follows)[1] if is_anything_diverted else path

    def to_open(self, path: Any, flags: int, always: bool = False) -> Any:
        """With `always`, even a new file is diverted."""
        follows = not flags & (os.O_EXCL | os.O_NOFOLLOW)
        if not flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
            return self.to_read(path, follows)
        real, place = self._find(path, follows)
        kind = _kind(held := self._place(real))
        opens = kind == S_IFREG and not flags & os.O_EXCL if kind else flags & os.O_CREAT
        if not opens or not self._has_folder(real) or _is_within(real, self._folder):
            return place  # a device, or an error for the caller to meet
        if not always and not real.endswith(_SHARD_INDEXES) and self._claim(real):
            return place
        content = self._prepare("files", real)
        if kind and held != content:
            _copy(os.devnull if flags & os.O_TRUNC else held, draft := self._draft())
            with suppress(FileExistsError):  # another process was first, and may have appended
                posix.link(draft, content)
            posix.unlink(draft)
        return self._point(real, content)

    def to_create(self, path: Any, always: bool = False) -> Any:
        return self.to_open(path, os.O_CREAT | os.O_EXCL, always)

    def to_make_folder(self, path: Any) -> Any:
        path = os.fsdecode(path).rstrip("/") or path
        is_checkpoint = bool(_CHECKPOINT_FOLDER.search(os.fsdecode(path)))
        return self.to_create(path, is_checkpoint and not self.is_cached(path))

    def is_diverted(self, path: Any) -> bool:
        return self._is_diverted(self._find(path)[0])

    def is_cached(self, path: Any) -> bool:
        real = self._find(path, follows=False)[0]
        given = [os.environ.get("XDG_CACHE_HOME") or "~/.cache", *map(os.getenv, _CACHE_VARIABLES)]
        caches = (self._find(os.path.expanduser(x))[0] for x in given if x)
        # A cache that holds the project, as with HF_HOME=., holds the user's files too.
        return real.startswith(self._inductor) or any(
            _is_within(real, x) and not _is_within(self._project, x) for x in caches
        )

    def is_users(self, real: str) -> bool:
        if _kind(real) not in (S_IFREG, S_IFDIR, S_IFLNK) or _is_within(real, "/proc"):
            return False
        is_made = any(_kind(self._entry("made", str(x))) for x in (real, *Path(real).parents[:-1]))
        return not (is_made or _is_within(real, self._folder) or self.is_cached(real))

    def changed_names(self, path: Any) -> list[str]:
        try:
            return posix.listdir(f"{self._folder}/links/{_digest(self._find(path)[0])}")
        except FileNotFoundError:
            return []

    def names(self, path: Any) -> list[str]:
        real, place = self._find(path)
        changed = self.changed_names(real)
        kept = {*map(os.fsdecode, posix.listdir(place))}.difference(changed)
        return [*kept, *(x for x in changed if _kind(self._place(f"{real}/{x}")))]

    def remove(self, path: Any, is_folder: bool = False) -> None:
        real, place = self._find(path, follows=False)
        remove, kind = posix.rmdir if is_folder else posix.unlink, _kind(place)
        if not kind or is_folder != (kind == S_IFDIR):
            return remove(place)  # it raises
        if is_folder and self.names(real):
            raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), path)
        if place == self._entry("files", real):
            remove(place)
        self._forget(real)

    def rename(self, source: Any, destination: Any) -> None:
        (old, old_place), (new, new_place) = (self._find(x, False) for x in (source, destination))
        kind, new_kind = _kind(old_place), _kind(new_place)
        if not kind or not self._has_folder(new) or old == new:
            return posix.rename(old_place, new_place)  # it raises, or does nothing
        if _is_within(new, old):
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL), source)
        is_checkpoint = new.endswith(_CHECKPOINT_SUFFIXES) and not self.is_cached(new)
        is_free = not (is_checkpoint or self.is_users(old) or self._holds_diverted(old))
        if is_free and self._claim(new):
            return posix.rename(old_place, new_place)
        if new_kind and S_IFDIR in (kind, new_kind):
            self.remove(new, is_folder=kind == S_IFDIR)
        content = self._prepare("files", new)
        if kind == S_IFDIR:
            posix.mkdir(self._point(new, content))
            for name in self.names(old):
                self.rename(f"{old}/{name}", f"{new}/{name}")
            return self.remove(old, is_folder=True)
        if old_place == self._entry("files", old):
            posix.rename(old_place, content)
        elif self.is_users(held := self._place(old)):
            with suppress(FileNotFoundError):
                posix.unlink(content)
            content = held  # it may be huge, and it stays where it is
        else:
            _copy(held, draft := self._draft())
            posix.rename(draft, content)
        self._point(new, content)
        self._forget(old)

    def _find(self, path: Any, follows: bool = True) -> tuple[str, Any]:
        """The real path and the place, which is `path` itself if it leads past nothing diverted."""
        text = os.fsdecode(path)
        names = (text if text.startswith("/") else f"{os.getcwd()}/{text}").split("/")[::-1]
        real, place, is_plain, links_left = "", "", True, 40
        while names:
            name = names.pop()
            if name in ("", "."):
                continue
            if name == "..":
                names += real.split("/")[-2::-1]
                real = place = ""
                continue
            link = _link_target(self._entry("links", f"{real}/{name}"))
            folder, real, place = real, f"{real}/{name}", link or f"{place}/{name}"
            is_plain = is_plain and not link
            # Those in /proc stand for file descriptors: /dev/stdout leads there.
            may_follow = (follows or names) and links_left and not real.startswith("/proc/")
            if may_follow and (target := _link_target(place)):
                names += os.path.join(f"{folder}/", target).split("/")[::-1]
                real, place, links_left = "", "", links_left - 1
        return real or "/", path if is_plain or not text else place or "/"

    def _place(self, real: str) -> str:
        return str(self._find(real, follows=False)[1])

    def _entry(self, part: str, real: str) -> str:
        folder, _, name = real.rpartition("/")
        return f"{self._folder}/{part}/{_digest(folder or '/')}/{name}"

    def _prepare(self, part: str, real: str) -> str:
        entry = self._entry(part, real)
        for folder in (f"{self._folder}/{part}", os.path.dirname(entry)):
            with suppress(FileExistsError):
                posix.mkdir(folder)
        return entry

    def _draft(self) -> str:
        return f"{self._folder}/{uuid.uuid4().hex}"

    def _point(self, real: str, content: str) -> str:
        posix.symlink(content, draft := self._draft())
        posix.replace(draft, self._prepare("links", real))
        self.diverted.add(real)
        return content

    def _forget(self, real: str) -> None:
        if self.is_users(real):
            self._point(real, self._entry("files", real))
            return
        if kind := _kind(real):
            (posix.rmdir if kind == S_IFDIR else posix.unlink)(real)
        with suppress(FileNotFoundError):
            posix.unlink(self._entry("links", real))
        self.diverted.discard(real)

    def _claim(self, real: str) -> bool:
        """Whether the run may write there for real. It is marked first, for other processes."""
        if self._is_diverted(real):
            return False
        if _kind(real):
            return not self.is_users(real)
        if not _is_within(real, self._folder):
            io.FileIO(self._prepare("made", real), "w").close()
        return True

    def _has_folder(self, real: str) -> bool:
        return _kind(self._place(os.path.dirname(real))) == S_IFDIR

    def _is_diverted(self, real: str) -> bool:
        return self._place(real) != real

    def _holds_diverted(self, real: str) -> bool:
        inner = self.names(real) if _kind(real) == S_IFDIR and not self._is_diverted(real) else ()
        return self._is_diverted(real) or any(self._holds_diverted(f"{real}/{x}") for x in inner)
