"""What code_objects.py compiles for each target: every GPU program, at realistic sizes."""

import re
from dataclasses import dataclass

CDNA = ("gfx908", "gfx90a", "gfx942", "gfx950")
WMMA = tuple(f"gfx{number}" for number in (1100, 1101, 1102, 1103, 1150, 1151, 1152, 1200, 1201))
IMAGES = "shape: [100, 32, 8, 8]"


@dataclass
class Case:
    solver: str
    graph: str
    instruction: str = ""  # a pattern that the main kernel's code must hold


def graph(x, nodes, constants="", outputs="[y]"):
    return (
        f"fusegraph: 1\ninputs: {{x: {{{x}}}}}\nconstants: {{{constants}}}\n"
        f"nodes: [{nodes}]\noutputs: {outputs}\n"
    )


def single(x, node, outputs="[y]"):
    return graph(x, f"{{in: x, out: y, {node}}}", outputs=outputs)


def block(batch, size, channels, filters, side, dtype="f32", groups=1, stride=1):
    """A convolution with the usual epilogue. Channels come first in f32, else last."""
    layout = "nchw" if dtype == "f32" else "nhwc"
    x = f"shape: [{batch}, {channels}, {size}, {size}], dtype: {dtype}, layout: {layout}"
    w = f"shape: [{filters}, {channels // groups}, {side}, {side}], dtype: {dtype}"
    window = f"pad: {side // 2}, stride: {stride}, groups: {groups}"
    nodes = (
        f"{{op: conv, in: [x, w], out: c, {window}}}, "
        f"{{op: {'cast, to: f32' if dtype == 'i8' else 'identity'}, in: c, out: d}}, "
        "{op: batchnorm, in: [d, p, p, p, p], out: e}, {op: relu, in: e, out: y}"
    )
    return graph(x, nodes, f"w: {{{w}}}, p: {{shape: [{filters}]}}")


# The copy engine cannot move a residual whose channels come first.
RESIDUAL_IN_REGISTERS = graph(
    "shape: [32, 256, 56, 56], dtype: f16",
    "{op: conv, in: [x, w], out: c, pad: 1}, {op: add, in: [c, x], out: y}",
    "w: {shape: [256, 256, 3, 3], dtype: f16}",
)


def pooled_stem(dtype):
    nodes = (
        "{op: conv, in: [x, w, b], out: c, pad: 3, stride: 2}, {op: relu, in: c, out: d}, "
        "{op: max_pool, in: d, out: y, kernel: 3, stride: 2, pad: 1}"
    )
    constants = f"w: {{shape: [64, 3, 7, 7], dtype: {dtype}}}, b: {{shape: [64]}}"
    return graph(
        f"shape: [32, 3, 224, 224], dtype: {dtype}", nodes, constants, "{y: {layout: nhwc}}"
    )


def training_block(dtype):
    x = f"shape: [128, 128, 28, 28], dtype: {dtype}, layout: nhwc"
    nodes = "{op: conv, in: [x, w], out: c, pad: 1}, {op: batchnorm_train, in: [c, g, g], out: y}"
    constants = f"w: {{shape: [128, 128, 3, 3], dtype: {dtype}}}, g: {{shape: [128]}}"
    return graph(x, nodes, constants, "{y: {layout: nhwc}}")


def matrix_instruction(target, dtype):
    """Empty where the target's matrix units do not take the type."""
    if target in CDNA:
        return rf"v_mfma_[fi]32_\d+x\d+x\d+_?{dtype}"
    if target in WMMA and dtype != "f32":
        return rf"v_wmma_[fi]32_16x16x16_{'iu8' if dtype == 'i8' else dtype}"
    if target.startswith("sm_"):
        special = {"f32": r"HG?MMA\S*TF32", "bf16": r"HG?MMA\S*BF16", "i8": "IG?MMA"}
        return special.get(dtype, "HG?MMA")
    return ""


