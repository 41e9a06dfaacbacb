"""The rows of workloads.csv, as graphs.

A convolution's shape gives batch n, channels c, filters k, image side h, filter side r, stride s,
pad p, groups g and, unless it is 2, the number of spatial axes d. A `block` is convolution, bias,
batchnorm and ReLU; in i8 it is convolution, bias, ReLU and requantisation. A scan's shape is its
sizes, then any of axisN, exclusive, reverse, values (no indices) and fused, which stands for
sqrt(cumsum(exp(x + b))). A network's shape is its batch. `batchnorm_train` has a ReLU after it, and
`batchnorm_backward` that ReLU's gradient before it. A selective scan's shape is its batch, length,
channels and states.
"""

import csv
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import cliffs
import fusegraph
import operators

GRAPHS = Path(__file__).resolve().parents[2] / "graphs"
LAYOUTS = {"nchw": "channels_first", "nhwc": "channels_last"}
BATCHNORM = ("scale", "shift", "mean", "variance")


@dataclass(frozen=True)
class Row:
    device: str
    set: str
    kind: str
    dtype: str
    layout: str
    shape: str

    def __str__(self):
        return f"{self.kind} {self.dtype} {self.layout} {self.shape}"


def read_rows():
    with Path(__file__).with_name("workloads.csv").open(newline="") as file:
        rows = [Row(**fields) for fields in csv.DictReader(file)]
    return rows + [Row("cpu", "cliffs", op, "f32", "nchw", shape) for op, shape in cliffs.BY_ROW]


