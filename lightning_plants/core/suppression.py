"""Non-maximum suppression of a whole batch, in PyTorch and in an exported graph."""

import torch
from torch import Tensor
from torchvision.ops import batched_nms

from lightning_plants.core.structures import Outputs
from lightning_plants.core.system.hardware import without_autocast
from lightning_plants.core.system.threads import map_ahead

_MANY = 1000  # boxes an image above which threads pay off: the CPU's NMS is single-threaded


def survivors(
    boxes: Tensor, scores: Tensor, labels: Tensor, valid: Tensor, iou: float
) -> tuple[Tensor, Tensor]:
    """Class-wise NMS, with no cap, of the `valid` (B, P, 4) boxes. The other tensors are (B, P).

    Returns the image and the place of each survivor: by image, and then best first.
    """
    if torch.compiler.is_exporting():
        offsets = labels[..., None] * (boxes.max() - boxes.min() + 1)
        ranks = torch.where(valid, scores, -torch.inf)[:, None]
        chosen = exported_nms(boxes + offsets, ranks, iou)
        return chosen[:, 0], chosen[:, 2]

    def of_image(image: int) -> Tensor:
        places = valid[image].nonzero()[:, 0]
        with without_autocast(boxes.device):
            return places[batched_nms(*(x[image, places] for x in (boxes, scores, labels)), iou)]

    images, threads = range(len(valid)), min(torch.get_num_threads(), len(valid))
    use_threads = boxes.is_cpu and threads > 1 and valid.sum() > _MANY * len(valid)
    results = map_ahead(of_image, images, threads=threads) if use_threads else map(of_image, images)
    kept = list(results)
    return torch.cat([torch.full_like(places, i) for i, places in enumerate(kept)]), torch.cat(kept)


def suppress(
    boxes: Tensor, scores: Tensor, labels: Tensor, threshold: float | Tensor, iou: float
) -> Outputs:
    """The survivors among the candidates that score at least `threshold`."""
    kept = survivors(boxes, scores, labels, scores >= threshold, iou)
    return {"images": kept[0], "boxes": boxes[kept], "scores": scores[kept], "labels": labels[kept]}


@torch.library.custom_op("lightning_plants::exported_nms", mutates_args=())
def exported_nms(boxes: Tensor, scores: Tensor, iou: float) -> Tensor:
    """Stands for ONNX's NonMaxSuppression, which takes any number of images."""
    raise NotImplementedError("It is only ever translated.")


@exported_nms.register_fake
def _rows_of_any_number(boxes: Tensor, scores: Tensor, iou: float) -> Tensor:
    rows = torch.library.get_ctx().new_dynamic_size()
    return boxes.new_empty(rows, 3, dtype=torch.int64)
