"""`trainer.predict`: a batch through the pipeline that every other prediction uses."""

from dataclasses import replace
from typing import Any

from torchvision.io import encode_jpeg

from lightning_plants.core.system.hardware import device_of, without_autocast
from lightning_plants.datamodules.loading.tensor_batches import TensorBatches, unpack
from lightning_plants.inference.frames import Frame
from lightning_plants.inference.pipeline import Pipeline
from lightning_plants.inference.predictor import BATCH_SIZE
from lightning_plants.inference.result_list import Results
from lightning_plants.models.model import Model


def predict_batch(model: Model, batch: Any, converter: TensorBatches | None) -> Results:
    """Predict on a list of samples or, with a `converter`, on a DataLoader's batch."""
    if converter is None:
        frames = list(map(Frame.of, batch))
        origins = [frame.without_pixels() for frame in frames]
    else:
        images = [x.round().clamp(0, 255).byte().cpu() for x in converter.pixels(unpack(batch)[0])]
        names = list(map(str, converter.next_indices(len(images))))
        frames = list(map(Frame, names, (image.permute(1, 2, 0).numpy() for image in images)))
        # The Trainer holds every result, so each keeps only a JPEG of its image for `plot`.
        origins = list(map(Frame, names, (x.numpy().tobytes() for x in encode_jpeg(images, 90))))
    device, threshold = device_of(model), model.threshold if model.task.labels.has_objects else 0
    pipeline = Pipeline(
        model.task.result_class(), model, device, model.preprocessing, threshold, BATCH_SIZE
    )
    with without_autocast(device):
        results = list(pipeline(frames, threads=3))
    kept = [replace(result, origin=origin) for result, origin in zip(results, origins, strict=True)]
    return Results(kept, model.task, model.class_names)
