#!/usr/bin/env python3
"""Measures each Winograd solver's relative L2 error against float64, beside the plain product's."""

import numpy as np

import common

# isort: split
import fusegraph

ALGORITHMS = ["implicit_gemm", "winograd_fused"]
TILES = range(2, 7)
CASES = [("f32", 64), ("f32", 512), ("f16", 512)]  # f16 needs the fast math mode
SIDE, FILTERS = 60, 64  # every tile divides the side


def convolve(x, w):
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), axis=(2, 3))
    return np.einsum("nchwrs,kcrs->nkhw", windows, w, optimize=True)


def errors(dtype, channels, solvers, options):
    random, kind = np.random.default_rng(0), np.float32 if dtype == "f32" else np.float16
    x = random.standard_normal([1, channels, SIDE + 2, SIDE + 2]).astype(kind)
    w = (random.standard_normal([FILTERS, channels, 3, 3]) / (9 * channels) ** 0.5).astype(kind)
    expected = convolve(x.astype(np.float64), w.astype(np.float64))
    graph = fusegraph.Graph()
    operands = graph.input("x", x.shape, dtype), graph.constant("w", w)
    graph.output(graph.node("conv", *operands, out="y"))
    math = "default" if dtype == "f32" else "fast"
    for solver in solvers:
        plan = fusegraph.Plan(graph, device=options.device, solver=solver, math=math)
        y = plan.run({"x": x})["y"]
        yield np.linalg.norm(y - expected) / np.linalg.norm(expected)


def main():
    options = common.parse(common.parser(__doc__))
    prefix = "cpu" if options.device == "cpu" else "gpu"
    solvers = ALGORITHMS + [f"{prefix}_winograd_multipass_f{tile}" for tile in TILES]
    print(*solvers, sep=" | ")
    for dtype, channels in CASES:
        row = (f"{error:.1e}" for error in errors(dtype, channels, solvers, options))
        print(f"{dtype}, {channels} channels", *row, sep=" | ")


if __name__ == "__main__":
    main()
