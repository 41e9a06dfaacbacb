#!/usr/bin/env python3
"""Times whole models, from their ONNX files, beside their peers.

A GPU's rows run in f16 against torch.compile with freezing, replayed as a CUDA graph. The CPU's run
in f32 against the faster of ONNX Runtime and OpenVINO. A ratio is the peer's time over ours.

With --dtype i8, ONNX Runtime's tools quantise each model first: dynamically if its input is tokens.
Ours may be a quarter further from f32 than ONNX Runtime's run is. A GPU's peer is then our own f16.

With --through, the peer is fusegraph itself behind ONNX Runtime or torch.compile, so a ratio is
what that costs. Those are timed by the host's clock, in f32 by default. As ONNX Runtime's calls
wait for a GPU, so do ours beside them.
"""

import contextlib
import json
import multiprocessing
import os
import queue
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

import common
import quantize

# Relative L2 errors from PyTorch in f32. A narrower type may also be twice as far off as its peer.
TOLERANCES = {"f32": 1e-4, "f16": 3e-3, "bf16": 3e-2}
QUANTIZED_ROWS = [(name, 1) for name in ("resnet50", "mobilenetv2_100", "detector", "bert")]
QUANTIZED_MARGIN = 1.25
QUEUED_US = 20_000  # of calls in a row, so that the first one's start counts little
FEWEST_QUEUED = 3


def parse_options():
    parser = common.parser(__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="NAME[:BATCH]", help="of zoo.py or timm (default: the set)")
    add("--dtype", choices=[*TOLERANCES, "i8"], help="default: f32 on the CPU, f16 on a GPU")
    add("--form", choices=quantize.FORMS, default="qdq", help="of static quantisation")
    add("--folder", type=Path, help="keeps the exported models, and reuses them")
    add("--jobs", type=int, default=1, help="rows that are prepared at once, before any is timed")
    add("--disable", action="append", default=[], help="a solver or algorithm; repeatable")
    add("--through", choices=("provider", "compile"), action="append", help="repeatable")
    add("--against-f32", action="store_true", help="the peer is our own plan in f32")
    add("--cpu-mask", default="", help="features for ours to leave unused, such as amx")
    add("--no-peers", action="store_true", help="only check and time ours")
    add("--seconds", type=float, help="of timing for each contender (CPU: 0.7, GPU: 0.05)")
    add("--json", type=Path, help="a file for the results")
    options = common.parse(parser)
    on_cpu = options.device == "cpu"
    options.dtype = options.dtype or ("f32" if on_cpu or options.through else "f16")
    options.seconds = options.seconds or (0.7 if on_cpu else 0.05)
    return options


def cpu_peers(path, x, expected, options):
    """Each peer's call and result."""
    import torch

    import runtime

    y = torch.empty_like(expected)
    precision = "f32" if options.dtype == "i8" else options.dtype
    peers = {}
    if options.dtype != "i8" or options.form != "operators":  # which OpenVINO cannot read
        peers["OpenVINO"] = runtime.openvino(path, x, precision)
        if options.dtype == "i8":  # what it keeps in floats is bf16 by default, where that is quick
            with contextlib.suppress(RuntimeError):  # on AMX it cannot for signed activations
                peers["OpenVINO with bf16"] = runtime.openvino(path, x, "bf16")
    if precision == "f32":
        peers["ONNX Runtime"] = runtime.onnx_runtime(path, x, y), y
    return peers


def gpu_peers(module, x):
    import torch

    import timing

    module = module.to(x.device, x.dtype if x.is_floating_point() else torch.float16)
    if x.dim() == 4:
        module = module.to(memory_format=torch.channels_last)
    with torch._inductor.config.patch(freezing=True):
        compiled = torch.compile(module, dynamic=False)
        y = compiled(x)
    graph = timing.capture(lambda: compiled(x), 1)
    return {"torch.compile": (lambda _keep=compiled: graph.replay(), y)}


def through_provider(path, ours):
    """Fails unless the whole model is one partition."""
    import onnxruntime
    import torch

    import fusegraph.onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads()
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    x, y = ours["x"], torch.empty_like(ours["y"])
    session = fusegraph.onnxruntime.session(path, settings, x.device.type)
    binding = session.io_binding()
    for name, tensor, bind in (("x", x, binding.bind_input), ("y", y, binding.bind_output)):
        dtype = tensor.new_empty(0, device="cpu").numpy().dtype
        bind(name, x.device.type, x.device.index or 0, dtype, tensor.shape, tensor.data_ptr())
    if x.is_cuda:
        torch.cuda.synchronize()
    return lambda _keep=y: session.run_with_iobinding(binding), y


