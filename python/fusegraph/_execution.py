"""One thread's use of a plan."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Mapping
from ctypes import byref, c_double, c_void_p
from dataclasses import dataclass
from typing import Any

from . import _native
from ._graph import tensors_of
from ._native import Error, Handle, decode, encode, fg, record
from ._tensors import Tensor, View, host_memory, long_name, view


@dataclass(frozen=True)
class Comparison:
    """One result beside the reference. `worst` is a share of the error bound: above 1 is wrong."""

    step: int
    name: str
    elements: int
    wrong: int
    relative_l2: float
    worst: float


def _is_torch(tensor: object) -> bool:
    # Another thread may be halfway through importing it.
    return isinstance(tensor, getattr(sys.modules.get("torch"), "Tensor", ()))


def stream_address(stream: object, tensors: Mapping[str, Any]) -> int:
    """By default, PyTorch's current stream for PyTorch's GPU tensors, else the default stream."""
    if stream is None:
        on_gpu = (each for each in tensors.values() if _is_torch(each) and each.is_cuda)
        tensor = next(on_gpu, None)
        if tensor is None:
            return 0
        stream = sys.modules["torch"].cuda.current_stream(tensor.device)
    address = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(address, int):
        raise Error(f"stream must be an address, or PyTorch's or CuPy's stream, not {stream!r}")
    return address


def allocate_like(wanted: Tensor, inputs: Mapping[str, Any]) -> Any:
    """A PyTorch tensor beside the first such input, or else a NumPy array."""
    model = next(filter(_is_torch, inputs.values()), None)
    if model is None:
        return wanted.empty()
    dtype = getattr(sys.modules["torch"], long_name(wanted.dtype))
    return model.new_empty_strided(wanted.shape, wanted.strides, dtype=dtype)


def _release(device: int, memory: c_void_p, _plan: Handle) -> None:
    """Taking the plan keeps the device alive until now."""
    fg.device_release(device, memory)


class Execution:
    """Bindings and workspace for a plan. It belongs to one thread at a time."""

    def __init__(self, plan: Handle) -> None:
        self._handle = Handle(fg.execution_destroy, fg.execution_create, plan)
        self._plan = plan
        self._device = fg.plan_device(plan)
        self._device_name = decode(fg.device_describe(self._device).contents.name)
        self._outputs = tensors_of(fg.graph_output, fg.plan_graph(plan))
        self._tensors = tensors_of(fg.graph_input, fg.plan_graph(plan)) | self._outputs
        self._bound: dict[str, View] = {}
        self._staging: dict[str, View] = {}

    def _view(self, name: str, tensor: object) -> View:
        if name not in self._tensors:
            raise Error(f"'{name}' is not one of the inputs and outputs {list(self._tensors)}")
        given = view(name, tensor)
        given.check_like(self._tensors[name])
        if name in self._outputs and not given.writable:
            raise Error(f"the output '{name}' must be writable, aligned and not reversed")
        return given

    def _fits(self, name: str, given: View) -> bool:
        return given.device == self._device_name and given.has_strides_of(self._tensors[name])

    def _bind(self, name: str, given: View) -> None:
        if given.device != self._device_name:
            raise Error(f"'{name}' is on {given.device}, but the plan is for {self._device_name}")
        if not self._fits(name, given):
            wanted = self._tensors[name]
            raise Error(
                f"'{name}' must have strides {list(wanted.strides)} ({wanted.layout}), "
                f"not {list(given.tensor.strides)}"
            )
        fg.execution_bind(self._handle, encode(name), given.address)
        self._bound[name] = given

    def bind(self, name: str, tensor: object) -> None:
        """Uses the tensor's own memory, which must be on the plan's device and in its layout."""
        given = self._view(name, tensor)
        if given.copied:
            raise Error(f"'{name}' must be aligned, in native byte order and not reversed")
        self._bind(name, given)

    def run(self, stream: object = 0) -> None:
        """On a GPU, queues the plan on `stream`. On the CPU, returns when it is done."""
        fg.execution_run(
            self._handle, stream if type(stream) is int else stream_address(stream, {})
        )

    def wait(self, stream: object = 0) -> None:
        fg.device_wait(self._device, stream_address(stream, {}))

    def time(self, step: int | None = None, seconds: float = 0.2) -> float:
        """The median time of the plan, or of one step, in microseconds."""
        median = c_double()
        index = _native.ALL_STEPS if step is None else step
        fg.execution_time(self._handle, index, seconds, byref(median))
        return median.value

    def verify(self) -> list[Comparison]:
        """Compares every element of every step with the reference, and raises if one is wrong."""
        found: list[Comparison] = []
        visit = _native.VisitComparison(lambda _, c: found.append(record(Comparison, c.contents)))
        fg.execution_verify(self._handle, visit, None)
        return found

    def _stage(self, name: str) -> View:
        """Memory of the execution's own, for a host tensor that cannot be bound as it is."""
        wanted = self._tensors[name]
        if name not in self._staging:
            memory = c_void_p()
            fg.device_allocate(self._device, wanted.nbytes, byref(memory))
            weakref.finalize(self, _release, self._device, memory, self._plan).atexit = False
            self._staging[name] = View(wanted, memory.value or 0, self._device_name, True, None)
        return self._staging[name]

    def _upload(self, name: str, given: View) -> None:
        wanted = self._tensors[name]
        if not given.has_strides_of(wanted):
            arranged = host_memory(wanted)
            given.copy_to(arranged)
            given = arranged
        fg.device_upload(self._device, self._stage(name).address, given.address, wanted.nbytes)

    def _download(self, name: str, given: View) -> None:
        wanted = self._tensors[name]
        landing = given if given.has_strides_of(wanted) else host_memory(wanted)
        fg.device_download(self._device, landing.address, self._stage(name).address, wanted.nbytes)
        if landing is not given:
            landing.copy_to(given)

    def _call(self, tensors: Mapping[str, object], stream: int) -> None:
        """Runs on a tensor for every input and output, copying the host tensors that need it."""
        views = {name: self._view(name, tensor) for name, tensor in tensors.items()}
        if missing := [name for name in self._tensors if name not in views]:
            raise Error(f"no data was given for {missing}", _native.Status.DATA)
        staged = {
            name: given
            for name, given in views.items()
            if given.device == "cpu" and not self._fits(name, given)
        }
        for name, given in views.items():
            self._bind(name, self._stage(name) if name in staged else given)
        for name in staged.keys() - self._outputs.keys():
            self._upload(name, staged[name])
        self.run(stream)
        if staged:
            self.wait(stream)
        for name in staged.keys() & self._outputs.keys():
            self._download(name, staged[name])
