"""Compiles vendor_headers.c against one vendor header: vendor_headers.py PART COMPILER..."""

import os
import subprocess
import sys
from pathlib import Path

SKIPPED = 77
ROOT = Path(__file__).resolve().parents[2]
ROCM = [os.environ.get("ROCM_PATH"), "/opt/rocm", "/usr"]
CUDA = [os.environ.get("CUDA_PATH"), "/usr/local/cuda", "/usr"]
HEADERS = {
    "HIP": ("hip/hip_runtime_api.h", ROCM),
    "HIPRTC": ("hip/hiprtc.h", ROCM),
    "COMGR": ("amd_comgr/amd_comgr.h", ROCM),
    "CUDA": ("cuda.h", CUDA),
    "NVRTC": ("nvrtc.h", CUDA),
}


def main(part, *compiler):
    header, roots = HEADERS[part]
    folders = [Path(root, "include") for root in roots if root]
    found = next((folder for folder in folders if (folder / header).exists()), None)
    if not found:
        print(f"skipped: {header} is not installed")
        return SKIPPED
    print(found / header)
    options = ["-std=c11", "-fsyntax-only", f"-D{part}"]
    includes = [f"-I{folder}" for folder in (ROOT, ROOT / "include", found)]
    return subprocess.call([*compiler, *options, *includes, Path(__file__).with_suffix(".c")])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