def through_compile(module, x):
    import torch

    import fusegraph.torch

    module = module.to(x.dtype) if x.is_floating_point() else module
    compiled = torch.compile(module, backend=fusegraph.torch.backend)
    y = compiled(x)
    return lambda: compiled(x), y


def quantized(name, batch, module, x, options):
    """The paths of the f32 and the int8 file. A batch of one is calibrated, and its size opened."""
    import zoo

    source = options.folder / f"{name}_1.onnx"
    target = options.folder / f"{name}_{batch}.{options.form}.onnx"
    if not target.exists():
        source = target.with_suffix(".f32.onnx") if batch > 1 else source
        if not source.exists():
            zoo.export(module, x[:1], source)
        if x.is_floating_point():
            quantize.static(source, target, [x[:1].numpy(), x[-1:].flip(-1).numpy()], options.form)
        else:
            quantize.dynamic(source, target)
        for path in (source, target) if batch > 1 else ():
            quantize.set_batch(path, batch)
    return target.with_suffix(".f32.onnx") if batch > 1 else source, target


def plan_of(path, dtype, x, device, options):
    """A plan, and its call with its tensors."""
    import fusegraph
    import peers
    import runtime

    masked = options.cpu_mask.split(",") if options.cpu_mask else []
    context = fusegraph.Context(threads=options.threads, masked_features=masked)
    graph = fusegraph.Graph.load(path, dtype=dtype, context=context)
    plan = fusegraph.Plan(graph, device=options.device, disabled=options.disable)
    tensors = {"x": runtime.empty(graph.inputs["x"], device).copy_(x)}
    tensors["y"] = runtime.empty(graph.outputs["y"], device)
    return plan, peers.bind(plan, tensors), tensors


def run_rounded(module, dtype, x):
    """In f32, but with the weights and the input that the narrower type holds."""
    module = module.cpu().to(dtype).float()
    return module(x.to(dtype).float() if x.is_floating_point() else x)


def allowed_error(path, x, expected, errors, options):
    import torch

    import runtime

    if options.dtype != "i8":
        return max(TOLERANCES[options.dtype], 2 * min(errors.values() or [0]))
    y = torch.empty_like(expected, device="cpu")
    runtime.onnx_runtime(path, x, y)()
    return QUANTIZED_MARGIN * runtime.relative_l2(y, expected.cpu())


