"""An exported graph with 8-bit weights and activations."""

import math
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from lightning_plants.inference.onnx.export import quietly
from lightning_plants.inference.onnx.runtime import export_library

_LAYERS = ("Conv", "Gemm", "MatMul")
_EARLY = 0.005  # of the weights


class _Calibration:
    def __init__(self, canvases: Iterable[np.ndarray]) -> None:
        self._inputs = ({"pixels": canvas[None]} for canvas in canvases)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._inputs, None)


def _float_layers(graph: Any) -> list[str]:
    """The first layers and the depthwise ones: they hold few weights, lose most, and gain no speed.

    So do products of two activations, as in attention.
    """
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    layers = [(node, shapes.get(node.input[1])) for node in graph.node if node.op_type in _LAYERS]
    before = np.cumsum([math.prod(shape or [0]) for _, shape in layers])
    return [
        node.name
        for (node, shape), count in zip(layers, before, strict=True)
        if shape is None
        or count < _EARLY * before[-1]
        or (node.op_type == "Conv" and shape[1] == 1)
    ]


def quantised(proto: Any, canvases: Iterable[np.ndarray]) -> Any:
    """Calibrated on (S, S, 3) uint8 canvases. The metadata stays."""
    onnx, tools = export_library("onnx"), export_library("onnxruntime.quantization")
    export_library("onnxruntime").set_default_logger_severity(3)
    with tempfile.TemporaryDirectory() as scratch, quietly():
        source, target = Path(scratch, "float.onnx"), Path(scratch, "int8.onnx")
        onnx.save(proto, source)
        tools.quantize_static(
            source,
            target,
            _Calibration(canvases),
            op_types_to_quantize=list(_LAYERS),
            nodes_to_exclude=_float_layers(proto.graph),
            per_channel=True,
            activation_type=tools.QuantType.QUInt8,
            weight_type=tools.QuantType.QInt8,
            reduce_range=True,  # x86 CPUs without VNNI would saturate their 16-bit sums
            extra_options={"CalibMovingAverage": True},  # one glaring photo must not set a range
        )
        return onnx.load(target)
