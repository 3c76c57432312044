"""A model as one ONNX graph, from uint8 canvases to results, with NMS and a free batch size."""

import copy
import io
import logging
import operator
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lightning_plants.core.errors import UserError, first_line, require
from lightning_plants.core.protocols import Exports
from lightning_plants.inference.onnx.runtime import export_library
from lightning_plants.models.file import describe
from lightning_plants.models.model import Model

OPSET = 18
_MOST_BYTES = 2**31  # of one protobuf message


class _Graph(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model, self.names = model, model.task.output_names
        if model.novelty:
            self.names += ("unknown",)

    def forward(self, pixels: Tensor, threshold: Tensor | float = 0.0) -> tuple[Tensor, ...]:
        images = self.model.preprocessing.normalise(pixels.permute(0, 3, 1, 2))
        outputs = self.model.outputs(images, features := self.model.encoder(images), threshold)
        if self.model.novelty:
            outputs["unknown"] = self.model.novelty(features.pooled)
        return tuple(outputs[name] for name in self.names)


@contextmanager
def quietly() -> Iterator[None]:
    """Silence the exporter and the quantiser, which remark on much that a user cannot act on."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)


def _translations() -> dict[Any, Any]:
    op = export_library("onnxscript").opset18

    def nms(boxes: Any, scores: Any, iou: float) -> Any:
        most, floor = op.Constant(value_ints=[2**31 - 1]), op.Constant(value_floats=[-1e30])
        return op.NonMaxSuppression(boxes, scores, most, op.Constant(value_floats=[iou]), floor)

    def roi_pool(maps: Any, regions: Any, scale: float, height: int, width: int) -> Any:
        """The exporter's own takes other arguments than torchvision gives."""
        crops = op.MaxRoiPool(maps, regions, pooled_shape=[height, width], spatial_scale=scale)
        return crops, op.Cast(crops, to=6)  # the second, the maxima's places, is never read

    def at_most(a: Any, b: Any) -> Any:
        """The checks on a free size can hold a bound that is just past int64."""
        return op.LessOrEqual(a, min(b, 2**63 - 1) if isinstance(b, int) else b)

    return {
        operator.le: at_most,
        torch.ops.lightning_plants.exported_nms.default: nms,
        torch.ops.torchvision.roi_pool.default: roi_pool,
    }


def check_exportable(model: Model) -> None:
    """Refuse a model that cannot become an ONNX file, before any work is done."""
    model.task.result_class()  # which refuses a task that predicts nothing
    require(
        isinstance(model.head, Exports),
        f"The head '{model.architecture.head}' has no `outputs`, which an export needs. "
        "See docs/extending.md.",
    )
    require(
        sum(tensor.nbytes for tensor in model.state_dict().values()) < 0.98 * _MOST_BYTES,
        "The model is larger than the 2 GB that one ONNX file holds.",
    )


def to_onnx(model: Model) -> Any:
    """The graph, with the model file's description as its metadata."""
    onnx, translations = export_library("onnx"), _translations()
    plain = copy.deepcopy(model).to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    graph, side = _Graph(plain.requires_grad_(False)).eval(), model.preprocessing.canvas_size
    shape = 2, side, side, model.preprocessing.channels
    inputs = {"pixels": torch.from_numpy(np.zeros(shape, model.preprocessing.canvas_type))}
    if model.task.labels.has_objects:
        inputs["threshold"] = torch.tensor(model.threshold)
    try:
        with quietly():
            program = torch.onnx.export(
                graph,
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=graph.names,
                dynamic_shapes=({0: "batch"}, None)[: len(inputs)],
                custom_translation_table=translations,
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        parts = model.architecture
        raise UserError(
            f"'{parts.backbone}' with '{parts.head}' cannot be exported to ONNX "
            f"({first_line(error.__cause__ or error)[:300]}). Choose another backbone."
        ) from error
    assert program is not None
    proto = program.model_proto
    for part in (proto.graph, *proto.graph.node, *proto.graph.value_info, *proto.graph.input):
        del part.metadata_props[:]  # stack traces, with the paths of this machine
    if "threshold" in inputs:  # an input with a value of its own may be left out
        default = np.array(model.threshold, np.float32)
        proto.graph.initializer.append(onnx.numpy_helper.from_array(default, "threshold"))
    onnx.helper.set_model_props(proto, describe(model))
    return proto