def basic_cases():
    def batchnorm(mode, shape):
        node = f"{{op: batchnorm, in: [x, p, p, p, p], out: y, mode: {mode}}}"
        return Case(f"gpu_batchnorm_{mode}", graph(IMAGES, node, f"p: {{shape: {shape}}}"))

    large = "shape: [32, 64, 56, 56], dtype: f16"
    yield batchnorm("spatial", "[32]")
    yield batchnorm("per_activation", "[32, 8, 8]")
    yield Case("gpu_elementwise", single(large, "op: gelu", "{y: {layout: nhwc}}"))
    yield Case("gpu_pool", single(large, "op: max_pool, kernel: 3, stride: 2"))
    yield Case("gpu_softmax", single("shape: [32, 1000]", "op: softmax"))
    yield Case("gpu_reduce", single("shape: [4096, 640], dtype: f16", "op: argmax"))
    yield Case("gpu_norm", single("shape: [4096, 768], dtype: f16", "op: layer_norm"))
    image = "shape: [1, 320, 128, 128], dtype: f16, layout: nhwc"
    yield Case("gpu_norm", single(image, "op: instance_norm"))
    plain = graph(IMAGES, "{op: conv, in: [x, w], out: y}", "w: {shape: [8, 32, 3, 3]}")
    yield Case("gpu_conv_plain", plain)


