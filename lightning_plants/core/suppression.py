"""Non-maximum suppression of a whole batch, in PyTorch and in an exported graph."""

import torch
from torch import Tensor
from torchvision.ops import batched_nms

from lightning_plants.core.structures import Outputs
from lightning_plants.core.system.hardware import without_autocast
from lightning_plants.core.system.threads import map_ahead

_MANY = 1000  # boxes an image, from which threads repay their start: the CPU's NMS uses one


def survivors(
    boxes: Tensor, scores: Tensor, labels: Tensor, due: Tensor, iou: float
) -> tuple[Tensor, Tensor]:
    """Class-wise NMS, with no cap, of the (B, P, 4) boxes that are `due`. The rest are (B, P).

    Returns the image and the place of each survivor: by image, and then best first.
    """
    if torch.compiler.is_exporting():
        apart = labels[..., None] * (boxes.max() - boxes.min() + 1)
        ranks = torch.where(due, scores, -torch.inf)[:, None]
        chosen = exported_nms(boxes + apart, ranks, iou)
        return chosen[:, 0], chosen[:, 2]

    def of_image(image: int) -> Tensor:
        places = due[image].nonzero()[:, 0]
        with without_autocast(boxes.device):
            return places[batched_nms(*(x[image, places] for x in (boxes, scores, labels)), iou)]

    images, threads = range(len(due)), min(torch.get_num_threads(), len(due))
    is_long = boxes.is_cpu and threads > 1 and due.sum() > _MANY * len(due)
    kept = list(map_ahead(of_image, images, threads=threads) if is_long else map(of_image, images))
    return torch.cat([torch.full_like(own, i) for i, own in enumerate(kept)]), torch.cat(kept)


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
