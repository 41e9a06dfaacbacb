"""Reads NEON's micro-kernels in an archive: no loop that multiplies may touch the stack."""

import re
import subprocess
import sys

TILE = re.compile(r"<((?:F32|I16_PAIR|U8_QUAD|SIGNED_QUAD|UNSIGNED_QUAD)_\dx\d)>:")
PRODUCTS = {"fmla", "smull", "sdot", "udot", "usdot", "usmmla"}
VECTOR_ON_STACK = re.compile(r"\b[qdsv]\d+.*\[sp")
SHAPES = 5 * 6 * 4  # kinds of word, rows and vectors


def functions(archive):
    listing = subprocess.run(
        ["aarch64-linux-gnu-objdump", "-d", "--no-show-raw-insn", archive],
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    for block in listing.split("\n\n"):
        if found := TILE.search(block):
            lines = re.findall(r"^ *([0-9a-f]+):\t(\S+)\t?(.*)$", block, re.MULTILINE)
            yield found[1], [(int(at, 16), name, operands) for at, name, operands in lines]


def inner_loops(code):
    """Each run from a branch's target back to it, with no other branch between."""
    for at, name, operands in code:
        target = re.search(r"([0-9a-f]+) <", operands)
        if name.startswith(("b.", "cb", "tb")) and target and int(target[1], 16) <= at:
            body = [line for line in code if int(target[1], 16) <= line[0] < at]
            if not any("<" in line[2] for line in body):
                yield body


def main(archive):
    tiles, faults, seen = dict(functions(archive)), [], set()
    for name, code in tiles.items():
        loops = [body for body in inner_loops(code) if PRODUCTS & {line[1] for line in body}]
        seen |= {line[1] for body in loops for line in body}
        if not loops:
            faults.append(f"{name} has no loop of products")
        if any(VECTOR_ON_STACK.search(line[2]) for body in loops for line in body):
            faults.append(f"{name} keeps a vector on the stack")
    if len(tiles) != SHAPES or PRODUCTS - seen:
        faults.append(f"found {len(tiles)} of {SHAPES} tiles, and no {PRODUCTS - seen or 'less'}")
    print("\n".join(faults) or f"{SHAPES} micro-kernels keep their sums in registers")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