def training_cases(turn):
    direction, mode = ("train", "backward")[turn % 2], ("spatial", "per_activation")[turn // 2 % 2]
    shape = "[64]" if mode == "spatial" else "[64, 56, 56]"
    operands = "x, p, p" if direction == "train" else "d, x, p, p, p"
    nodes = "{op: activation_backward, of: relu, in: [x, x], out: d}, " * (direction != "train")
    nodes += f"{{op: batchnorm_{direction}, in: [{operands}], out: [y, a, b], mode: {mode}}}"
    images = "shape: [32, 64, 56, 56], dtype: f16, layout: nhwc"
    text = graph(images, nodes, f"p: {{shape: {shape}}}", "[y, a, b]")
    yield Case(f"gpu_batchnorm_{direction}_{mode}", text)
    solver, shape, axis = (
        ("long", "[12288, 4096]", 1),
        ("columns", "[8, 4096, 1536]", 1),
        ("chained", "[4, 4000000]", 1),
    )[turn % 3]
    scan = ("recurrence, in: [x, x]", "logcumsumexp, in: x")[turn // 3 % 2]
    node = f"{{op: {scan}, out: y, axis: {axis}}}"
    yield Case(f"gpu_scan_{solver}", graph(f"shape: {shape}, dtype: f16", node))


def index_cases(turn):
    ids, table = "shape: [8, 128], dtype: i64", "t: {shape: [30522, 384], dtype: f16}"
    lookup = ("op: gather", "op: gather_elements, axis: 1")[turn % 2]
    yield Case("gpu_gather", graph(ids, f"{{{lookup}, in: [t, x], out: y}}", table))
    images = "shape: [8, 64, 40, 40], dtype: f16, layout: " + ("nhwc", "nchw")[turn // 5 % 2]
    nodes = (
        "op: resize, scales: [1, 1, 2, 2], mode: linear",
        "op: resize, scales: [1, 1, 2, 2]",
        "op: resize, scales: [1, 1, 2, 2], mode: cubic",
        "op: resize, scales: [1, 1, 0.3, 0.3], mode: cubic, antialias: true",
        "op: pad, pad: [0, 0, 4, 4, 0, 0, 4, 4], mode: reflect",
    )
    yield Case("gpu_resample", single(images, nodes[turn % 5]))


def scan_cases(turn):
    dtype = ("f32", "i32", "f16", "i64", "bf16")[turn % 5]

    def scan(solver, shape, axis, indices):
        outputs = "[y, i]" if indices else "[y]"
        op = "cummax" if indices else "cumsum"
        node = f"{{op: {op}, in: x, out: {outputs}, axis: {axis}}}"
        return Case(solver, graph(f"shape: {shape}, dtype: {dtype}", node, outputs=outputs))

    yield scan("gpu_scan_short", "[512, 256, 28, 28]", 3, turn % 2)
    yield scan("gpu_scan_long", "[4096, 32768]", 1, not turn % 2)
    yield scan("gpu_scan_chained", "[134217728]", 0, turn % 2)
    yield scan("gpu_scan_columns", "[4096, 32768]", 0, not turn % 2)


def attention_cases(target, turn):
    def case(dtype, length, depth, mask="", attributes=""):
        x = f"shape: [8, 6, {length}, {depth}], dtype: {dtype}"
        node = f"{{op: attention, in: [x, x, x{', m' if mask else ''}], out: y, {attributes}}}"
        constants = f"m: {{shape: [{length}, {length}], dtype: {mask}}}" if mask else ""
        return Case("gpu_attention", graph(x, node, constants), matrix_instruction(target, dtype))

    yield case("f16", 1500, 64)
    variants = [
        case("f32", 197, 64, "f32"),
        case("bf16", 2048, 128, attributes="causal: true"),
        case("f16", 4096, 512),
        case("f16", 49, 32, "bool", "masked_rows: zero"),
    ]
    yield variants[turn % len(variants)]
    if target == "sm_90":
        for each in (case("f16", 197, 64, "f16"), *variants[1:]):
            yield Case("gpu_attention_hopper", each.graph, "HGMMA")


def crowded_cases():
    """These hold the most lane masks, in the scalar registers that gfx9 is shortest of."""
    images = "shape: [32, 2048, 7, 7], dtype: f16"
    yield Case("gpu_pool", single(images, "op: global_avg_pool"))
    rows = "shape: [512, 256, 28, 28], dtype: f16"
    yield Case("gpu_scan_short", single(rows, "op: cummax, axis: 3"))
    yield Case("gpu_grouped_vector", block(64, 56, 256, 256, 3, "f16", groups=32))


def assembly_cases(target):
    """The loop waits for its loads, fetches the next weights, and multiplies by those from s36."""
    f32 = {"gfx803": "v_mac", "gfx900": "v_fma", "gfx906": "v_fmac", "gfx908": "v_fmac"}
    multiplies = {"f32": f32.get(target, "v_pk_fma") + "_f32"}
    if target != "gfx803":
        multiplies["f16"] = "v_mad_mix_f32" if target == "gfx900" else "v_dot2_f32_f16"
    for dtype, multiply in multiplies.items():
        loop = (
            r"s_waitcnt vmcnt\(\d+\) lgkmcnt\(0\).*\n\s*s_load_dwordx"
            rf"(?s:.*?){multiply}\S* v\[?32\S* s\[?36"
        )
        yield Case("gpu_direct_1x1_asm", block(100, 8, 32, 64, 1, dtype), loop)


def matrix_cases(target, turn):
    def case(solver, dtype, *shape, **options):
        return Case(solver, block(*shape, dtype, **options), matrix_instruction(target, dtype))

    has_units = matrix_instruction(target, "f16")
    for dtype in ("f16", "f32", "bf16", "i8") if has_units else ("f32",):
        yield case("gpu_gemm_tiled", dtype, 64, 28, 128, 128, 3)
    if has_units:
        yield case("gpu_grouped_matrix", "f16", 64, 56, 256, 256, 3, groups=16)
    if target in ("sm_80", "sm_90"):
        yield case("gpu_gemm_halo", "f16", 64, 28, 128, 128, 3)
        yield Case("gpu_gemm_halo_batchnorm", training_block("f16"), "HMMA")
    if target == "sm_90":
        yield Case("gpu_gemm_hopper", block(64, 28, 128, 128, 3, "f16"), "HGMMA")
        yield Case("gpu_gemm_hopper", block(32, 14, 1024, 256, 1, "f16"), "UTMASTG")
        yield Case("gpu_gemm_hopper", RESIDUAL_IN_REGISTERS, "HGMMA")
        for dtype in ("f32", "f16"):
            yield Case("gpu_gemm_patch", block(100, 8, 32, 64, 5, dtype), "HGMMA")
    stem_type = "f16" if has_units else "f32"
    if turn % 3 == 1 or target in ("gfx942", "sm_90"):
        solver = "gpu_gemm_hopper_batchnorm" if target == "sm_90" else "gpu_gemm_tiled_batchnorm"
        yield Case(solver, training_block(stem_type), matrix_instruction(target, stem_type))
    if turn % 2 or target == "sm_90":
        yield Case(
            "gpu_gemm_stem_pool", pooled_stem(stem_type), matrix_instruction(target, stem_type)
        )
    if not turn % 2:
        yield case("gpu_gemm_stem", stem_type, 32, 224, 3, 64, 7, stride=2)
    if turn % 3 == 2:
        yield case("gpu_gemm_tiled", "f32", 64, 28, 1024, 128, 3)  # a long sum
    yield case("gpu_winograd_fused", "f32", 100, 8, 32, 64, 3 + turn % 2)
    yield case(f"gpu_winograd_multipass_f{2 + turn % 5}", "f32", 256, 14, 256, 256, 3)


def product_cases(target, turn):
    """Attention's two products where it is not recognised, a long sum, and single rows."""

    def case(solver, dtype, rows, depth, columns, batch=96, turned=False):
        strides = [depth * columns, *([1, depth] if turned else [columns, 1])]
        text = (
            f"fusegraph: 1\ninputs: {{a: {{shape: {[batch, rows, depth]}, dtype: {dtype}}}, "
            f"b: {{shape: {[batch, depth, columns]}, dtype: {dtype}, strides: {strides}}}}}\n"
            "nodes: [{op: matmul, in: [a, b], out: y}]\noutputs: [y]\n"
        )
        return Case(solver, text, matrix_instruction(target, dtype) if rows > 1 else "")

    dtype, length = ("f32", "bf16", "i8")[turn % 3], (197, 512)[turn % 2]
    yield case("gpu_matmul_tiled", "f16", 1024, 512, 1024, turned=True)
    yield case("gpu_matmul_tiled", dtype, length, length, 128)
    if turn % 4 == 0:
        yield case("gpu_matmul_tiled", dtype, 48, 65536, 48, batch=1, turned=True)
    if target == "sm_90":
        yield case("gpu_matmul_hopper", "f16", 1024, 512, 1024)
    yield case("gpu_matmul_dots", dtype, 1, 128, 2048, turned=True)


def chain_cases(target, turn):
    """Pieces of MobileNetV2's and ResNet-50's blocks. Each link reads the last unless it says."""
    dtype = ("f16", "bf16")[turn % 2]

    def chain(solver, size, *links, outputs="[y]"):
        x = f"shape: [32, {links[0][0]}, {size}, {size}], dtype: {dtype}, layout: nhwc"
        nodes, constants = [], []
        for i, (channels, filters, side, groups, *source) in enumerate(links):
            shape = [filters, channels // groups, side, side]
            constants += [f"w{i}: {{shape: {shape}, dtype: {dtype}}}, p{i}: {{shape: [{filters}]}}"]
            operand = "x" if source or not i else f"v{i - 1}"
            ending = f"add, in: [n{i}, v{i - 1}]" if source else f"clip, in: n{i}, min: 0, max: 6"
            window = f"pad: {side // 2}, groups: {groups}"
            nodes += [
                f"{{op: conv, in: [{operand}, w{i}], out: c{i}, {window}}}",
                f"{{op: batchnorm, in: [c{i}, p{i}, p{i}, p{i}, p{i}], out: n{i}}}",
                f"{{op: {ending}, out: {'y' if i == len(links) - 1 else f'v{i}'}}}",
            ]
        text = graph(x, ", ".join(nodes), ", ".join(constants), outputs)
        return Case(solver, text, matrix_instruction(target, dtype))

    expand, depthwise, project = (24, 144, 1, 1), (144, 144, 3, 144), (144, 24, 1, 1)
    yield chain("gpu_inverted_residual", 56, expand, depthwise, project)
    yield chain("gpu_separable", 56, *[expand, depthwise, project][turn // 2 % 2 :][:2])
    links = (64, 256, 1, 1), (64, 256, 1, 1, "x"), (256, 64, 1, 1)
    yield chain("gpu_pointwise_chain", 56, *links, outputs="[v1, y]")
    if target == "sm_90":
        yield chain("gpu_pointwise_hopper", 56, *links, outputs="[v1, y]")
        rows = block(64, 56, 256, 256, 3, dtype, groups=4).replace("nhwc", "nchw")
        yield Case("gpu_grouped_hopper", rows, "HGMMA")
    yield Case("gpu_depthwise_tiled", block(32, 56, 96, 96, 7, dtype, groups=96))


def light_case(target):
    """One small matrix kernel, for a target whose kin have all the cases."""
    instruction = "" if target in ("sm_61", "sm_70") else matrix_instruction(target, "f16")
    return Case("gpu_gemm_tiled", block(1, 8, 64, 32, 1, "f16"), instruction)


def cases(target, turn):
    """Variants of one program go round the targets, by `turn`, since compiling is slow."""
    yield from basic_cases()
    yield from scan_cases(turn)
    yield from training_cases(turn)
    yield from index_cases(turn)
    yield from attention_cases(target, turn)
    yield Case("gpu_direct", block(100, 8, 32, 64, 3 + turn % 5 * 2))
    if re.fullmatch(r"gfx[89]..", target):
        yield from assembly_cases(target)
    if target == "gfx906":
        yield from crowded_cases()
    yield Case("gpu_depthwise", block(32, 56, 144, 144, 3, "f16", groups=144))
    yield Case("gpu_grouped_vector", block(32, 28, 64, 64, 3, groups=16))
    yield from matrix_cases(target, turn)
    yield from product_cases(target, turn)
    if matrix_instruction(target, "f16"):
        yield from chain_cases(target, turn)
