"""Notices when weights change.

A tensor's version misses writes through `.data`. So a watched storage is also marked as copy on
write, with nobody to share it. PyTorch's first write of any kind clears that, and copies nothing.
"""

from __future__ import annotations

import contextlib
import itertools
import operator
import weakref
from collections.abc import Sequence
from typing import Any

import torch

_SAMPLES = 16
_is_marked = torch._C._is_cow_tensor
_storage = torch.Tensor.untyped_storage
_counter = itertools.count(1)
_number = operator.attrgetter("_fusegraph_mark")  # of a storage's latest mark, and of no other


def _mark(tensor: Any) -> int | None:
    """None for memory that PyTorch does not own alone, such as a mapped file's or an array's."""
    storage = tensor.untyped_storage()
    if not storage.resizable():
        return None
    if not _is_marked(tensor) or not hasattr(storage, "_fusegraph_mark"):
        with contextlib.suppress(RuntimeError):
            torch._lazy_clone(tensor.detach())
        if not _is_marked(tensor):
            return None
        storage._fusegraph_mark = next(_counter)
    return int(_number(storage))


def _sample(tensor: Any) -> object:
    words = tensor.detach().reshape(-1)
    chosen = words[:: max(len(words) // _SAMPLES, 1)].contiguous().view(torch.uint8)
    return 0 if tensor.is_inference() else tensor._version, chosen.tolist()


def _fills_storage(tensor: Any) -> bool:
    """Then no tensor of its shape and strides can lie anywhere else in that storage."""
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return bool((last + 1) * tensor.itemsize == _storage(tensor).nbytes())


class Watch:
    """Some tensors as they were when it was made."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        self._marks = marks = list(map(_mark, tensors))
        self._numbers = list(filter(None, marks))
        self._samples = {i: _sample(t) for i, t in enumerate(tensors) if marks[i] is None}
        self._storages = [weakref.ref(tensor.untyped_storage()) for tensor in tensors]
        self._offsets = {
            i: t.storage_offset() for i, t in enumerate(tensors) if not _fills_storage(t)
        }

    def _unmarked_changes(self, tensors: Sequence[Any]) -> list[int]:
        return [
            i
            for i, sample in self._samples.items()
            if self._storages[i]() is not _storage(tensors[i]) or _sample(tensors[i]) != sample
        ]

    def holds(self, tensors: Sequence[Any]) -> bool:
        """Whether they are its own, unwritten. This comes before every run, so it loops in C."""
        marked = list(itertools.compress(tensors, self._marks)) if self._samples else tensors
        try:
            numbers = list(map(_number, map(_storage, marked)))
        except AttributeError:
            return False
        return (
            numbers == self._numbers
            and all(map(_is_marked, marked))
            and all(tensors[i].storage_offset() == at for i, at in self._offsets.items())
            and not self._unmarked_changes(tensors)
        )

    def changes(self, tensors: Sequence[Any]) -> list[int]:
        """Which of them have been written or replaced since."""
        marked = [i for i, mark in enumerate(self._marks) if mark and _mark(tensors[i]) != mark]
        return marked + self._unmarked_changes(tensors)

    def losses(self) -> list[int]:
        """Those whose memory has been released."""
        return [i for i, storage in enumerate(self._storages) if storage() is None]
