"""torch.compile's back end, beside PyTorch alone, on the CPU and on a GPU if there is one."""

import logging

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import fusegraph
import fusegraph.torch as ft


@pytest.fixture(params=["cpu", "cuda"][: 1 + torch.cuda.is_available()], autouse=True)
def device(request, caplog):
    torch.manual_seed(0)
    torch.compiler.reset()
    torch.backends.cudnn.allow_tf32 = False
    caplog.set_level(logging.INFO, "fusegraph")
    with torch.no_grad():
        yield request.param


def left(caplog):
    return [each.getMessage() for each in caplog.records if "left to PyTorch" in each.getMessage()]


def compiled(function, **keywords):
    return torch.compile(function, backend="fusegraph", **keywords)


def agree(got, want, tolerance=2e-5):
    torch.testing.assert_close(got, want, rtol=tolerance, atol=tolerance, equal_nan=True)


def network(device):
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(True), nn.Flatten(), nn.Linear(288, 5)
    return nn.Sequential(*layers).to(device).eval()


def activations(x):
    plain = F.relu, F.relu6, F.silu, F.mish, F.selu, F.hardswish, F.hardsigmoid, F.softplus, F.gelu
    more = torch.tanh, torch.sigmoid, torch.erf, torch.exp, torch.sin, torch.cos, torch.abs
    steps = torch.floor, torch.ceil, torch.round, torch.trunc, torch.square, torch.neg
    given = F.elu(x, 0.5), F.celu(x, 2), F.leaky_relu(x, 0.3), F.gelu(x, approximate="tanh")
    roots = x.sqrt(), x.log(), x.rsqrt(), x.reciprocal(), x.abs() ** 1.5, x**2, x**3, 2**x
    clips = (
        x.clamp(min=0.1),
        x.clamp(-1, 1),
        F.hardtanh(x),
        x.clamp_max(0),
        F.dropout(x, 0.5, False),
    )
    return [f(x) for f in (*plain, *more, *steps)], given, roots, clips


def arithmetic(x):
    y, n = x[:, :1], (x * 3).long()
    sums = x + y, torch.sub(x, y, alpha=2), 1 - x, x / y, 2 / x, x.maximum(y), n + 1, n * 0.5, n / 2
    masks = x > y, x <= 0, n == 1, n != 0, n < 0.5, ~(x < 0) & (y >= 0), x.sqrt().isnan()
    chosen = (
        torch.where(x > 0, x, y),
        x.masked_fill(y > 0, -1e9),
        x.tril(1),
        x.triu(),
        n.float() + x,
    )
    return sums, masks, chosen


def movement(x):
    y = x + 1
    views = y.permute(0, -1, 1, 2), y[:, 1:, ::2], y[..., -1], y.transpose(1, 2).flatten(1)
    parts = *y.chunk(3, 1), *y.split([1, 5], 2), *y.unbind(0), y[:, :1].expand(-1, 3, -1, -1)
    joined = (
        torch.cat([x.new_empty(0), x, y], -1),
        torch.stack([x, y], 2),
        y.repeat(1, 2, 1, 3),
        y.flip(1, 3),
    )
    pads = [
        F.pad(y, (1, 2, 0, 1), mode) for mode in ("constant", "reflect", "replicate", "circular")
    ]
    at = x[0, 0, 0].argmax(0, True)
    picked = y[:, :, :, at], y.index_select(3, at), y.gather(1, x.argmin(1, True))
    rest = y.roll((1, -2), (2, 3)), F.pixel_shuffle(y, 2), F.embedding(at, y.reshape(-1, 2))
    return [2 * each for each in (*views, *parts, *joined, *pads, *picked, *rest)]


def windows(x):
    w = x[:, :, :3, :2].contiguous()
    convs = F.conv2d(x, w, padding="same"), F.conv2d(x, w, None, 2, 1, 2)
    pools = F.max_pool2d(x, 3, 2, 1, ceil_mode=True), F.avg_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 2)
    adaptive = F.adaptive_avg_pool2d(x, 1), F.adaptive_avg_pool2d(x, (3, 2))
    resized = [
        F.interpolate(x, size, mode=mode, align_corners=corners)
        for mode in ("bilinear", "bicubic")
        for corners in (False, True)
        for size in ((13, 5), (1, 20))
    ]
    transposed = F.conv_transpose2d(x, w.transpose(0, 1), None, 2, 1, 1)
    return convs, pools, adaptive, resized, transposed, F.interpolate(x, scale_factor=2)


