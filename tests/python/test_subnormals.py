"""On the CPU, default math takes subnormal numbers out of weights, and keeps to its bound."""

import numpy as np
import pytest

from fusegraph import Graph, Plan

# The operator, x's and w's shapes, w's axes of filters and of channels, and the attributes.
PRODUCTS = [
    ("conv", (1, 16, 12, 12), (8, 16, 3, 3), 0, 1, {"pad": 1}),
    ("conv", (2, 6, 9), (4, 3, 2), 0, 1, {"groups": 2}),
    ("conv_transpose", (1, 6, 5, 5), (6, 4, 2, 2), 1, 0, {"groups": 2, "stride": 2}),
    ("conv_transpose", (1, 40, 3, 3), (40, 4, 2, 2), 1, 0, {"stride": 2}),
    ("linear", (3, 20), (7, 20), 0, 1, {}),
    ("matmul", (2, 3, 20), (20, 7), 1, 0, {}),
]


def run(op, x, w, attributes, math):
    graph = Graph()
    operands = graph.input("x", x.shape), graph.constant("w", w)
    graph.output(graph.node(op, *operands, **attributes, out="y"))
    return Plan(graph, device="cpu", math=math).run({"x": x})["y"].astype(np.float64)


@pytest.mark.parametrize("size", [1e-20, 1, 1e36])
@pytest.mark.parametrize("tiny", ["some", "a filter", "a channel", "many channels", "all"])
@pytest.mark.parametrize("product", PRODUCTS, ids=lambda product: product[0])
def test_results_are_those_of_exact_math(product, tiny, size):
    op, x_shape, w_shape, filters, channels, attributes = product
    random = np.random.default_rng(1)
    places = np.indices(w_shape)
    where = {
        "some": random.random(w_shape) < 0.2,
        "a filter": places[filters] == 1,
        "a channel": places[channels] == 1,
        "many channels": places[channels] % 3 != 2,
        "all": True,
    }[tiny]
    w = (random.uniform(0.5, 1, w_shape) * np.where(where, 1e-40, 1)).astype(np.float32)
    x = (random.uniform(0.5, 1, x_shape) * size).astype(np.float32)
    got, wanted = (run(op, x, w, attributes, math) for math in ("default", "exact"))
    assert np.isfinite(wanted).all()
    np.testing.assert_allclose(got, wanted, rtol=2e-5, atol=3e-43)


def test_a_tiny_channel_counts_when_its_inputs_are_huge():
    w = np.float32([[1, 1e-40], [2, -3e-40]])
    x = np.float32([[0, 1e38], [0.01, 1e38], [1, np.inf]])
    wanted = x.astype(np.float64) @ w.T.astype(np.float64)
    np.testing.assert_allclose(run("linear", x, w, {}, "default"), wanted, rtol=2e-5)


def test_a_subnormal_weight_passes_an_infinity_on():
    w = np.float32([[1, 1], [1, -1e-44], [1, 0]])
    got = run("linear", np.float32([[1, np.inf]]), w, {}, "default")
    np.testing.assert_array_equal(got, [[np.inf, -np.inf, np.nan]])
