#!/usr/bin/env python3
"""Quantises a published classifier with ONNX Runtime's tool, and compares the classes named.

The photographs also calibrate it. The script fails if ours and ONNX Runtime's differ for any.
"""

import os
import sys
import tempfile
import warnings
from pathlib import Path

import common
import quantize

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# isort: split
import onnxruntime
import timm
import torch
from PIL import Image

import fusegraph
import zoo


def main():
    parser = common.parser(__doc__)
    parser.add_argument("photographs", type=Path, nargs="+")
    parser.add_argument("--model", default="resnet50.a1_in1k", help="one of timm's")
    parser.add_argument("--form", choices=quantize.FORMS, default="qdq")
    options = common.parse(parser)
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    module = timm.create_model(options.model, pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    describe = timm.data.ImageNetInfo().index_to_description
    images = [prepare(Image.open(path).convert("RGB"))[None] for path in options.photographs]
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder) / "f32.onnx", Path(folder) / "i8.onnx"
        zoo.export(module, images[0], source)
        quantize.static(source, target, [x.numpy() for x in images], options.form)
        session = onnxruntime.InferenceSession(target)
        plan = fusegraph.Plan(fusegraph.Graph.load(target), device=options.device)
    differing = 0
    for path, x in zip(options.photographs, images, strict=True):
        feeds = {"x": x.numpy()}
        ours, theirs = int(plan.run(feeds)["y"].argmax()), int(session.run(None, feeds)[0].argmax())
        differing += ours != theirs
        note = f"  DIFFERS from {describe(theirs)}" * (ours != theirs)
        print(f"{path.name:24} {describe(ours)}{note}")
    print(f"{len(images) - differing} of {len(images)} agree")
    return int(differing > 0)


if __name__ == "__main__":
    sys.exit(main())
