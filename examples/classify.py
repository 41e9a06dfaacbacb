#!/usr/bin/env python3
"""Prints the five ImageNet classes that ResNet-18 finds most likely for a photograph.

The weights are model.safetensors of timm/resnet18.a1_in1k, as published. Needs Pillow.
"""

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

import fusegraph

GRAPH = Path(__file__).resolve().parents[1] / "graphs" / "resnet18.yaml"
SIDE, CROP = 224, 0.95
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def read_photograph(path: Path) -> NDArray[np.float32]:
    """The normalised centre of the picture, with shape [1, 3, SIDE, SIDE]."""
    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file).convert("RGB")
    square = ImageOps.fit(image, (SIDE, SIDE), Image.Resampling.BICUBIC, bleed=(1 - CROP) / 2)
    pixels = (np.asarray(square) / 255 - MEAN) / DEVIATION
    return np.asarray(pixels.transpose(2, 0, 1)[np.newaxis], np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("photograph", type=Path)
    parser.add_argument("--device", help="default: the first GPU, else the CPU")
    parser.add_argument("--dtype", choices=("f32", "f16"), default="f32")
    parser.add_argument("--labels", type=Path, help="a file with one class name on each line")
    options = parser.parse_args()
    try:
        x = read_photograph(options.photograph)
        labels = options.labels.read_text().splitlines() if options.labels else []
        graph = fusegraph.Graph.load(GRAPH, weights=options.weights, dtype=options.dtype)
        plan = fusegraph.Plan(graph, device=options.device)
        logits = plan.run({"x": x.astype(np.float16) if options.dtype == "f16" else x})["logits"][0]
    except (fusegraph.Error, OSError) as error:
        parser.exit(2, f"{error}\n")
    shares = np.exp(logits.astype(np.float64) - logits.max())
    for index in np.argsort(-shares)[:5]:
        label = labels[index] if index < len(labels) else ""
        print(f"{shares[index] / shares.sum():6.1%}  class {index} {label}".rstrip())


if __name__ == "__main__":
    main()
