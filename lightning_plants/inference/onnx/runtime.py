"""An exported .onnx file, standing in for the model that it was made from."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lightning_plants.core.errors import UserError, first_line
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.structures import Targets, by_image
from lightning_plants.models.file import ModelFile

_OF_THE_FILE = "InvalidProtobuf", "InvalidGraph", "InvalidArgument"  # among its errors


def export_library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise UserError(
            f"ONNX files need {name}. Install the export extra, or: "
            "pip install onnx onnxscript onnxruntime"
        ) from error


@dataclass(frozen=True)
class _UpToTheCanvas(Preprocessing):
    """The graph crops, enhances and normalises for itself."""

    def normalise(self, images: Tensor) -> Tensor:
        return images.permute(0, 2, 3, 1).to(getattr(torch, np.dtype(self.canvas_type).name))


class ExportedModel(nn.Module):
    """A model that runs in ONNX Runtime: on a CUDA `device` with that build, or on the CPU."""

    def __init__(self, path: Path, device: torch.device | None = None) -> None:
        super().__init__()
        runtime = export_library("onnxruntime")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.log_severity_level = 4  # its errors are raised as well
        # Between two batches the cores are needed to decode photos.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        wanted = ["CPUExecutionProvider"]
        if device and device.type == "cuda":
            wanted.insert(0, "CUDAExecutionProvider")
        providers = [name for name in wanted if name in runtime.get_available_providers()]
        index = (device and device.index) or 0
        settings = [{"device_id": index} if "CUDA" in name else {} for name in providers]
        try:
            self._session = runtime.InferenceSession(path, options, providers, settings)
        except Exception as error:  # it has a class for each status, with no common base
            cause = first_line(error)[-200:]
            if type(error).__name__ in _OF_THE_FILE:
                raise UserError(
                    f"{path} is damaged, or is not an ONNX file ({cause}). Export it again."
                ) from error
            raise UserError(
                f"ONNX Runtime cannot open {path} ({cause}). Try --device cpu, upgrade "
                "onnxruntime, or export it again."
            ) from error
        saved = ModelFile.described(path, self._session.get_modelmeta().custom_metadata_map)
        self.task, self.class_names, self.threshold = saved.task, saved.class_names, saved.threshold
        self.architecture, self.calibration = saved.architecture, saved.calibration
        self.lineage, self.sizes = saved.lineage, saved.sizes
        self.preprocessing = _UpToTheCanvas(**vars(saved.preprocessing))

    def predict(self, pixels: Tensor, threshold: float = 0.001) -> list[Any]:
        return self.predict_with_unknown(pixels, threshold)[0]

    def predict_with_unknown(
        self, pixels: Tensor, threshold: float
    ) -> tuple[list[Any], list[bool]]:
        inputs = {"pixels": pixels.contiguous().cpu().numpy()}
        if self.task.labels.has_objects:
            inputs["threshold"] = np.array(threshold, np.float32)
        names = [output.name for output in self._session.get_outputs()]
        values = (torch.from_numpy(x).to(pixels.device) for x in self._session.run(names, inputs))
        outputs = dict(zip(names, values, strict=True))
        unknown = outputs.pop("unknown", torch.zeros(len(pixels), dtype=torch.bool))
        return by_image(outputs, len(pixels)), unknown.tolist()

    def predict_with_losses(
        self, pixels: Tensor, targets: Targets, threshold: float
    ) -> tuple[list[Any], dict[str, Tensor]]:
        return self.predict(pixels, threshold), {}
