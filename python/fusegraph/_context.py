"""Contexts, and the devices that they find."""

from __future__ import annotations

import ctypes
import functools
import logging
from ctypes import byref
from dataclasses import dataclass

from . import _native
from ._native import Handle, PathLike, choose, decode, encode, fg, record, sized

_CPU_FEATURES = ("avx2", "avx512", "vnni", "bf16", "amx", "neon", "dotprod", "i8mm")
_LEVELS = {1: logging.WARNING, 2: logging.INFO}


def _forward_log(_user: int | None, level: int, message: bytes) -> None:
    logging.getLogger("fusegraph").log(_LEVELS.get(level, logging.DEBUG), "%s", decode(message))


_LOG = _native.Log(_forward_log)


@dataclass(frozen=True)
class Device:
    """A device, or with `missing` set, why a back end cannot be used."""

    name: str
    target: str
    product: str
    missing: str
    peak_bytes_per_second: float


class Context:
    """Threads, devices and the cache that graphs and plans share.

    `threads` of 0 means one for each processor. `cache` names an SQLite database; without it
    nothing is written. `masked_features` are any of avx2, avx512, vnni, bf16, amx, neon, dotprod
    and i8mm.
    """

    def __init__(
        self,
        *,
        threads: int = 0,
        cache: PathLike | None = None,
        cache_limit: int = 0,
        masked_features: tuple[str, ...] = (),
    ) -> None:
        mask = sum({1 << choose("a feature", name, _CPU_FEATURES) for name in masked_features})
        options = sized(
            _native.ContextOptions,
            log=_LOG,
            threads=threads,
            masked_cpu_features=mask,
            cache_path=encode(cache),
            cache_limit=cache_limit,
        )
        self._handle = Handle(fg.context_destroy, fg.context_create, byref(options))

    def devices(self) -> list[Device]:
        found: list[Device] = []
        visit = _native.VisitDevice(lambda _, info: found.append(record(Device, info.contents)))
        fg.device_list(self._handle, visit, None)
        return found


def default_cache_path() -> str | None:
    """The cache that the command uses; None if there is no home folder."""
    room = ctypes.create_string_buffer(4096)
    return decode(fg.default_cache_path(room, len(room))) or None


@functools.cache
def default_context() -> Context:
    """The context of calls that name none."""
    return Context()


def context_handle(context: Context | None) -> Handle:
    return (context or default_context())._handle


def devices() -> list[Device]:
    """Every device, and every back end that is missing."""
    return default_context().devices()


def version() -> str:
    return decode(fg.version())