def prepare(name, batch, options):
    """The contenders' calls, ours first, and what is known before they are timed."""
    import runtime
    import zoo

    warnings.simplefilter("ignore")
    device = runtime.start(options.device, max(options.threads // options.jobs, 1))
    module, x = zoo.build(name, batch)
    path = options.folder / f"{name}_{batch}.onnx"
    if options.dtype == "i8":
        source, path = quantized(name, batch, module, x, options)
    elif not path.exists():
        zoo.export(module.to(device), x.to(device), path)
    expected = module.to(device)(x.to(device))
    runtime.start(options.device, options.threads)
    started = time.perf_counter()
    dtype = "f32" if options.dtype == "i8" else options.dtype
    plan, call, ours = plan_of(path, dtype, x, device, options)
    result = {"planning_s": time.perf_counter() - started, "device": plan.device.product}
    result["launches"] = sum(step.launches for step in plan.steps)
    contenders = {"ours": (call, ours["y"])}
    if options.through:
        if "provider" in options.through:
            contenders["provider"] = through_provider(path, ours)
        if "compile" in options.through:
            contenders["compile"] = through_compile(module, ours["x"])
    elif options.against_f32:
        _, call, wide = plan_of(path, "f32", x, device, options)
        contenders["our f32"] = call, wide["y"]
    elif not options.no_peers and device.type == "cpu":
        contenders |= cpu_peers(path, x, expected, options)
    elif not options.no_peers and options.dtype == "i8":
        _, call, halves = plan_of(source, "f16", x, device, options)
        contenders["our f16"] = call, halves["y"]
    elif not options.no_peers:
        contenders |= gpu_peers(module, ours["x"])
    errors = {}
    for contender, (call, y) in contenders.items():
        call()
        errors[contender] = runtime.relative_l2(y, expected)
    if options.against_f32:
        errors["our f32"] = runtime.relative_l2(run_rounded(module, ours["y"].dtype, x), expected)
    if options.through:
        errors = {"ours": max(errors.values())}
    result["relative_l2"] = error = errors.pop("ours")
    result["wrong"] = not error <= allowed_error(path, x, expected, errors, options)
    return {contender: call for contender, (call, _) in contenders.items()}, result


def time_integrations(calls, seconds):
    import torch

    import timing

    def waiting(call, count):
        return lambda: ([call() for _ in range(count)], torch.cuda.synchronize())

    times = {}
    if "provider" in calls:
        pair = {"ours": waiting(calls["ours"], 1), "provider": calls["provider"]}
        times = timing.time_on_cpu(pair, seconds)
    if "compile" in calls:
        once = timing.time_on_cpu({"ours": waiting(calls["ours"], 1)}, 0)["ours"]
        count = max(round(QUEUED_US / once), FEWEST_QUEUED)
        pair = {name: waiting(calls[name], count) for name in ("ours", "compile")}
        queued = timing.time_on_cpu(pair, seconds)
        times.setdefault("ours", queued["ours"] / count)
        times["compile"] = times["ours"] * queued["compile"] / queued["ours"]
        graph = timing.capture(calls["compile"], 1)
        replayed = timing.time_replays({"ours": calls["ours"], "compile": graph.replay}, seconds)
        times["compile, replayed"] = times["ours"] * replayed["compile"] / replayed["ours"]
    return times


def run_row(name, batch, options, all_prepared, alone, results):
    """A row has a process to itself, so that rows can compile side by side."""
    import timing

    row = {"set": "models", "name": name, "batch": batch}
    try:
        calls, result = prepare(name, batch, options)
    except Exception as error:  # the other rows are still worth their times
        calls, result = None, {"failure": f"{type(error).__name__}: {error}", "wrong": True}
    all_prepared.wait()
    if calls:
        with alone:
            on_gpu = time_integrations if options.through else timing.time_replays
            on_cpu = timing.time_in_pairs if options.against_f32 else timing.time_on_cpu
            timer = on_cpu if options.device == "cpu" else on_gpu
            times = timer(calls, options.seconds)
        ours = times.pop("ours")
        peer = (max if options.through else min)(times, key=times.get, default=None)
        result |= {"us": ours, "peers_us": times, "peer": peer}
        result["ratio"] = times[peer] / ours if peer else None
    results.put(row | result)


def run_rows(rows, options):
    spawn = multiprocessing.get_context("spawn")
    for first in range(0, len(rows), options.jobs):
        group = rows[first : first + options.jobs]
        shared = spawn.Barrier(len(group)), spawn.Lock(), spawn.Queue()
        processes = [spawn.Process(target=run_row, args=(*row, options, *shared)) for row in group]
        for process in processes:
            process.start()
        results = []
        while len(results) < len(group):
            if any(process.exitcode for process in processes):
                shared[0].abort()
                sys.exit(f"a process died, among those of {group}")
            with contextlib.suppress(queue.Empty):
                results.append(shared[2].get(timeout=1))
        for process in processes:
            process.join()
        yield from sorted(results, key=lambda each: group.index((each["name"], each["batch"])))


def show(row):
    label = f"{row['name']}:{row['batch']}"
    if "failure" in row:
        print(f"{label:28} FAILED {row['failure']}", flush=True)
        return
    notes = ["WRONG"] * row["wrong"] + [
        f"{name} {us:.0f} ({us / row['us']:.2f})" for name, us in row["peers_us"].items()
    ]
    print(
        f"{label:28} {row['us']:9.1f} {row['ratio'] or 0:6.2f} {row['relative_l2']:8.1e} "
        f"{row['launches']:8} {row['planning_s']:7.1f}  {', '.join(notes)}",
        flush=True,
    )


def main():
    options = parse_options()
    # Each row would otherwise start a compiler process for every core.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", str(2 if options.jobs > 1 else 8))
    rows = [
        (name, int(batch or 1)) for name, _, batch in (row.partition(":") for row in options.rows)
    ]
    if not rows:
        import zoo

        rows = zoo.ROWS["cpu" if options.device == "cpu" else "gpu"]
        rows = QUANTIZED_ROWS if options.dtype == "i8" else rows
    print(f"{'':28} {'us':>9} {'ratio':>6} {'L2':>8} {'launches':>8} {'plan s':>7}  peers' us")
    report = {"threads": options.threads, "dtype": options.dtype, "rows": []}
    with tempfile.TemporaryDirectory() as scratch:
        options.folder = options.folder or Path(scratch)
        options.folder.mkdir(parents=True, exist_ok=True)
        for row in run_rows(rows, options):
            show(row)
            report["rows"].append(row)
    if ratios := [row["ratio"] for row in report["rows"] if not row["wrong"] and row["ratio"]]:
        mean, least = statistics.geometric_mean(ratios), min(ratios)
        report["sets"] = {"models": {"mean": mean, "least": least}}
        print(f"geometric mean {mean:.2f}, least {least:.2f}, over {len(ratios)} of {len(rows)}")
    if options.json:
        options.json.write_text(json.dumps(report, indent=1) + "\n")
    return int(any(row["wrong"] for row in report["rows"]))


if __name__ == "__main__":
    sys.exit(main())
