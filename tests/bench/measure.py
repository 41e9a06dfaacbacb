"""Checks and times one row's plans beside its peers."""

import collections

import torch

import peers
import runtime
import timing
import workloads

# Relative L2 errors. Both sides round, and networks add up the errors of their layers.
TOLERANCES = {"f32": 2e-5, "f16": 3e-3, "bf16": 2e-2, "i8": 5e-3, "i32": 0, "i64": 0}
FAST_TOLERANCE = 4e-3
NETWORK_FACTOR = 5


def tolerance(workload, math):
    allowed = TOLERANCES[workload.row.dtype]
    if math == "fast" and allowed:
        allowed = max(2 * allowed, FAST_TOLERANCE)
    return allowed * (NETWORK_FACTOR if isinstance(workload, workloads.Network) else 1)


def _error(call, outputs, expected):
    for tensor in outputs.values():
        tensor.fill_(torch.nan if tensor.is_floating_point() else -1)
    call()
    errors = map(runtime.relative_l2, outputs.values(), expected)
    return float(torch.tensor(list(errors)).max()) if expected else None


def _describe(plan):
    steps = [step for step in plan.steps if step.launches]
    counts = collections.Counter(step.solver for step in steps)
    return {
        "solvers": [name if n == 1 else f"{name} x{n}" for name, n in counts.most_common()],
        "config": steps[0].config if len(steps) == 1 else "",
        "launches": sum(step.launches for step in steps),
        "operations": sum(step.operations for step in steps),
        "bytes": sum(step.bytes for step in steps),
        "estimated_us": sum(step.estimated_us for step in steps),
    }


def measure(workload, plans, device, options):
    """One result for each plan."""
    torch.set_num_threads(getattr(workload, "threads", options.threads))
    inputs = peers.draw_inputs(workload, device)
    outputs = {name: runtime.empty(each, device) for name, each in workload.graph.outputs.items()}
    ours = [peers.bind(plan, inputs | outputs) for plan in plans]
    if not options.no_peers:
        against = peers.find(workload, inputs, outputs, options.device)
    elif isinstance(workload, workloads.Scan):
        against = peers.scan_limit(inputs["x"], outputs)
    else:
        against = peers.Peers()
    errors = [_error(call, outputs, against.expected) for call in ours]
    against.expected.clear()
    timer = timing.time_on_cpu if device.type == "cpu" else timing.time_on_gpu
    times = timer(dict(enumerate(ours)) | against.rivals | against.others, options.seconds)
    rivals = {name: times[name] * against.scale for name in against.rivals}
    peer = min(rivals, key=rivals.get, default=None)
    return [
        _describe(plan)
        | {
            "us": times[i],
            "peer": peer,
            "ratio": rivals[peer] / times[i] if peer else None,
            "peers_us": rivals | {name: times[name] for name in against.others},
            "relative_l2": error,
            "wrong": error is not None and not error <= tolerance(workload, options.math),
        }
        for i, (plan, error) in enumerate(zip(plans, errors, strict=True))
    ]
