"""The `cliffs` set: ordinary problems at odd shapes, on one CPU thread, against PyTorch.

Every tensor is f32 and channels first. A row with subnormal weights has no peer but ourselves: it
is timed against twice our time with normal weights.
"""

import math
from dataclasses import dataclass, field

import numpy as np

import fusegraph

SUBNORMAL = 1e-40
ALLOWED_SLOWDOWN = 2


@dataclass(frozen=True)
class Problem:
    op: str
    x: tuple
    w: tuple = ()
    attributes: dict = field(default_factory=dict)
    subnormal: float = 0  # the share of the weights that are
    whole: str = ""  # "filters" or "channels", if all the weights of some are

    def __str__(self):
        words = ["x".join(map(str, shape)) for shape in (self.x, self.w) if shape]
        words += [f"{name[0]}{value}" for name, value in self.attributes.items()]
        words += [f"{self.subnormal:.0%} subnormal {self.whole}".strip()] * bool(self.subnormal)
        return " ".join(words)


IMAGE = (1, 64, 112, 112)
PROBLEMS = [
    Problem("conv_transpose", (1, 320, 96), (320, 1, 640), {"stride": 160}),
    Problem("reduce_mean", IMAGE, attributes={"axes": 1}),
    Problem("reduce_max", IMAGE, attributes={"axes": 1}),
    Problem("reduce_mean", IMAGE, attributes={"axes": 3}),
    Problem("reduce_max", IMAGE, attributes={"axes": 3}),
    Problem("global_avg_pool", (1, 3, 512, 512)),
    Problem("max_pool", (1, 1, 512, 512), attributes={"kernel": 9, "stride": 1, "pad": 4}),
    Problem("avg_pool", (1, 3, 512, 512), attributes={"kernel": 2, "stride": 2}),
    Problem("linear", (1, 1_000_000), (2, 1_000_000)),
    Problem(
        "conv_transpose", (1, 64, 56, 56), (64, 1, 4, 4), {"stride": 2, "pad": 1, "groups": 64}
    ),
    Problem("conv", (1, 3, 512, 512), (3, 3, 1, 1)),
    Problem("conv", (1, 64, 56, 56), (128, 64, 1, 1)),
    Problem("conv", IMAGE, (64, 1, 3, 3), {"pad": 1, "groups": 64}),
    Problem("conv", (1, 1, 512, 512), (1, 1, 5, 5), {"pad": 2}),
    Problem("conv", (1, 64, 56, 56), (128, 64, 1, 1), subnormal=1),
    Problem("conv", (1, 64, 28, 28), (64, 64, 3, 3), {"pad": 1}, subnormal=1),
    Problem("conv", (1, 64, 28, 28), (64, 64, 3, 3), {"pad": 1}, subnormal=0.1),
    Problem("conv", IMAGE, (64, 1, 3, 3), {"pad": 1, "groups": 64}, subnormal=0.1),
    Problem("linear", (8, 512), (512, 512), subnormal=0.1),
    Problem("conv", (1, 64, 56, 56), (128, 64, 1, 1), subnormal=0.2, whole="filters"),
    Problem("conv", (1, 64, 28, 28), (64, 64, 3, 3), {"pad": 1}, subnormal=0.2, whole="channels"),
]
BY_ROW = {(each.op, str(each)): each for each in PROBLEMS}


def _graph(problem, weights):
    graph = fusegraph.Graph(context=fusegraph.Context(threads=1))
    operands = [graph.input("x", problem.x)] + [graph.constant("w", w) for w in weights]
    graph.output(graph.node(problem.op, *operands, **problem.attributes, out="y"))
    return graph


def _pytorch(problem, x, *w):
    import torch.nn.functional as F

    names = {"pad": "padding", "kernel": "kernel_size", "axes": "dim"}
    settings = {names.get(name, name): value for name, value in problem.attributes.items()}
    if problem.op.startswith("reduce"):
        return (x.mean if problem.op == "reduce_mean" else x.amax)(**settings, keepdim=True)
    if problem.op == "global_avg_pool":
        return F.adaptive_avg_pool2d(x, 1)
    name = problem.op if problem.op == "linear" else f"{problem.op}{x.dim() - 2}d"
    return getattr(F, name)(x, *w, **settings)


class Cliff:
    threads = 1

    def __init__(self, row):
        self.row, self.problem = row, BY_ROW[row.kind, row.shape]
        random, shape = np.random.default_rng(0), self.problem.w
        drawn = random.standard_normal(shape, np.float32)
        self.normal = [drawn * math.prod(shape[1:]) ** -0.5] * bool(shape)
        kept = {"filters": [0], "channels": [1]}.get(self.problem.whole, range(len(shape)))
        draws = random.random([size if axis in kept else 1 for axis, size in enumerate(shape)])
        tiny = draws < self.problem.subnormal
        self.weights = [np.where(tiny, drawn * np.float32(SUBNORMAL), w) for w in self.normal]
        self.graph = _graph(self.problem, self.weights)

    def peers(self, inputs, outputs):
        import torch

        import peers

        x, weights = inputs["x"], [torch.from_numpy(w) for w in self.weights]
        exact = _pytorch(self.problem, x.double(), *(w.double() for w in weights))
        if not self.problem.subnormal:
            rivals = {"PyTorch": lambda: _pytorch(self.problem, x, *weights)}
            return peers.Peers(rivals, expected=[exact])
        plan = fusegraph.Plan(_graph(self.problem, self.normal), device="cpu")
        rivals = {"normal weights, twice": peers.bind(plan, inputs | outputs)}
        return peers.Peers(rivals, scale=ALLOWED_SLOWDOWN, expected=[exact])