def lines(x):
    sums = x.sum(), x.mean((1, 3), True), x.amax(1), x.min(), x.logsumexp(2), (x > 0).sum(1)
    norms = F.layer_norm(x, (6, 8), None, x[0, 0]), F.group_norm(x, 2), F.instance_norm(x)
    scans = x.cumsum(1), x.cumprod(-1), x.logcumsumexp(2), *x.cummax(3), ft.cumsum(x, reverse=True)
    products = x @ x.mT, F.linear(x, x[0, 0], x[1, 1, :, 0]), ft.recurrence(x.sigmoid(), x, dim=1)
    attend = F.scaled_dot_product_attention
    attention = attend(x, x, x, is_causal=True), attend(x, x, x, x[0, 0, :, :6] > -1, scale=0.1)
    return (
        sums,
        norms,
        scans,
        products,
        attention,
        x.softmax(1),
        x.log_softmax(-1),
        F.rms_norm(x, (8,)),
    )


@pytest.mark.parametrize("function", [activations, arithmetic, movement, windows, lines])
def test_operators_are_taken_and_agree(function, device, caplog):
    x = torch.randn(2, 4, 6, 8, device=device)
    agree(compiled(function, fullgraph=True)(x), function(x))
    assert not left(caplog)


@pytest.mark.parametrize("options", [{}, {"norm_first": True, "activation": "gelu"}])
def test_pytorch_s_own_transformer_is_taken(options, device, caplog):
    layer = nn.TransformerEncoderLayer(16, 2, 24, batch_first=True, **options).to(device).eval()
    for parameter in layer.parameters():
        parameter.normal_(0, 0.3)
    x = torch.randn(2, 5, 16, device=device)
    with torch.enable_grad():  # which avoids PyTorch's fused layer, whose GELU is rough on a GPU
        expected = layer(x).detach()
    agree(compiled(layer)(x), expected, 1e-4)
    assert not left(caplog)
    mask = torch.ones(5, 5, dtype=torch.bool, device=device).triu(1)
    agree(compiled(layer)(x, mask), layer(x, mask), 1e-4)


def test_the_rest_is_left_to_pytorch(device, caplog):
    def function(x):
        y = (x * 2).sort(1).values.transpose(0, 1).relu()
        return torch.fft.rfft(y).abs().t().flatten() + 1, x.double().exp(), x[0]

    x = torch.randn(4, 6, device=device)
    got = compiled(function)(x)
    agree(got, function(x))
    assert any("sort" in line for line in left(caplog)) and got[2].data_ptr() == x.data_ptr()


def test_other_batches_layouts_and_types(device, caplog):
    model = network(device)
    ours = compiled(model)
    for batch in (2, 3, 1, 5, 3):
        x = torch.randn(batch, 3, 8, 9, device=device)[..., 1:]
        agree(ours(x), model(x))
    x = x.contiguous(memory_format=torch.channels_last)
    agree(ours(x), model(x))
    model.half()
    agree(ours(x.half()), model(x.half()), 5e-3)
    assert not left(caplog)


def test_inference_mode_and_autocast(device):
    with torch.inference_mode():
        model, x = network(device), torch.randn(2, 3, 8, 8, device=device)
        ours = compiled(model)
        for _ in range(2):
            agree(ours(x), model(x))
            model[0].weight.mul_(2)
    model = network(device)
    with torch.autocast(device, torch.bfloat16):
        agree(compiled(model)(x), model(x), 3e-2)


def replace(model):
    model[0].weight = nn.Parameter(-model[0].weight)


def swap_data(model):
    model[4].bias.data = model[4].bias + 1


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model[0].weight.mul_(2),
        lambda model: model[0].weight.data[3, 1, 2, 2].add_(5),
        lambda model: model[1].running_mean.add_(1),
        lambda model: model.load_state_dict(network("cpu").state_dict()),
        replace,
        swap_data,
    ],
)
def test_changed_weights_are_noticed_at_every_size(change, device):
    model = network(device)
    ours, inputs = compiled(model), [torch.randn(n, 3, 8, 8, device=device) for n in (1, 2)]
    for _ in range(5):
        for x in inputs:
            agree(ours(x), model(x), 2e-4)
        change(model)


def test_weights_in_an_array_s_memory_are_watched_too():
    model, x = network("cpu"), torch.randn(1, 3, 8, 8)
    array = model[4].weight.detach().numpy()
    ours = compiled(model)
    ours(x)
    array *= 2
    agree(ours(x), model(x))


