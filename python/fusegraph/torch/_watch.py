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
from torch.utils.weak import WeakIdKeyDictionary

_SAMPLES = 16
_is_marked = torch._C._is_cow_tensor
_storage = torch.Tensor.untyped_storage
_counter = itertools.count(1)
_marks = WeakIdKeyDictionary()  # for each storage, the number of its latest mark
_latest_mark = 0


def _mark(tensor: Any) -> int | None:
    """None for memory that PyTorch does not own alone, such as a mapped file's or an array's."""
    global _latest_mark
    storage = tensor.untyped_storage()
    if not storage.resizable():
        return None
    if not _is_marked(tensor) or storage not in _marks:
        with contextlib.suppress(RuntimeError):
            torch._lazy_clone(tensor.detach())
        if not _is_marked(tensor):
            return None
        _marks[storage] = _latest_mark = next(_counter)
    return int(_marks[storage])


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
        marks = list(map(_mark, tensors))
        self._marked = [mark is not None for mark in marks]
        self._samples = {i: _sample(t) for i, t in enumerate(tensors) if marks[i] is None}
        self._marks = marks
        self._storages = [weakref.ref(tensor.untyped_storage()) for tensor in tensors]
        self._offsets = {
            i: t.storage_offset() for i, t in enumerate(tensors) if not _fills_storage(t)
        }
        self._checked_at = _latest_mark

    def is_of(self, tensors: Sequence[Any]) -> bool:
        """Whether they lie where its own did. This is far quicker than taking their addresses."""
        own = map(weakref.ref.__call__, self._storages)
        return all(map(operator.is_, map(_storage, tensors), own)) and all(
            tensors[i].storage_offset() == offset for i, offset in self._offsets.items()
        )

    def changes(self, tensors: Sequence[Any]) -> list[int]:
        """Which of them have been written or replaced since."""
        changed = [
            i
            for i, sample in self._samples.items()
            if self._storages[i]() is not tensors[i].untyped_storage()
            or _sample(tensors[i]) != sample
        ]
        marked = itertools.compress(tensors, self._marked)
        # Another watch may have seen a write first, and marked the storage again.
        if self._checked_at == _latest_mark and all(map(_is_marked, marked)):
            return changed
        changed += [i for i, mark in enumerate(self._marks) if mark and _mark(tensors[i]) != mark]
        if not changed:
            self._checked_at = _latest_mark
        return changed

    def losses(self) -> list[int]:
        """Those whose memory has been released."""
        return [i for i, storage in enumerate(self._storages) if storage() is None]
