"""Builds every kernel family with the real compilers and reads what comes out.

usage: code_objects.py FUSEGRAPH TARGET

Each family is compiled in its default configuration. The kernel that a plan names must be a symbol
of its code object, must hold the instructions that it was written for, and must not spill.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

SKIPPED = 77
AMD = "gfx803 gfx900 gfx906 gfx908 gfx90a gfx942 gfx1011 gfx1012 gfx1030 gfx1100 gfx1201".split()


@dataclass
class Case:
    solver: str
    graph: str
    instruction: str = ""  # a pattern that the main kernel's code must hold


def graph(x, nodes, constants=""):
    return (
        f"fusegraph: 1\ninputs: {{x: {{{x}}}}}\nconstants: {{{constants}}}\n"
        f"nodes: [{nodes}]\noutputs: [y]\n"
    )


def block(size, channels, filters, side, dtype="f32", layout="nchw", groups=1):
    """A convolution with the usual epilogue, at batch 32."""
    x = f"shape: [32, {channels}, {size}, {size}], dtype: {dtype}, layout: {layout}"
    w = f"shape: [{filters}, {channels // groups}, {side}, {side}], dtype: {dtype}"
    nodes = (
        f"{{op: conv, in: [x, w], out: c, pad: {side // 2}, groups: {groups}}}, "
        f"{{op: {'cast, to: f32' if dtype == 'i8' else 'identity'}, in: c, out: d}}, "
        "{op: batchnorm, in: [d, p, p, p, p], out: e}, {op: relu, in: e, out: y}"
    )
    return graph(x, nodes, f"w: {{{w}}}, p: {{shape: [{filters}]}}")


def single(x, node):
    return graph(x, f"{{in: x, out: y, {node}}}")


def matrix_instruction(target, dtype):
    """Empty where the target's matrix units do not take the type."""
    if target in ("gfx908", "gfx90a", "gfx942"):
        return rf"v_mfma_[fi]32_\d+x\d+x\d+_?{dtype}"
    if target in ("gfx1100", "gfx1201") and dtype != "f32":
        return rf"v_wmma_[fi]32_16x16x16_{'iu8' if dtype == 'i8' else dtype}"
    if target.startswith("sm_"):
        return {"f32": r"HG?MMA\S*TF32", "bf16": r"HG?MMA\S*BF16", "i8": "IG?MMA"}.get(
            dtype, "HG?MMA"
        )
    return ""


def assembly_cases(target):
    """The loop takes its weights from its own scalar registers, from s36."""
    f32 = {
        "gfx803": "v_mac_f32",
        "gfx900": "v_fma_f32",
        "gfx906": "v_fmac_f32",
        "gfx908": "v_fmac_f32",
    }
    f16 = "v_mad_mix_f32" if target == "gfx900" else "v_dot2_f32_f16"
    for dtype, multiply in (("f32", f32.get(target, "v_pk_fma_f32")), ("f16", f16)):
        if dtype == "f32" or target != "gfx803":
            loop = rf"s_waitcnt vmcnt\(\d+\) lgkmcnt\(0\).*\n\s*s_load_dwordx(?s:.*?){multiply}\S* v\[?32\S* s\[?36"
            yield Case("gpu_direct_1x1_asm", block(28, 64, 64, 1, dtype), loop)


def matrix_cases(target):
    def case(solver, dtype, *shape, **options):
        text = block(*shape, dtype, "nchw" if dtype == "f32" else "nhwc", **options)
        return Case(solver, text, matrix_instruction(target, dtype))

    has_units = matrix_instruction(target, "f16")
    for dtype in ("f16", "f32", "bf16", "i8") if has_units else ("f32",):
        yield case("gpu_gemm_tiled", dtype, 28, 128, 128, 3)
    if target == "sm_90":
        yield Case("gpu_gemm_hopper", block(28, 128, 128, 3, "f16", "nhwc"), "HGMMA")
    yield case("winograd_fused", "f32", 8, 32, 64, 3)
    yield case("winograd_multipass", "f32", 14, 256, 256, 3)


