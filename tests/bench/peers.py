"""What each workload is timed and checked against."""

import dataclasses
import functools
import warnings
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F

import fusegraph
import runtime
import workloads


@dataclass
class Peers:
    """The fastest of `rivals` is the peer. `others` are timed for the record alone."""

    rivals: dict = field(default_factory=dict)
    others: dict = field(default_factory=dict)
    scale: float = 1  # applied to the rivals' times
    expected: list = field(default_factory=list)  # for the graph's outputs, in order


def draw_inputs(workload, device):
    inputs = {name: runtime.empty(each, device) for name, each in workload.graph.inputs.items()}
    for tensor in inputs.values():
        if not tensor.is_floating_point():
            tensor.random_(-128, 128)
        elif workload.row.kind == "cumprod":
            tensor.normal_(1, 1 / 64)
        else:
            tensor.normal_()
    if isinstance(workload, workloads.Recurrence):
        inputs["a"].sigmoid_()
    return inputs


def bind(plan, tensors):
    """A call that runs the plan on the tensors, on PyTorch's current stream."""
    execution = plan.execution()
    for name, tensor in tensors.items():
        execution.bind(name, tensor)
    on_gpu = plan.device.name != "cpu"
    return functools.partial(
        execution.run, torch.cuda.current_stream().cuda_stream if on_gpu else 0
    )


def _arranged(conv, tensor):
    if conv.row.layout == "nchw":
        return tensor
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


def _window(conv):
    """Stride, padding and dilation."""
    return [conv.stride] * conv.axes, [conv.pad] * conv.axes, [1] * conv.axes


def _convolve(conv, x, w):
    return getattr(F, f"conv{conv.axes}d")(x, w, None, *_window(conv), conv.groups)


def _one_conv_model(conv, w, bias, relu):
    from onnx import TensorProto, helper, numpy_helper

    strides, pads, _ = _window(conv)
    window = {"strides": strides, "pads": pads * 2, "group": conv.groups}
    operands = {"w": w, "b": bias} if relu else {"w": w}
    nodes = [helper.make_node("Conv", ["x", *operands], ["c" if relu else "y"], **window)]
    nodes += [helper.make_node("Relu", ["c"], ["y"])] if relu else []
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]
        for name, shape in (("x", conv.x_shape), ("y", conv.y_shape))
    ]
    weights = [numpy_helper.from_array(data.numpy(), name) for name, data in operands.items()]
    graph = helper.make_graph(nodes, "conv", *ends, weights)
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


def _cpu_block_rivals(conv, x, w, bias):
    """oneDNN with packed weights, and ONNX Runtime on the channels-first tensors that it takes."""
    rivals = {"oneDNN": lambda: _convolve(conv, x, w)}
    if conv.axes > 1 and x.dtype == torch.float32:
        stride, pad, dilation = _window(conv)
        window = pad, stride, dilation, conv.groups
        packed = torch.ops.mkldnn._reorder_convolution_weight(w, *window, conv.x_shape)
        run = torch.ops.mkldnn._convolution_pointwise.default
        rivals["oneDNN"] = lambda: run(x, packed, None, *window, "none", [], "")
        rivals["oneDNN fused"] = lambda: run(x, packed, bias, *window, "relu", [], "")
    if x.dtype == torch.float32:
        ends = x.contiguous(), torch.empty(conv.y_shape)
        for name, relu in (("ONNX Runtime", False), ("ONNX Runtime fused", True)):
            rivals[name] = runtime.onnx_runtime(_one_conv_model(conv, w, bias, relu), *ends)
    return rivals


def _gpu_block_rivals(conv, x, w, bias):
    name = "MIOpen" if torch.version.hip else "cuDNN"
    rivals = {name: lambda: _convolve(conv, x, w)}
    if conv.axes > 1:
        fused = getattr(torch, f"{name.lower()}_convolution_relu")
        rivals[name + " fused"] = lambda: fused(x, w, bias, *_window(conv), conv.groups)
    return rivals


def _own_f16(conv, x, plan_row):
    """Stands in for a peer where none has a tuned kernel."""
    plan = plan_row(dataclasses.replace(conv.row, dtype="f16"))
    tensors = {"x": x.half() / 64, "y": runtime.empty(plan.outputs["y"], x.device)}
    return {"our f16": bind(plan, tensors)}


