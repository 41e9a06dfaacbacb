#!/usr/bin/env python3
"""Times this checkout beside another, such as the last release, on the rows of workloads.csv.

Both run in one process, in turns, on the same buffers. A ratio is the other's time over ours.
"""

import importlib
import os
import re
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import common

OWN_MODULES = re.compile(r"(fusegraph|workloads|operators|cliffs|common)(\.|$)")


def import_checkout(root, library):
    """The checkout's own package and workloads, apart from any other's."""
    for name in [name for name in sys.modules if OWN_MODULES.match(name)]:
        del sys.modules[name]
    os.environ["FUSEGRAPH_LIBRARY"] = os.path.abspath(library)
    sys.path[:0] = [str(root / "python"), str(root / "tests" / "bench")]
    native = importlib.import_module("fusegraph._native")
    for name in native._SIGNATURES:  # each is looked up at its first use
        getattr(native.fg, name)
    return importlib.import_module("fusegraph"), importlib.import_module("workloads")


def prepare(side, row, options):
    fusegraph, workloads = side
    workload = workloads.build(row, fusegraph.Context(threads=options.threads))
    return workload, fusegraph.Plan(workload.graph, device=options.device, verification="off")


def main():
    parser = common.parser(__doc__)
    parser.add_argument("other", type=Path, help="a checkout with build/libfusegraph.so")
    parser.add_argument("--set", action="append", help="repeatable (default: all that both have)")
    parser.add_argument("--seconds", type=float, help="for each side (CPU: 0.3, GPU: 0.03)")
    options = common.parse(parser)
    on_cpu = options.device == "cpu"
    theirs = import_checkout(options.other.resolve(), options.other / "build" / "libfusegraph.so")
    ours = import_checkout(common.ROOT, options.library)
    rows = [row for row in ours[1].read_rows() if (row.device == "cpu") == on_cpu]
    sets = options.set or {row.set for row in theirs[1].read_rows()}
    rows = [row for row in rows if row.set in sets]
    with ThreadPoolExecutor(1 if on_cpu else options.threads) as pool:
        prepared = [[pool.submit(prepare, s, row, options) for s in (theirs, ours)] for row in rows]
        import peers
        import runtime
        import timing

        device = runtime.start(options.device, options.threads)
    timer = timing.time_on_cpu if on_cpu else timing.time_on_gpu
    ratios = {}
    for row in rows:
        (_, other), (workload, plan) = (each.result() for each in prepared.pop(0))
        tensors = peers.draw_inputs(workload, device)
        tensors |= {name: runtime.empty(t, device) for name, t in workload.graph.outputs.items()}
        calls = {"theirs": peers.bind(other, tensors), "ours": peers.bind(plan, tensors)}
        times = timer(calls, options.seconds or (0.3 if on_cpu else 0.03))
        ratios.setdefault(row.set, []).append(times["theirs"] / times["ours"])
        figures = f"{times['theirs']:9.1f} {times['ours']:9.1f} {ratios[row.set][-1]:5.2f}"
        print(f"{row.set:12}{row!s:58}{figures}", flush=True)
    for name, each in ratios.items():
        print(
            f"{name}: geometric mean {statistics.geometric_mean(each):.3f}, least {min(each):.2f}"
        )


if __name__ == "__main__":
    main()
