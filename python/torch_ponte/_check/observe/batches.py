"""Where the shapes of a DataLoader's batches come from, which is not where they are uploaded."""

import contextlib
import functools
import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.utils._pytree import tree_leaves
from torch.utils.data.dataloader import DataLoader, _BaseDataLoaderIter

from ..._caller import is_users, user_line
from ..findings import Site


def _definition(function: Any) -> Site | None:
    """Of the user's own function, through any wrappers that a library has put around it."""
    for _ in range(4):
        code = getattr(inspect.unwrap(function), "__code__", None)
        code = code or getattr(type(function).__call__, "__code__", None)
        if code and is_users(code.co_filename):
            return code.co_filename, code.co_firstlineno
        inner = (getattr(function, x, None) for x in ("func", "data_collator", "collate_fn"))
        if (function := next(filter(None, inner), None)) is None:
            break
    return None


def _tensors(batch: Any) -> list[torch.Tensor]:
    leaves = tree_leaves(dict(batch) if isinstance(batch, Mapping) else batch)
    return [x for x in leaves if isinstance(x, torch.Tensor)]


class BatchLog:
    def __init__(self) -> None:
        self._sites: dict[tuple[torch.dtype, tuple[int, ...]], Site] = {}

    def origin(self, uploaded: torch.Tensor) -> Site | None:
        """The user's collate function, or else the line that made its DataLoader."""
        return self._sites.get((uploaded.dtype, tuple(uploaded.shape)))

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        loader: Any = DataLoader
        iterator: Any = _BaseDataLoaderIter
        make, start, advance = loader.__init__, iterator.__init__, iterator.__next__

        @functools.wraps(make)
        def made(own: Any, *args: Any, **kwargs: Any) -> None:
            make(own, *args, **kwargs)
            own._ponte_site = _definition(own.collate_fn) or user_line()

        def started(own: Any, source: Any) -> None:
            own._ponte_site = getattr(source, "_ponte_site", None)
            start(own, source)

        def advanced(own: Any) -> Any:
            batch = advance(own)
            if site := getattr(own, "_ponte_site", None):
                self._sites.update({(x.dtype, tuple(x.shape)): site for x in _tensors(batch)})
            return batch

        loader.__init__, iterator.__init__, iterator.__next__ = made, started, advanced
        try:
            yield
        finally:
            loader.__init__, iterator.__init__, iterator.__next__ = make, start, advance
