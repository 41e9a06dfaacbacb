"""Tests use the checkout's package, and build/libfusegraph.so unless FUSEGRAPH_LIBRARY is set."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "python"))
os.environ.setdefault("FUSEGRAPH_LIBRARY", str(ROOT / "build" / "libfusegraph.so"))
