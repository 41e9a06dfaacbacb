"""Converts an ONNX model to a graph file and a safetensors file, which need no Python to run."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from .._native import Error, PathLike, Status

try:
    import onnx
    from google.protobuf.message import DecodeError

    from ._reader import Reader
except ModuleNotFoundError as missing:
    raise ImportError(f"{missing}; install fusegraph[onnx]") from None

__all__ = ["convert", "main"]


def convert(
    model: PathLike | onnx.ModelProto, path: PathLike, *, dims: Mapping[str, int] | None = None
) -> None:
    """Writes the graph to `path`, and its weights beside it with the suffix .safetensors.

    A named first axis stays named, with 1 or its entry in `dims` as the default. Other named axes
    are fixed at their entries in `dims`. The error lists every node that cannot be converted.
    """
    graph = Path(path)
    weights = graph.with_suffix(".safetensors")
    if weights == graph:
        raise Error(f"{graph}: the graph cannot have its weights file's name")
    try:
        loaded = model if isinstance(model, onnx.ModelProto) else onnx.load(Path(model))
        Reader(loaded, dims or {}).read().write(graph.stem, graph, weights)
    except OSError as error:
        raise Error(str(error), Status.IO) from error
    except (DecodeError, onnx.checker.ValidationError) as error:
        raise Error(f"{model}: not a readable ONNX model: {error}", Status.DATA) from error


def _dimension(text: str) -> tuple[str, int]:
    name, _, size = text.partition("=")
    if not size.isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not of the form NAME=N")
    return name, int(size)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("fusegraph-onnx", description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("-o", "--output", type=Path, help="default: the model's path with .yaml")
    parser.add_argument(
        "--dim",
        action="append",
        type=_dimension,
        default=[],
        metavar="NAME=N",
        help="a named size's value",
    )
    options = parser.parse_args(arguments)
    try:
        convert(
            options.model,
            options.output or options.model.with_suffix(".yaml"),
            dims=dict(options.dim),
        )
    except Error as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 2
    return 0
