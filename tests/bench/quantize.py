"""Quantises an ONNX file with ONNX Runtime's tools, as their documentation suggests."""

import logging
import tempfile
from pathlib import Path

# The static tool's settings for each form, beside its defaults.
FORMS = {
    "qdq": {"per_channel": True},
    "qdq-tensor": {},
    "qdq-u8": {"per_channel": True, "activation_type": "QUInt8"},
    "operators": {"per_channel": True, "activation_type": "QUInt8", "quant_format": "QOperator"},
}


class _Samples:
    def __init__(self, name, arrays):
        self.feeds = ({name: array} for array in arrays)

    def get_next(self):
        return next(self.feeds, None)


def static(source, target, arrays, form="qdq", name="x"):
    """Calibrates on the arrays, each of which is one value of the model's input."""
    from onnxruntime import quantization

    logging.disable(logging.WARNING)
    kinds = {"activation_type": quantization.QuantType, "quant_format": quantization.QuantFormat}
    settings = {key: kinds[key][v] if key in kinds else v for key, v in FORMS[form].items()}
    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder) / "prepared.onnx"
        quantization.quant_pre_process(str(source), str(prepared), skip_symbolic_shape=True)
        quantization.quantize_static(prepared, target, _Samples(name, arrays), **settings)


def dynamic(source, target):
    import onnx
    from onnxruntime import quantization

    logging.disable(logging.WARNING)
    model = onnx.load(source)
    del model.graph.value_info[:]  # the tool transposes weights, and leaves their old shapes here
    quantization.quantize_dynamic(model, target)


def set_batch(path, batch):
    """For a model that has no constant with the batch's size in it."""
    import onnx

    model = onnx.load(path)
    del model.graph.value_info[:]
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = batch
    onnx.save(model, path)