def _block(conv, x, constants, plan_row):
    """The peer gets bias, batchnorm and ReLU free: its time is the lesser of bare and fused."""

    def per_channel(name):
        return constants[name].reshape([-1] + [1] * conv.axes)

    if conv.row.dtype == "i8":
        y = _convolve(conv, x.float(), constants["w"].float()) + per_channel("bias")
        expected = (y * constants["step"]).round().clamp(0, 127)
        return Peers(_own_f16(conv, x, plan_row), expected=[expected])
    w, bias = _arranged(conv, constants["w"].to(x.dtype)), constants["bias"].to(x.dtype)
    if x.is_cuda:
        rivals = _gpu_block_rivals(conv, x, w, bias)
    elif x.dtype == torch.bfloat16 and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        rivals, x, w = _own_f16(conv, x, plan_row), x.float(), w.float()
    else:
        rivals = _cpu_block_rivals(conv, x, w, bias)
    y = _convolve(conv, x, w).float() + per_channel("bias") - per_channel("mean")
    y = y * per_channel("scale") / (per_channel("variance") + 1e-5).sqrt() + per_channel("shift")
    return Peers(rivals, expected=[y.relu()])


def _gradient(conv, inputs, constants):
    dy = inputs["dy"]
    w = _arranged(conv, constants["w"].to(dy.dtype))
    x = inputs["x"] if "x" in inputs else _arranged(conv, dy.new_empty(conv.x_shape))
    which = int(conv.row.kind == "backward_weights")
    settings = *_window(conv), False, [0] * conv.axes, conv.groups, [not which, bool(which), False]

    def call():
        return torch.ops.aten.convolution_backward(dy, x, w, None, *settings)[which]

    name = ("MIOpen" if torch.version.hip else "cuDNN") if dy.is_cuda else "oneDNN"
    return Peers({name: call}, expected=[call()])


def _pytorch_scan(scan, x, offsets):
    if offsets is not None:
        return [(x + offsets).exp().cumsum(scan.axis).sqrt()]
    x = x.flip(scan.axis) if scan.reverse else x
    results = getattr(torch, scan.row.kind)(x, scan.axis)
    results = [results] if torch.is_tensor(results) else list(results)
    if scan.exclusive:  # the rows have this for sums alone
        results = [results[0] - x]
    return [each.flip(scan.axis) for each in results] if scan.reverse else results


def scan_limit(x, outputs, *more_inputs):
    """One elementwise pass over the same buffers, scaled to the bytes that the scan must move."""
    moved = x.nbytes + sum(tensor.nbytes for tensor in (*outputs.values(), *more_inputs))
    return Peers({"limit": lambda: torch.neg(x, out=outputs["y"])}, scale=moved / (2 * x.nbytes))


def _scan(scan, x, outputs):
    offsets = None if scan.offsets is None else torch.from_numpy(scan.offsets).to(x.device)
    peers = scan_limit(x, outputs)
    peers.others["PyTorch"] = lambda: _pytorch_scan(scan, x, offsets)
    rounds = x.is_floating_point() and scan.row.kind in ("cumsum", "cumprod", "logcumsumexp")
    wide = torch.float64 if x.dtype == torch.float32 else torch.float32
    peers.expected = _pytorch_scan(scan, x.to(wide) if rounds else x, offsets)
    return peers


def _recurrence(recurrence, inputs, outputs):
    """The check doubles the stretch that each element stands for, in float64."""
    a, states = (inputs[name].movedim(recurrence.axis, 0).double() for name in "ab")
    for span in (2**level for level in range((len(a) - 1).bit_length())):
        states[span:] += a[span:] * states[:-span]
        a[span:] = a[span:] * a[:-span]
    peers = scan_limit(inputs["a"], outputs, inputs["b"])
    peers.expected = [states.movedim(0, recurrence.axis)]
    return peers


def _selective_scan(scan, inputs, outputs):
    """Its peer is the limit of memory, although the exponentials take longer."""
    u, dt, z, b, c = (tensor.float() for tensor in inputs.values())
    logs, skip = (
        torch.from_numpy(scan.graph.data(name).astype("f4")).to(u.device) for name in ("A_log", "D")
    )
    delta, rate, y, state = F.softplus(dt)[..., None], -logs.exp(), u * skip, 0
    for t in range(u.shape[1]):
        state = (delta[:, t] * rate).exp() * state + delta[:, t] * u[:, t, :, None] * b[:, t]
        y[:, t] += (state * c[:, t]).sum(-1)
    first, *others = inputs.values()
    peers = scan_limit(first, outputs, *others)
    peers.expected = [y * F.silu(z)]
    return peers


