"""Where the shapes of a DataLoader's batches come from, which is not where they are uploaded."""

import contextlib
import functools
import inspect
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves
from torch.utils.data.dataloader import DataLoader, _BaseDataLoaderIter

from ..._caller import is_users, user_line
from ..findings import Site

_MOST_WRAPPERS = 4


class Collator(NamedTuple):
    site: Site  # the user's collate function, or else the line that made its DataLoader
    can_round_up: bool  # it has pad_to_multiple_of, as those of transformers and TRL do


def _collator(function: Any) -> Collator:
    """Through any wrappers that a library has put around the function."""
    for _ in range(_MOST_WRAPPERS):
        code = getattr(inspect.unwrap(function), "__code__", None)
        code = code or getattr(type(function).__call__, "__code__", None)
        if code and is_users(code.co_filename):
            return Collator((code.co_filename, code.co_firstlineno), False)
        if hasattr(function, "pad_to_multiple_of"):
            return Collator(user_line(), True)
        inner = (getattr(function, x, None) for x in ("func", "data_collator", "collate_fn"))
        if (function := next(filter(None, inner), None)) is None:
            break
    return Collator(user_line(), False)


def _tensors(batch: Any) -> list[torch.Tensor]:
    leaves = tree_leaves(dict(batch) if isinstance(batch, Mapping) else batch)
    return [x for x in leaves if isinstance(x, torch.Tensor)]


class BatchLog:
    def __init__(self) -> None:
        self._collators: dict[tuple[torch.dtype, tuple[int, ...]], Collator] = {}

    def origin(self, uploaded: torch.Tensor) -> Collator | None:
        return self._collators.get((uploaded.dtype, tuple(uploaded.shape)))

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        loader: Any = DataLoader
        iterator: Any = _BaseDataLoaderIter
        make, start, advance = loader.__init__, iterator.__init__, iterator.__next__

        @functools.wraps(make)
        def made(own: Any, *args: Any, **kwargs: Any) -> None:
            make(own, *args, **kwargs)
            own._ponte_collator = _collator(own.collate_fn)

        def started(own: Any, source: Any) -> None:
            own._ponte_collator = getattr(source, "_ponte_collator", None)
            start(own, source)

        def advanced(own: Any) -> Any:
            batch = advance(own)
            if collator := getattr(own, "_ponte_collator", None):
                self._collators.update(
                    {(x.dtype, tuple(x.shape)): collator for x in _tensors(batch)}
                )
            return batch

        loader.__init__, iterator.__init__, iterator.__next__ = made, started, advanced
        try:
            yield
        finally:
            loader.__init__, iterator.__init__, iterator.__next__ = make, start, advance
