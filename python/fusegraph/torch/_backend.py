"""The back end: keeps a program for each set of sizes, and its plans while the weights stay."""

from __future__ import annotations

import collections
import logging
import operator
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from ._program import Program
from ._watch import Watch

_KEPT_SIZES = 64
_RESTLESS = 3  # a weight that changes before so many calls in a row is no longer packed
_address = torch._C._data_address  # the storage's; unlike data_ptr(), it does not count as a write
_requires_grad = operator.attrgetter("requires_grad")
_log = logging.getLogger("fusegraph")


def _picker(places: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """itemgetter is much the quickest, but gives a sequence only for two places or more."""
    if len(places) > 1:
        return operator.itemgetter(*places)
    return lambda items: [items[i] for i in places]


class _Sized:
    """A program with its plans. Modules of one class share it, each with weights of its own."""

    def __init__(
        self, program: Program, weights: Sequence[int], options: Mapping[str, Any]
    ) -> None:
        self._program, self._options = program, options
        held = len(program.held)
        self._weights = {*range(held), *(held + i for i in weights)}
        self._lock = threading.Lock()
        self._divide()

    def _divide(self) -> None:
        self._watched = self._program.divide(self._weights)
        self._pick = _picker(self._watched)
        self._built: dict[tuple[int, ...], tuple[Watch, Callable[..., Any]]] = {}
        self._latest: tuple[int, ...] = ()
        self._streaks: collections.Counter[int] = collections.Counter()

    def _find(self, operands: Sequence[Any]) -> Callable[..., Any]:
        weights = self._pick(operands)
        if not (function := self._latest_function(weights)):
            self._latest = (*map(_address, weights), *map(torch.Tensor.storage_offset, weights))
            function = self._latest_function(weights)
        if not function:
            return self._build(operands, weights)
        self._streaks.clear()
        return function

    def _latest_function(self, weights: Sequence[Any]) -> Callable[..., Any] | None:
        watch, function = self._built.get(self._latest, (None, None))
        return function if watch and watch.holds(weights) else None

    def _build(self, operands: Sequence[Any], weights: Sequence[Any]) -> Callable[..., Any]:
        watch, _ = self._built.get(self._latest, (None, None))
        changed = set(watch.changes(weights)) if watch else set()
        for other, (other_watch, _) in list(self._built.items()):
            if lost := other_watch.losses():
                changed.update(lost)
                del self._built[other]
        self._built.pop(self._latest, None)
        self._streaks.update(self._watched[i] for i in changed)
        if restless := {i for i, count in self._streaks.items() if count >= _RESTLESS}:
            _log.info("%d weights keep changing, and are now read at each call", len(restless))
            self._weights -= restless
            self._divide()
            return self._find(operands)
        function = self._program.build(operands, self._options)
        self._built[self._latest] = Watch(weights), function
        return function

    def can_run(self, arguments: Sequence[Any]) -> bool:
        """Writes are made at the end, which an argument that shares their memory would notice."""
        if not self._program.writes:
            return True
        operands = (*self._program.held, *arguments)
        storages = [torch._C._storage_address(x) if torch.is_tensor(x) else 0 for x in operands]
        return all(storages.count(storages[i]) == 1 for i in self._program.writes)

    def __call__(self, arguments: Sequence[Any]) -> Any:
        operands = (*self._program.held, *arguments)
        with self._lock:
            function = self._find(operands)
        return function(operands)


class _Compiled:
    def __init__(self, traced: Any, examples: Sequence[Any], options: Mapping[str, Any]) -> None:
        self._traced, self._options = traced, options
        self._tensors = [i for i, x in enumerate(examples) if isinstance(x, torch.Tensor)]
        self._numbers = [i for i, x in enumerate(examples) if not isinstance(x, torch.Tensor)]
        self._weights = [i for i in self._tensors if _is_weight(examples[i])]
        self._data = sorted({*self._tensors} - {*self._weights})
        self._sized: dict[tuple[Any, ...], _Sized | None] = {}
        self._lock = threading.Lock()
        tensors = [*(examples[i] for i in self._tensors), *traced.parameters()]
        self._trains = torch.is_grad_enabled() and any(map(_requires_grad, tensors))

    def _trace(self, arguments: Sequence[Any]) -> _Sized | None:
        try:
            program = Program(self._traced, arguments)
        except Exception as error:  # whatever torch.export cannot trace, PyTorch can still run
            _log.warning("a whole graph is left to PyTorch: %r", error)
            return None
        return _Sized(program, self._weights, self._options)

    def __call__(self, *arguments: Any) -> Any:
        if self._trains:
            warnings.warn(
                "fusegraph computes no gradients, so PyTorch runs this; use torch.no_grad()",
                stacklevel=2,
            )
            return self._traced(*arguments)
        # Dynamo guards the types, the devices, and the weights' shapes.
        key = (*[arguments[i] for i in self._numbers], *[arguments[i].shape for i in self._data])
        with self._lock:
            sized = self._sized.pop(key) if key in self._sized else self._trace(arguments)
            self._sized[key] = sized
            if len(self._sized) > _KEPT_SIZES:
                del self._sized[next(iter(self._sized))]
        return sized(arguments) if sized and sized.can_run(arguments) else self._traced(*arguments)


def _is_weight(example: Any) -> bool:
    """A module's parameter or buffer."""
    static = getattr(example, "_dynamo_static_input_type", None)
    return isinstance(example, torch.nn.Parameter) or bool(static)


def backend(
    traced: Any,
    examples: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """For torch.compile. `options` are keywords of Plan, such as math; every mode is the same."""
    return _Compiled(traced, examples, options or {})
