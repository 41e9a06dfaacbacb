"""Runs a plan on PyTorch's tensors, on the caller's stream."""

from __future__ import annotations

import functools
import threading
from typing import Any

import torch

from .. import Context, Plan, Tensor, default_cache_path
from .._tensors import DTYPES, long_name

TYPE_NAMES = {getattr(torch, long_name(name)): name for name in DTYPES}
_TYPES = {name: dtype for dtype, name in TYPE_NAMES.items()}
_ALIGNMENT = 16
_LAUNCHES_A_COPY = 4  # what a copy through PyTorch costs the host, in launches of ours
_COPIED_BYTES_A_LAUNCH = 256 << 10  # a GPU copies them in a small share of a short kernel's time


@functools.cache
def _context(threads: int) -> Context:
    return Context(threads=threads, cache=default_cache_path())


def context() -> Context:
    """With as many threads as PyTorch has now, and the command's cache."""
    return _context(torch.get_num_threads())


def layout_of(tensor: Any) -> str:
    last = tensor.dim() in (4, 5) and tensor.movedim(1, -1).is_contiguous()
    return "channels_last" if last and not tensor.is_contiguous() else "channels_first"


def _arranged(tensor: Any, wanted: Tensor) -> Any:
    axes = zip(tensor.shape, tensor.stride(), wanted.strides, strict=True)
    fits = tensor.stride() == wanted.strides or all(n == 1 or a == b for n, a, b in axes)
    if fits and not tensor.is_neg() and not tensor.data_ptr() % _ALIGNMENT:
        return tensor
    return tensor.new_empty_strided(tensor.shape, wanted.strides).copy_(tensor)


def _wants_own_tensors(plan: Plan, device: Any) -> bool:
    """A GPU replays a plan as one graph only while its addresses stay, and a caller's do not.

    Copying small inputs and outputs is then cheaper than launching many kernels one by one.
    """
    tensors = [*plan.inputs.values(), *plan.outputs.values()]
    launches = sum(step.launches for step in plan.steps)
    return (
        device.type != "cpu"
        and launches > len(tensors) * _LAUNCHES_A_COPY
        and sum(tensor.nbytes for tensor in tensors) <= launches * _COPIED_BYTES_A_LAUNCH
    )


class _Lane:
    """One thread's execution for one stream."""

    def __init__(self, plan: Plan) -> None:
        self._execution, self._names = plan.execution(), [*plan.inputs, *plan.outputs]
        self._addresses = [0] * len(self._names)
        self.own: tuple[list[Any], list[Any]] | None = None

    def run(self, tensors: list[Any], stream: int) -> None:
        for i, tensor in enumerate(tensors):
            if (address := tensor.data_ptr()) != self._addresses[i]:
                self._execution.bind_address(self._names[i], address)
                self._addresses[i] = address
        self._execution.run(stream)


class Runner:
    """Takes the plan's inputs in order and at any strides, and gives its outputs."""

    def __init__(self, plan: Plan, device: Any) -> None:
        self.plan, self._device = plan, device
        self._inputs, self._outputs = list(plan.inputs.values()), list(plan.outputs.values())
        self._copies = _wants_own_tensors(plan, device)
        self._local = threading.local()

    def _allocate(self, wanted: list[Tensor]) -> list[Any]:
        return [
            torch.empty_strided(t.shape, t.strides, dtype=_TYPES[t.dtype], device=self._device)
            for t in wanted
        ]

    def _lane(self, stream: int, capturing: bool) -> _Lane:
        lanes: dict[int, _Lane] = vars(self._local).setdefault("lanes", {})
        if stream not in lanes:
            # A capture lets us allocate nothing, so one that has warmed up moves to its stream.
            lanes[stream] = lanes.popitem()[1] if capturing and lanes else _Lane(self.plan)
            lanes[stream].own = None
        return lanes[stream]

    def _run_in_own_tensors(self, lane: _Lane, inputs: tuple[Any, ...], stream: int) -> list[Any]:
        if lane.own is None:
            with torch.inference_mode(False):  # or no call outside that mode could write them
                lane.own = self._allocate(self._inputs), self._allocate(self._outputs)
        own_inputs, own_outputs = lane.own
        for own, given in zip(own_inputs, inputs, strict=True):
            own.copy_(given)
        lane.run(own_inputs + own_outputs, stream)
        return [own.clone() for own in own_outputs]

    def __call__(self, *inputs: Any) -> list[Any]:
        on_gpu = self._device.type != "cpu"
        stream = torch._C._cuda_getCurrentRawStream(self._device.index) if on_gpu else 0
        capturing = on_gpu and torch.cuda.is_current_stream_capturing()
        lane = self._lane(stream, capturing)
        if self._copies and not capturing:
            return self._run_in_own_tensors(lane, inputs, stream)
        outputs = self._allocate(self._outputs)
        lane.run([*map(_arranged, inputs, self._inputs), *outputs], stream)
        return outputs
