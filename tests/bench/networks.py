#!/usr/bin/env python3
"""Compares the networks of graphs/ with PyTorch's, which run on the CPU.

In f32 the top five classes must be the same and the logits within 1e-4, as a relative L2 error.
In f16 the top class must be the same.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import common

# isort: split
import fusegraph
import workloads

NETWORKS = ("resnet18", "resnet50", "mobilenet_v2")
TOLERANCE = 1e-4


def parse_options():
    parser = common.parser(__doc__)
    parser.add_argument(
        "networks",
        nargs="*",
        default=NETWORKS,
        metavar="NAME[=WEIGHTS]",
        help=f"any of {', '.join(NETWORKS)}; without a .safetensors file the weights are seeded",
    )
    parser.add_argument("--photograph", type=Path, help="default: seeded noise")
    return common.parse(parser)


def read_input(photograph):
    if photograph is None:
        return np.random.default_rng(0).standard_normal([1, 3, 224, 224], np.float32)
    sys.path.insert(0, str(common.ROOT / "examples"))
    from classify import read_photograph

    return read_photograph(photograph)


def run(network, dtype, x, context, device):
    """The graph and its logits."""
    name, _, weights = network.partition("=")
    row = workloads.Row("", "", name, dtype, "nchw", "1")
    graph = workloads.Network(row, context, weights or None).graph
    given = {"x": x.astype(np.float16) if dtype == "f16" else x}
    return graph, fusegraph.Plan(graph, device=device).run(given)["logits"][0].astype(np.float32)


def top(logits, count):
    return np.argsort(-logits)[:count].tolist()


def main():
    options = parse_options()
    x, context = read_input(options.photograph), fusegraph.Context(threads=options.threads)
    with ThreadPoolExecutor(1 if options.device == "cpu" else options.threads) as pool:
        runs = {
            (network, dtype): pool.submit(run, network, dtype, x, context, options.device)
            for network in options.networks
            for dtype in ("f32", "f16")
        }
        import torch

        import runtime

        runtime.start("cpu", options.threads)
    failed = False
    for network in options.networks:
        name = network.partition("=")[0]
        model = runtime.torchvision_model(name, runs[network, "f32"].result()[0])
        expected = model(torch.from_numpy(x))[0].numpy()
        print(f"{name:13} PyTorch  top five {top(expected, 5)}")
        for dtype, count, tolerance in (("f32", 5, TOLERANCE), ("f16", 1, np.inf)):
            logits = runs[network, dtype].result()[1]
            error = np.linalg.norm(logits - expected) / np.linalg.norm(expected)
            agrees = top(logits, count) == top(expected, count) and error < tolerance
            failed |= not agrees
            verdict = "agrees" if agrees else "DIFFERS"
            print(f"{'':13} {dtype:8} top five {top(logits, 5)}  L2 {error:.1e}  {verdict}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
