"""Whether a batch fits, found out before training: on a CPU the kernel kills without a word."""

import math

import torch
from torch import Tensor

from lightning_plants.core.errors import UserError
from lightning_plants.core.protocols import has_fixed_size
from lightning_plants.core.structures import Targets
from lightning_plants.core.system.hardware import device_of, free_memory
from lightning_plants.models.autoencoder import Autoencoder
from lightning_plants.models.folding import evaluating
from lightning_plants.models.model import Model

_PROBE_SIDE = 256
_WEIGHT_COPIES = 5  # gradients, two moments, the average and the best so far
_BYTES_A_PIXEL = 100  # float copies of the image and the grids that augmentation makes


def out_of_memory(detail: str, batch_size: int | None = None) -> UserError:
    """The error for a batch that does not fit. `batch_size` is the largest that does, if known."""
    smaller = f"--data.batch_size {batch_size} or less" if batch_size else "a smaller batch size"
    fewer = f"{smaller} (--trainer.accumulate_grad_batches makes up for it), "
    fewer = "" if batch_size == 0 else fewer
    return UserError(
        f"A batch does not fit in memory: {detail}. Use {fewer}"
        "a smaller --data.image_size or a smaller --model.backbone."
    )


def check_batch_fits(
    model: Model,
    batch_size: int,
    size: int,
    device: torch.device,
    mixed: bool,
    sharers: int,
    shards: int,
    loss_graphs: int = 0,
    resident: int = 0,
) -> None:
    """Refuse a batch whose activations, measured on one small image, exceed the free memory.

    `sharers` processes use the same memory, and FSDP cuts the weights into `shards`. On a GPU
    each of the `loss_graphs` keeps the head's activations, and the images take `resident` bytes.
    """
    multiple = model.encoder.size_multiple
    side = min(size, math.ceil(_PROBE_SIDE / multiple) * multiple)
    if has_fixed_size(model.encoder.backbone):
        side = size
    saved = _saved_bytes(model, side)
    if loss_graphs:
        saved += loss_graphs * (_saved_bytes(model, side, with_loss=True) - saved)
    activations = saved * (size / side) ** 2 * (0.5 if mixed else 1)
    an_image = activations + _BYTES_A_PIXEL * size**2
    fixed = sum(p.nbytes * (_WEIGHT_COPIES if p.requires_grad else 2) for p in model.parameters())
    fixed = fixed // shards + resident
    needed, free = fixed + batch_size * an_image, free_memory(device) / sharers
    if needed > free:
        fitting = max(0, int((0.8 * free - fixed) / an_image))
        raise out_of_memory(
            f"{batch_size} images of {size} px need about {needed / 1e9:.1f} GB, and "
            f"{free / 1e9:.1f} GB are free",
            fitting,
        )


def _saved_bytes(model: Model, side: int, with_loss: bool = False) -> int:
    """What autograd keeps of one image's pass through the encoder, and a decoder or loss."""
    weights = {parameter.untyped_storage().data_ptr() for parameter in model.parameters()}
    saved: dict[int, int] = {}

    def count(tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        if storage.data_ptr() not in weights:
            saved[storage.data_ptr()] = storage.nbytes()
        return tensor.detach()

    run = model.loss_terms if isinstance(model, Autoencoder) else model.encoder
    hooks = torch.autograd.graph.saved_tensors_hooks(count, lambda x: x)
    with torch.enable_grad(), hooks, evaluating(model):
        images = torch.zeros(1, model.preprocessing.channels, side, side, device=device_of(model))
        if with_loss:
            box = images.new_tensor([[[0, 0, side / 2, side / 2]]])
            model.loss_terms(images, Targets(box, box[..., 0].long(), box[..., 2] > 0))
        else:
            run(images)
    return sum(saved.values())
