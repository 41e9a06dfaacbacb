"""The GPU paths: NumPy through the wave simulator, and PyTorch where it has a GPU."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

import fusegraph
from conftest import ROOT

SIMULATOR = Path(os.environ["FUSEGRAPH_LIBRARY"]).resolve().parent / "tests" / "simulator"
GRAPH = """{fusegraph: 1, inputs: {x: {shape: [1, 2, 3], layout: channels_last}}, outputs: [y],
            nodes: [{op: neg, in: x, out: y}]}"""


@pytest.mark.skipif(
    not list(SIMULATOR.glob("lib/libamdhip64*")), reason="the simulator is not built"
)
def test_host_arrays_are_copied_to_the_device_and_back():
    script = f"""
import numpy, fusegraph
plan = fusegraph.Plan(fusegraph.Graph.parse({GRAPH!r}), device="hip")
x = numpy.arange(6, dtype="f").reshape(1, 2, 3)
first, second = (plan.run({{"x": x * factor}})["y"] for factor in (1, 2))
print(plan.target[:6], first.ravel().tolist(), second.min())
"""
    settings = {"ROCM_PATH": str(SIMULATOR), "FUSEGRAPH_SIMULATED_TARGET": "gfx908"}
    environment = os.environ | settings | {"PYTHONPATH": str(ROOT / "python")}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed == "gfx908 [-0.0, -1.0, -2.0, -3.0, -4.0, -5.0] -10.0\n"


@pytest.fixture(scope="module")
def torch():
    has_gpu = any(each.name != "cpu" and not each.missing for each in fusegraph.devices())
    if not has_gpu or not importlib.util.find_spec("torch"):
        pytest.skip("needs a GPU and PyTorch")
    return importlib.import_module("torch")


def test_pytorch_tensors_run_in_place_on_the_current_stream(torch):
    plan = fusegraph.Plan(fusegraph.Graph.parse(GRAPH))
    x = torch.zeros(1, 3, 2, device="cuda").transpose(1, 2)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        plan.run({"x": x})
        torch.cuda._sleep(50_000_000)  # a run on any other stream would come before the fill
        x.fill_(3)
        y = plan.run({"x": x})["y"]
        assert y.is_cuda and y.stride() == x.stride() and y.eq(-3).all()
    with pytest.raises(fusegraph.Error, match="channels_last"):
        plan.run({"x": x.contiguous()})
    with pytest.raises(fusegraph.Error, match="the plan is for cpu"):
        fusegraph.Plan(fusegraph.Graph.parse(GRAPH), device="cpu").run({"x": x})


def test_a_run_can_be_captured_in_pytorch_s_graph(torch):
    plan = fusegraph.Plan(fusegraph.Graph.parse(GRAPH))
    x = torch.zeros(1, 3, 2, device="cuda").transpose(1, 2)
    stream, captured = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    plan.run({"x": x}, stream=stream)
    with torch.cuda.graph(captured, stream=stream):
        y = plan.run({"x": x})["y"]
    x.fill_(5)
    captured.replay()
    assert y.eq(-5).all()
