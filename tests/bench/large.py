#!/usr/bin/env python3
"""Checks tensors that 32-bit offsets cannot span against PyTorch, at every element.

It needs about 40 GB of the device's memory.
"""

import sys

import torch
import torch.nn.functional as F

import common

# isort: split
import fusegraph
import runtime

PIECE = 1 << 27


def run(graph, x, options):
    plan = fusegraph.Plan(graph, device=options.device)
    y = runtime.empty(plan.outputs["y"], x.device).fill_(-1)
    plan.run({"x": x}, {"y": y})
    return y, plan.steps[0].solver


def scan(device, options):
    """One row, of integers, so that every sum must be exact."""
    x = torch.empty((1 << 32) + 1001, dtype=torch.int32, device=device).random_(-100, 101)
    graph = fusegraph.Graph()
    graph.output(graph.node("cumsum", graph.input("x", list(x.shape), "i32"), out="y"))
    y, solver = run(graph, x, options)
    wrong, carried = 0, 0
    for terms, sums in zip(x.split(PIECE), y.split(PIECE), strict=True):
        expected = terms.cumsum(0) + carried
        wrong, carried = wrong + int((sums != expected.int()).sum()), expected[-1]
    return f"cumsum over {x.numel():,} elements by {solver}", wrong


def convolution(device, options):
    shape = [2700, 64, 112, 112]
    graph = fusegraph.Graph()
    w = (torch.randn(64, 64, 3, 3) / 24).half()
    operands = (
        graph.input("x", shape, "f16", layout="channels_last"),
        graph.constant("w", w.numpy()),
    )
    graph.output(graph.node("conv", *operands, pad=1, out="y"))
    x = runtime.empty(graph.inputs["x"], device).normal_()
    y, solver = run(graph, x, options)
    wrong = 0
    for images, results in zip(x.split(100), y.split(100), strict=True):
        expected = F.conv2d(images, w.to(device), padding=1)
        wrong += int((~torch.isclose(results, expected, rtol=2e-3, atol=2e-3)).sum())
    return f"convolution of {x.numel():,} elements by {solver}", wrong


def main():
    options = common.parse(common.parser(__doc__))
    device = runtime.start(options.device, options.threads)
    failed = False
    for check in (scan, convolution):
        what, wrong = check(device, options)
        print(f"{what}: {wrong} wrong", flush=True)
        failed |= bool(wrong)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
