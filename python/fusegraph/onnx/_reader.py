"""Walks an ONNX model: folds what is constant, and hands the rest to the operators."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .._native import Error
from .._tensors import short_name
from ._draft import SETTINGS, Draft, Value, unsupported
from ._operators import HANDLERS, Call

OLDEST_OPSET = 7  # before it, broadcasting had other rules
_STANDARD_DOMAINS = ("", "ai.onnx")
# Exporters apply these to shapes, where they fold away, so an unknown input does not condemn them.
_SHAPE_ARITHMETIC = {
    "Shape",
    "Size",
    "Gather",
    "Slice",
    "ConstantOfShape",
    "Equal",
    "Where",
    "Range",
}
_NOT_FOLDED = re.compile("Random.*|Bernoulli|Multinomial|If|Loop|Scan")


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    values = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    return {k: value.decode() if isinstance(value, bytes) else value for k, value in values.items()}


def _dtype(info: onnx.ValueInfoProto) -> np.dtype[Any]:
    return np.dtype(helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type))


class Reader:
    def __init__(self, model: onnx.ModelProto, dims: Mapping[str, int]) -> None:
        self.model, self.dims, self.draft = model, dims, Draft()
        versions = [each.version for each in model.opset_import if each.domain in _STANDARD_DOMAINS]
        self.opset = max(versions, default=0)
        self.values: dict[str, Value] = {}
        self.problems: list[str] = []
        self.dims_met: set[str] = set()
        self.read_names = {name for node in model.graph.node for name in node.input}
        self.read_names |= {output.name for output in model.graph.output}

    def _size(self, owner: str, axis: int, dim: Any) -> tuple[int, ...]:
        """Only a first axis keeps its name: padding and pooling are worked out for the others."""
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            return (dim.dim_value,) * len(SETTINGS)
        name = re.sub(
            r"\W+|^(?=\d)", "_", dim.dim_param or (f"{owner}_{axis}" if axis else "batch")
        )
        self.dims_met.add(name)
        if axis == 0:
            size = self.dims.get(name, 1)
            other = max([size, *(values[1] for values in self.draft.dims.values())]) + 5
            return self.draft.dims.setdefault(name, (size, other))
        if name in self.draft.dims:
            return self.draft.dims[name]
        if name not in self.dims:
            raise unsupported(f"axis {axis} of '{owner}' needs a size: give one for '{name}'")
        return (self.dims[name],) * len(SETTINGS)

    def _read_input(self, info: onnx.ValueInfoProto) -> None:
        if not info.type.tensor_type.HasField("shape"):
            raise unsupported(f"the input '{info.name}' is not a tensor of known rank")
        short_name(info.name, _dtype(info).name)
        sizes = [
            self._size(info.name, *each) for each in enumerate(info.type.tensor_type.shape.dim)
        ]
        shapes = tuple(tuple(size[setting] for size in sizes) for setting in SETTINGS)
        self.values[info.name] = Value(info.name, _dtype(info), shapes)
        self.draft.inputs.append(self.values[info.name])

    def _fold(self, node: onnx.NodeProto, inputs: Sequence[Value]) -> list[Value]:
        from onnx.reference import ReferenceEvaluator  # slow to import, and often not needed

        evaluator = ReferenceEvaluator(node, opsets={node.domain: self.opset})
        settings = SETTINGS[:1] if all(value.is_fixed for value in inputs) else SETTINGS
        given = {name: self.values[name].arrays or () for name in node.input if name}
        try:
            runs = [evaluator.run(None, {k: v[s] for k, v in given.items()}) for s in settings]
        except Exception as error:  # the evaluator raises whatever NumPy does
            raise unsupported(f"its constant inputs could not be folded: {error}") from error
        return [Value.of(name, *arrays) for name, *arrays in zip(node.output, *runs, strict=False)]

    def _convert(self, node: onnx.NodeProto) -> list[Value]:
        inputs = [self.values[name] if name else None for name in node.input]
        call = Call(self.draft, self.opset, node.output[0], inputs, _attributes(node))
        if node.op_type == "Constant" and "value" in call.attributes:
            return [Value.of(call.name, numpy_helper.to_array(call.attributes["value"]))]
        if node.op_type == "Shape":
            part = slice(call.get("start"), call.get("end"))
            return [Value.of(call.name, *(np.array(s[part], np.int64) for s in call[0].shapes))]
        if node.op_type == "Size":
            return [Value.of(call.name, *(np.array(math.prod(s)) for s in call[0].shapes))]
        is_constant = all(value.arrays is not None for value in call.operands)
        if is_constant and node.op_type != "Identity" and not _NOT_FOLDED.fullmatch(node.op_type):
            return self._fold(node, call.operands)
        if node.op_type not in HANDLERS:
            raise unsupported("fusegraph has no such operator")
        if extra := self.read_names.intersection(filter(None, node.output[1:])):
            raise unsupported(f"its further output '{min(extra)}' cannot be computed")
        return [HANDLERS[node.op_type](call)]

    @functools.cached_property
    def _inferred(self) -> dict[str, onnx.ValueInfoProto]:
        graph = onnx.shape_inference.infer_shapes(self.model, data_prop=True).graph
        return {info.name: info for info in graph.value_info}

    def _stand_in(self, name: str) -> None:
        """Gives a refused node's output ONNX's shape for it, so that its readers can be judged."""
        info = self._inferred.get(name)
        if info is None or not info.type.tensor_type.HasField("shape"):
            return
        sizes = [
            (dim.dim_value,) * len(SETTINGS)
            if dim.HasField("dim_value")
            else self.draft.dims.get(dim.dim_param, ())
            for dim in info.type.tensor_type.shape.dim
        ]
        if all(sizes):
            shapes = tuple(tuple(size[setting] for size in sizes) for setting in SETTINGS)
            self.values[name] = Value(name, _dtype(info), shapes)

    def _read_node(self, node: onnx.NodeProto) -> None:
        try:
            if node.domain not in _STANDARD_DOMAINS:
                raise unsupported(f"the domain '{node.domain}' is not supported")
            if all(name in self.values for name in node.input if name):
                self.values |= zip(node.output, self._convert(node), strict=False)
                return
            if node.op_type not in HANDLERS.keys() | _SHAPE_ARITHMETIC:
                raise unsupported("fusegraph has no such operator")
        except (
            Error,
            ValueError,
            IndexError,
            TypeError,
        ) as error:  # the last three: a malformed node
            self.problems.append(f"{node.op_type} '{node.name or node.output[0]}': {error}")
        for name in node.output:
            self._stand_in(name)

    def _read_output(self, name: str) -> None:
        if name not in self.values:
            raise unsupported(f"nothing computes the output '{name}'")
        value = self.values[name]
        if value not in self.draft.producers or value in self.draft.outputs.values():
            value = self.draft.add(name, "identity", value)
        self.draft.outputs[name] = value

    def _needed_nodes(self) -> list[onnx.NodeProto]:
        needed, nodes = {output.name for output in self.model.graph.output}, []
        for node in reversed(self.model.graph.node):
            if needed.intersection(node.output):
                needed.update(filter(None, node.input))
                nodes.append(node)
        return nodes[::-1]

    def read(self) -> Draft:
        graph = self.model.graph
        if self.opset < OLDEST_OPSET:
            raise unsupported(
                f"the model's opset is {self.opset}; the oldest read is {OLDEST_OPSET}"
            )
        for tensor in graph.initializer:
            self.values[tensor.name] = Value.of(tensor.name, numpy_helper.to_array(tensor))
        for info in graph.input:
            if info.name not in self.values:
                self._read_input(info)
        if unknown := self.dims.keys() - self.dims_met:
            raise Error(f"no size is named '{min(unknown)}'; there are {sorted(self.dims_met)}")
        for node in self._needed_nodes():
            self._read_node(node)
        if self.problems:
            raise unsupported("\n  ".join(["these nodes cannot be converted:", *self.problems]))
        for output in graph.output:
            self._read_output(output.name)
        return self.draft