def in_turn(target, family):
    """Where kernels have no code of their own for any architecture, AMD's targets share them out,
    since hipRTC is slow."""
    if target not in AMD:
        return family
    return [family[AMD.index(target) % len(family)]]


def basic_cases():
    image = "shape: [32, 64, 56, 56]"
    plain = graph(image, "{op: conv, in: [x, w], out: y}", "w: {shape: [8, 64, 3, 3]}")
    return [
        Case("elementwise", single(f"{image}, dtype: bf16", "op: gelu")),
        Case("elementwise", single(image, "op: relu").replace("[y]", "{y: {layout: nhwc}}")),
        Case("gpu_pool", single(f"{image}, dtype: f16", "op: max_pool, kernel: 3, stride: 2")),
        Case("gpu_softmax", single("shape: [32, 1000]", "op: softmax")),
        Case("gpu_conv_plain", plain),
    ]


def cases(target):
    yield from in_turn(target, basic_cases())
    yield Case("gpu_direct", block(8, 32, 64, 5))
    if re.fullmatch(r"gfx[89]..", target):
        yield from assembly_cases(target)
    yield from matrix_cases(target)


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def skip(reason):
    print(f"skipped: {reason}")
    sys.exit(SKIPPED)


def tool(name):
    """LLVM's tools carry their version in their names, and only the newer know every target."""
    names = [f"{name}-{version}" for version in range(30, 18, -1)] + [name]
    return next(filter(None, map(shutil.which, names)), None) or skip(f"{name} is not installed")


def read_amd(path):
    """Gives the symbols, the instructions, and the bytes or registers that went to memory."""
    notes = output(tool("llvm-readelf"), "--notes", "--dyn-syms", path)
    spilled = re.findall(r"\.(?:private_segment_fixed_size|vgpr_spill_count): +(\d+)", notes)
    assert spilled, "the code object has no metadata"
    symbols = re.findall(r"FUNC +GLOBAL .* (\w+)", notes)
    return symbols, output(tool("llvm-objdump"), "-d", path), max(map(int, spilled))


def read_nvidia(path):
    text = output(tool("cuobjdump"), "-res-usage", "-sass", path)
    spilled = re.findall(r"(?:STACK|LOCAL):(\d+)", text)
    return re.findall(r"Function : (\w+)", text), text, max(map(int, spilled))


def faults(command, target, case, folder):
    (folder / "graph.yaml").write_text(case.graph)
    options = ["--target", target, "--solver", case.solver, "--no-cache", "--json"]
    places = [folder / "graph.yaml", "-o", folder / "plan", "--dump", folder]
    done = subprocess.run([command, "compile", *places, *options], capture_output=True, text=True)
    if re.search("compiler is missing|cannot compile for", done.stderr):
        skip(done.stderr.strip())
    if done.returncode:
        yield done.stderr
        return
    (step,) = json.loads(done.stdout)["steps"]
    if case.solver not in (step["solver"], step["algorithm"]):
        yield f"{step['solver']} took its place: {step['rejected']}"
    main = None
    for path in sorted([*folder.glob("*.hsaco"), *folder.glob("*.cubin")]):
        symbols, code, spilled = (read_amd if path.suffix == ".hsaco" else read_nvidia)(path)
        if spilled:
            yield f"{path.name} spills or uses scratch: {spilled}"
        if step["kernel"] in symbols:
            main = code
    if not main:
        yield f"no code object has the symbol {step['kernel']}"
    elif not re.search(case.instruction, main):
        yield f"{step['kernel']} lacks {case.instruction}"


def main(command, target):
    failed = False
    for case in cases(target):
        with tempfile.TemporaryDirectory() as folder:
            found = list(faults(command, target, case, Path(folder)))
        print(f"{case.solver}: {'; '.join(found) or 'ok'}")
        if found:
            print(case.graph)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