class Convolution:
    def __init__(self, row, context):
        sizes = {"d": 2} | {word[0]: int(word[1:]) for word in row.shape.split()}
        n, c, k, h, r, self.stride, self.pad, self.groups, self.axes = map(sizes.get, "nckhrspgd")
        self.row, self.side, self.taps = row, h, r
        self.x_shape = [n, c] + [h] * self.axes
        self.w_shape = [k, c // self.groups] + [r] * self.axes
        self.y_shape = [n, k] + [(h + 2 * self.pad - r) // self.stride + 1] * self.axes
        self.constants = self._draw_constants(k)
        self.graph = fusegraph.Graph(context=context)
        self.graph.output(getattr(self, "_" + row.kind)())

    def _draw_constants(self, k):
        random = np.random.default_rng(0)
        deviation = math.prod(self.w_shape[1:]) ** -0.5
        if self.row.dtype == "i8":
            return {
                "w": random.integers(-128, 128, self.w_shape, np.int8),
                "bias": random.integers(-1000, 1000, k, np.int32),
                "step": np.float32(deviation / 128),
            }
        drawn = {name: random.standard_normal(k, np.float32) for name in ("bias", "shift", "mean")}
        drawn |= {name: random.random(k, np.float32) + 0.5 for name in ("scale", "variance")}
        return drawn | {"w": random.standard_normal(self.w_shape, np.float32) * deviation}

    def _input(self, name, shape):
        return self.graph.input(name, shape, self.row.dtype, layout=LAYOUTS[self.row.layout])

    def _constant(self, name, dtype=None):
        return self.graph.constant(name, self.constants[name], dtype)

    def _conv(self, op, *operands, **more):
        window = {"stride": self.stride, "pad": self.pad, "groups": self.groups}
        return self.graph.node(op, *operands, **window, **more)

    def _block(self):
        node = self.graph.node
        y = self._conv("conv", self._input("x", self.x_shape), self._constant("w", self.row.dtype))
        y = node("bias", y, self._constant("bias"))
        if self.row.dtype != "i8":
            return node("relu", node("batchnorm", y, *map(self._constant, BATCHNORM)), out="y")
        y = node("mul", node("cast", y, to="f32"), self._constant("step"))
        return node("cast", node("relu", y), to="i8", out="y")

    def _backward_data(self):
        operands = self._input("dy", self.y_shape), self._constant("w", self.row.dtype)
        return self._conv("conv_backward_data", *operands, size=self.side, out="y")

    def _backward_weights(self):
        operands = self._input("dy", self.y_shape), self._input("x", self.x_shape)
        return self._conv("conv_backward_weights", *operands, kernel=self.taps, out="y")


class Scan:
    def __init__(self, row, context):
        words = row.shape.split()
        shape = [int(word) for word in words if word.isdigit()]
        self.row = row
        self.axis = next((int(word[4:]) for word in words if word.startswith("axis")), -1)
        self.exclusive, self.reverse = "exclusive" in words, "reverse" in words
        self.offsets = np.linspace(-1, 1, shape[-1], dtype=np.float32) if "fused" in words else None
        has_indices = row.kind in ("cummax", "cummin") and "values" not in words
        results = ["y", "indices"] if has_indices else ["y"]
        attributes = {"axis": self.axis, "exclusive": self.exclusive, "reverse": self.reverse}
        self.graph = graph = fusegraph.Graph(context=context)
        x = graph.input("x", shape, row.dtype)
        if self.offsets is None:
            graph.node(row.kind, x, out=results, **attributes)
        else:
            terms = graph.node("exp", graph.node("add", x, graph.constant("b", self.offsets)))
            graph.node("sqrt", graph.node(row.kind, terms, **attributes), out="y")
        graph.output(*results)


class Recurrence:
    def __init__(self, row, context):
        *sizes, axis = row.shape.split()
        self.row, self.axis = row, int(axis.removeprefix("axis"))
        self.graph = graph = fusegraph.Graph(context=context)
        operands = [graph.input(name, list(map(int, sizes)), row.dtype) for name in "ab"]
        graph.output(graph.node("recurrence", *operands, axis=self.axis, out="y"))


class SelectiveScan:
    def __init__(self, row, context):
        names = "batch", "length", "channels", "states"
        self.row = row
        self.graph = fusegraph.Graph.load(
            GRAPHS / "selective_scan.yaml",
            dims=dict(zip(names, map(int, row.shape.split()), strict=True)),
            dtype=row.dtype,
            allow_missing_data=True,
            context=context,
        )
        self.graph.fill_random()


class BatchNorm:
    def __init__(self, row, context):
        self.row, self.shape = row, [int(word) for word in row.shape.split()]
        self.graph = fusegraph.Graph(context=context)
        self.graph.output(*getattr(self, "_" + row.kind)())

    def _images(self, name):
        return self.graph.input(name, self.shape, self.row.dtype, layout=LAYOUTS[self.row.layout])

    def _parameters(self, *names):
        return [self.graph.input(name, self.shape[1:2], "f32") for name in names]

    def _batchnorm_train(self):
        operands = self._images("x"), *self._parameters(*BATCHNORM)
        results = ["n", "batch_mean", "inverse_std", "new_mean", "new_variance"]
        self.graph.node("batchnorm_train", *operands, out=results)
        return self.graph.node("relu", "n", out="y"), *results[1:]

    def _batchnorm_backward(self):
        """As MIOpen does, it works the ReLU's operand out again from x."""
        node = self.graph.node
        dy, x = self._images("dy"), self._images("x")
        scale, shift, mean, inverse = self._parameters("scale", "shift", "mean", "inverse_std")
        n = x
        for op, each in (("sub", mean), ("mul", inverse), ("mul", scale), ("add", shift)):
            n = node(op, n, node("reshape", each, shape=[-1, 1, 1]))
        dn = node("activation_backward", dy, n, of="relu")
        results = ["y", "dscale", "dshift"]
        node("batchnorm_backward", dn, x, scale, mean, inverse, out=results)
        return results


class Network:
    """One of graphs/, with the weights of a file or else seeded ones."""

    def __init__(self, row, context, weights=None):
        self.row = row
        self.graph = fusegraph.Graph.load(
            GRAPHS / f"{row.kind}.yaml",
            dims={"batch": int(row.shape)},
            weights=weights,
            dtype=row.dtype,
            allow_missing_data=weights is None,
            context=context,
        )
        self.graph.fill_random()


def build(row, context):
    if row.set == "cliffs":
        return cliffs.Cliff(row)
    if row.kind in operators.KINDS:
        return operators.KINDS[row.kind](row, context)
    if "cum" in row.kind:
        return Scan(row, context)
    if row.kind.startswith("batchnorm"):
        return BatchNorm(row, context)
    if row.kind in ("recurrence", "selective_scan"):
        return (Recurrence if row.kind == "recurrence" else SelectiveScan)(row, context)
    if row.kind in ("block", "backward_data", "backward_weights"):
        return Convolution(row, context)
    return Network(row, context)
