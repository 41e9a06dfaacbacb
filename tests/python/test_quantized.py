"""Models that ONNX Runtime's tools quantise run on integers, and as accurately as they do there."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from fusegraph import Graph, Plan

CONVOLUTIONS = """(float[2, 3, 20, 20] x) => (float[2, 10] y) {
    a = Conv<pads=[1, 1, 1, 1]>(x, stem, bias) b = Relu(a)
    c = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(b)
    d = Conv<pads=[1, 1, 1, 1], group=32>(c, depthwise, bias) e = Sigmoid(d) f = Mul(d, e)
    g = Conv(f, pointwise) h = Add(g, c) i = Concat<axis=1>(h, f)
    j = GlobalAveragePool(i) k = Flatten(j) y = Gemm<transB=1>(k, head) }"""
PRODUCTS = """(float[2, 9, 64] x) => (float[2, 9, 64] y) {
    a = MatMul(x, up) b = Relu(a) c = MatMul(b, down) y = Add(c, x) }"""
SHAPES = {
    "stem": (32, 3, 3, 3),
    "bias": (32,),
    "depthwise": (32, 1, 3, 3),
    "pointwise": (32, 32, 1, 1),
    "head": (10, 64),
    "up": (64, 96),
    "down": (96, 64),
}
UNSIGNED = {"per_channel": True, "activation_type": QuantType.QUInt8, "reduce_range": True}


class Samples:
    def __init__(self, x):
        self.feeds = iter([{"x": x}])

    def get_next(self):
        return next(self.feeds, None)


def write(text, path):
    """Gives an input for the model."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 17]> model {text}')
    random = np.random.default_rng(0)
    for name in sorted(SHAPES.keys() & {each for node in model.graph.node for each in node.input}):
        weights = random.normal(0, 0.2, SHAPES[name]).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    onnx.save(model, path)
    shape = [each.dim_value for each in model.graph.input[0].type.tensor_type.shape.dim]
    return random.normal(size=shape).astype(np.float32)


def compare(source, target, x):
    exact, theirs = (
        onnxruntime.InferenceSession(path).run(None, {"x": x})[0] for path in (source, target)
    )
    plan = Plan(Graph.load(target), device="cpu", verification="full", disabled=["chain"])
    for ours in (plan, Plan(Graph.load(target), device="cpu")):
        error = np.linalg.norm(ours.run({"x": x})["y"] - exact)
        assert error <= 1.25 * np.linalg.norm(theirs - exact)
    return plan


@pytest.mark.parametrize(
    "settings",
    [{}, {"per_channel": True}, UNSIGNED, UNSIGNED | {"quant_format": QuantFormat.QOperator}],
    ids=["per tensor", "per channel", "unsigned", "operators"],
)
def test_static_quantization(settings, tmp_path):
    source, target = tmp_path / "f32.onnx", tmp_path / "i8.onnx"
    x = write(CONVOLUTIONS, source)
    quantization.quantize_static(source, target, Samples(x), **settings)
    plan = compare(source, target, x)
    # Its operands and its result are bytes, but for a few numbers for each channel.
    (depthwise,) = (step for step in plan.steps if step.algorithm == "depthwise")
    assert depthwise.bytes < 4 * (2 * 32 * 10 * 10)


def test_dynamic_quantization(tmp_path):
    source, target = tmp_path / "f32.onnx", tmp_path / "i8.onnx"
    x = write(PRODUCTS, source)
    quantization.quantize_dynamic(source, target, reduce_range=True)
    compare(source, target, x)