def test_a_weight_that_moves_within_its_storage_is_noticed(device):
    model, x = network(device), torch.randn(1, 3, 8, 8, device=device)
    ours = compiled(model)
    for bias in torch.randn(2, 5, device=device):
        model[4].bias.data = bias
        agree(ours(x), model(x))


def test_a_weight_that_takes_another_watched_one_s_memory_is_noticed(device):
    model, x = network(device), torch.randn(1, 3, 8, 8, device=device)
    ours, kept = compiled(model), model[1].running_mean.data
    for data in (kept, model[1].running_var.data, kept):
        model[1].running_mean.data = data
        agree(ours(x), model(x))


def test_steady_weights_are_planned_once_for_each_module(device, monkeypatch):
    plans, make = [], fusegraph.Plan.__init__
    monkeypatch.setattr(fusegraph.Plan, "__init__", lambda *a, **k: plans.append(make(*a, **k)))
    models, x = [network(device) for _ in range(2)], torch.randn(1, 3, 8, 8, device=device)
    call = compiled(lambda model, x: model(x))
    for model in models * 4:
        agree(call(model, x), model(x))
    assert len(plans) == 2


def test_small_tensors_are_copied_so_that_the_plan_s_addresses_stay(device, monkeypatch):
    monkeypatch.setattr(ft._runner, "_wants_own_tensors", lambda *_: True)
    names, bind = [], fusegraph.Execution.bind_address
    monkeypatch.setattr(
        fusegraph.Execution, "bind_address", lambda *a: (names.append(a[1]), bind(*a))
    )
    model = network(device)
    ours, inputs = compiled(model), torch.randn(4, 2, 3, 8, 8, device=device).unbind()
    results = [ours(x) for x in inputs]
    agree(results, [model(x) for x in inputs])
    assert len(names) == 2


def test_own_tensors_serve_in_and_out_of_inference_mode(device, monkeypatch):
    monkeypatch.setattr(ft._runner, "_wants_own_tensors", lambda *_: True)
    x = torch.randn(5, 14, device=device)[:, ::2]
    with torch.inference_mode():
        agree(ft.cumsum(x, 1), x.cumsum(1))
    agree(ft.cumsum(x + 1, 1), (x + 1).cumsum(1))


def test_only_plans_of_many_launches_and_small_tensors_are_worth_copies():
    def wants(links, size, device):
        graph = fusegraph.Graph()
        value = graph.input("x", [size, 64])
        for link in range(links):
            value = graph.node("cumsum", value, axis=link % 2)
        graph.output(value)
        return ft._runner._wants_own_tensors(fusegraph.Plan(graph, device="cpu"), device)

    gpu = torch.device("cuda")
    assert wants(12, 64, gpu) and not wants(12, 64, torch.device("cpu"))
    assert not wants(2, 64, gpu) and not wants(12, 30_000, gpu)


def test_writes_to_buffers_and_inputs_happen(device):
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.total = nn.Buffer(torch.zeros(3, device=device))

        def forward(self, x):
            self.total += x.mul_(2)
            return self.total + 1

    model, x = Counter(), torch.ones(3, device=device)
    ours = compiled(model)
    assert [ours(x)[0].item() for _ in range(3)] == [3, 7, 15] and x[0] == 8


def test_random_numbers_are_drawn_at_each_call(device):
    ours = compiled(lambda x: x + torch.rand(50, device=device))
    x = torch.zeros(50, device=device)
    assert not ours(x).equal(ours(x))


def test_gradients_come_from_pytorch(device):
    model = network(device)
    with torch.enable_grad(), pytest.warns(UserWarning, match="no_grad"):
        compiled(model)(torch.randn(1, 3, 8, 8, device=device)).sum().backward()
    assert model[4].bias.grad.eq(1).all()


def test_a_parameter_is_a_tensor_like_any_other(device):
    graph = fusegraph.Graph()
    graph.output(graph.node("neg", graph.input("x", [3]), out="y"))
    x = nn.Parameter(torch.ones(3, device=device))
    assert fusegraph.Plan(graph, device=device).run({"x": x})["y"].tolist() == [-1] * 3


def test_runs_follow_the_caller_s_stream_and_can_be_captured(device):
    if device == "cpu":
        pytest.skip("needs a GPU")
    model, x = network(device), torch.zeros(1, 3, 8, 8, device=device)
    ours, captured = compiled(model), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        ours(x)
        torch.cuda._sleep(50_000_000)  # a run on any other stream would come before the fill
        agree(ours(x.fill_(3)), model(x))
    torch.cuda.synchronize()
    with torch.cuda.graph(captured):
        y = ours(x)
    x.fill_(5)
    captured.replay()
    agree(y, model(x))