def _batchnorm(inputs):
    """The peer is the faster of cuDNN's kernels and PyTorch's own. The check is in float64."""
    aten, x, scale, shift = torch.ops.aten, inputs["x"], inputs["scale"], inputs["shift"]
    running = [torch.zeros_like(scale), torch.ones_like(scale)]
    forwards = {"PyTorch": aten.native_batch_norm}
    forwards |= {"cuDNN": aten.cudnn_batch_norm} if x.is_cuda and not torch.version.hip else {}
    calls = {
        name: functools.partial(op, x, scale, shift, *running, True, 0.1, 1e-5)
        for name, op in forwards.items()
    }
    updated = [inputs.get(name, scale).double() for name in ("mean", "variance")]
    with torch.enable_grad():
        leaves = [tensor.double().requires_grad_() for tensor in (x, scale, shift)]
        n, mean, inverse = aten.native_batch_norm(*leaves, *updated, True, 0.1, 1e-5)
        if "dy" not in inputs:
            rivals = {name: lambda call=call: call()[0].relu_() for name, call in calls.items()}
            return Peers(rivals, expected=[t.detach() for t in (n.relu(), mean, inverse, *updated)])
        dy = inputs["dy"]
        expected = list(torch.autograd.grad(n.relu(), leaves, dy.double()))
    inputs["mean"].copy_(mean)
    inputs["inverse_std"].copy_(inverse)
    kept = {name: call() for name, call in calls.items()}
    y = kept["PyTorch"][0].relu_()

    def masked():
        return aten.threshold_backward(dy, y, 0)

    rivals = {
        "PyTorch": lambda: aten.native_batch_norm_backward(
            masked(), x, scale, *running, *kept["PyTorch"][1:], True, 1e-5, [True] * 3
        ),
        "cuDNN": lambda: aten.cudnn_batch_norm_backward(
            x, masked(), scale, *running, *kept["cuDNN"][1:3], 1e-5, kept["cuDNN"][3]
        ),
    }
    return Peers({name: rivals[name] for name in calls}, expected=expected)


def _network(network, x):
    model = runtime.torchvision_model(network.row.kind, network.graph)
    expected = model(x.float().cpu())
    if not x.is_cuda:
        call = runtime.onnx_runtime(runtime.export_onnx(model, x), x, torch.empty_like(expected))
        return Peers({"ONNX Runtime": call}, expected=[expected])
    torch.compiler.reset()
    model = model.to(x.device, x.dtype, memory_format=torch.channels_last)
    with torch._inductor.config.patch(freezing=True):
        compiled = torch.compile(model, dynamic=False)
        compiled(x)
    return Peers({"torch.compile": lambda: compiled(x)}, expected=[expected.to(x.device)])


def runs(call):
    """Not every library has a fused kernel for every problem."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            call()
    except RuntimeError:
        return False
    return True


def find(workload, inputs, outputs, device):
    def plan_row(row):
        graph = workloads.build(row, fusegraph.Context(threads=torch.get_num_threads())).graph
        return fusegraph.Plan(graph, device=device)

    if hasattr(workload, "peers"):
        return workload.peers(inputs, outputs)
    x = next(iter(inputs.values()))
    if isinstance(workload, workloads.Scan):
        return _scan(workload, x, outputs)
    if isinstance(workload, workloads.Recurrence):
        return _recurrence(workload, inputs, outputs)
    if isinstance(workload, workloads.SelectiveScan):
        return _selective_scan(workload, inputs, outputs)
    if isinstance(workload, workloads.BatchNorm):
        return _batchnorm(inputs)
    if isinstance(workload, workloads.Network):
        return _network(workload, x)
    constants = {k: torch.as_tensor(data).to(x.device) for k, data in workload.constants.items()}
    if workload.row.kind != "block":
        return _gradient(workload, inputs, constants)
    peers = _block(workload, x, constants, plan_row)
    peers.rivals = {k: call for k, call in peers.rivals.items() if "fused" not in k or runs(call)}
    return peers
