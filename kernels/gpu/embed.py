"""Writes kernel sources into a C file: embed.py OUTPUT ROOT FILE..."""

import os
import sys
from pathlib import Path


def main(output: str, root: str, *files: str) -> None:
    lines = ['#include "kernels/gpu/launch.h"']
    rows = []
    for index, file in enumerate(files):
        data = ",".join(map(str, Path(file).read_bytes() + b"\0"))
        lines.append(f"static const unsigned char text_{index}[] = {{{data}}};")
        rows.append(f'{{"{os.path.relpath(file, root)}", (const char *)text_{index}}},')
    lines += ["const fg_source_file fg_source_files[] = {", *rows, "};"]
    lines.append(f"const int fg_source_file_count = {len(files)};\n")
    Path(output).write_text("\n".join(lines))


if __name__ == "__main__":
    main(*sys.argv[1:])
