"""A model's size and speed, from a photo in memory to the result, one image at a time."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import psutil
import torch
from torch.utils.flop_counter import FlopCounterMode

from lightning_plants.core.images import ImageSource
from lightning_plants.core.ops.enhancers import ENHANCERS
from lightning_plants.models.model import Model

# ULS-FRCN's reference: its unchanged Faster R-CNN is reported at 0.5 FPS on a Jetson Nano. The MACs
# are those of `lightning profile -c uls_frcn --model.backbone resnet50 --classes 5`.
JETSON_NANO_FPS, JETSON_NANO_GMACS = 0.5, 249.2
_WARM_UP = 2


def _attention_flops(query: Sequence[int], key: Sequence[int], *_: Any, **__: Any) -> int:
    return 4 * math.prod(query) * key[-2]


def _infer(model: Model, images: torch.Tensor) -> Any:
    return model.predict(images, model.threshold)


def count_macs(model: Model, images: torch.Tensor) -> int:
    """The multiply-accumulates of convolutions, linear layers and attention in one prediction."""
    on_cpu = {torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: _attention_flops}
    with torch.no_grad(), FlopCounterMode(display=False, custom_mapping=on_cpu) as counter:
        _infer(model, images)
    return counter.get_total_flops() // 2


def size_of(model: Any, image: torch.Tensor | None = None) -> dict[str, int]:
    """Its `parameters`, and the `macs` of one input, by default blank. An export does not tell."""
    if not isinstance(model, Model):
        return {}
    side, parameters = model.preprocessing.image_size, list(model.parameters())
    if image is None:
        image = torch.zeros(
            1, model.preprocessing.channels, side, side, device=parameters[0].device
        )
    return {"parameters": sum(p.numel() for p in parameters), "macs": count_macs(model, image)}


def edge_estimate(macs: int, reference_fps: float, reference_gmacs: float) -> float:
    """The frame rate on a device, from that of a reference model on it and the ratio of their work.

    ULS-FRCN writes it as local FPS x (device FPS / local FPS) / FLOP ratio. Both local rates are
    the reference's, and cancel: with this model's own, its smaller work would count twice.
    """
    return reference_fps / (macs / (reference_gmacs * 1e9))


@torch.no_grad()
def profile(
    model: Model,
    photos: Sequence[ImageSource | bytes],
    device: torch.device,
    seconds: float = math.inf,
) -> dict[str, Any]:
    """Median milliseconds of each stage over the photos, with the counts and the peak memory.

    It stops early once it has taken `seconds`.
    """
    model.eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    preprocessing, process = model.preprocessing, psutil.Process()
    plain, peak = replace(preprocessing, enhancer=None), 0
    times: dict[str, list[float]] = {"preprocess_ms": [], "enhancer_ms": [], "latency_ms": []}

    def timed(stage: str, work: Callable[..., Any], *args: Any) -> Any:
        started = time.perf_counter()
        result = work(*args)
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times[stage].append(1000 * (time.perf_counter() - started))
        return result

    def prepare(photo: ImageSource | bytes) -> torch.Tensor:
        canvas = np.array(plain.load(photo)[0])
        pixels = torch.from_numpy(canvas).to(device).permute(2, 0, 1)[None]
        plain.normalise(pixels)
        return pixels

    deadline = time.monotonic() + seconds
    for photo in [photos[0]] * _WARM_UP + list(photos):
        if time.monotonic() > deadline and len(times["latency_ms"]) > _WARM_UP:
            break
        pixels = timed("preprocess_ms", prepare, photo)
        if preprocessing.enhancer and isinstance(model, Model):  # an export's is in its graph
            timed("enhancer_ms", ENHANCERS[preprocessing.enhancer], pixels.float())
        images = preprocessing.normalise(pixels)
        timed("latency_ms", _infer, model, images)
        peak = max(peak, process.memory_info().rss)
    medians = {stage: statistics.median(ms[_WARM_UP:] or [0]) for stage, ms in times.items()}
    return {
        **size_of(model, images),
        **{stage: round(value, 3) for stage, value in medians.items()},
        "fps": round(1000 / sum(medians.values()), 3),
        "peak_memory_mb": round(
            (torch.cuda.max_memory_allocated(device) if device.type == "cuda" else peak) / 1e6
        ),
        "device": str(device),
        "threads": torch.get_num_threads(),
        "image_size": preprocessing.image_size,
        "images": len(times["latency_ms"]) - _WARM_UP,
    }
