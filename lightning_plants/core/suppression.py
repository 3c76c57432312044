"""Non-maximum suppression of a whole batch, in PyTorch and in an exported graph."""

import torch
from torch import Tensor
from torchvision.ops import batched_nms

from lightning_plants.core.boxes import paired_iou
from lightning_plants.core.structures import Outputs
from lightning_plants.core.system.hardware import without_autocast
from lightning_plants.core.system.threads import map_ahead

_MANY = 1000  # boxes an image above which threads pay off: the CPU's NMS is single-threaded
_VOTERS, _ONE_IN = 1024, 8  # an image's best boxes vote: so many, or one in so many if that is more
_WORTH_A_VOTE = 0.03  # a score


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


def voted(boxes: Tensor, scores: Tensor, kept: tuple[Tensor, Tensor], iou: float) -> Tensor:
    """(N, 4): the `survivors`, each averaged with the boxes that overlap it by more than `iou`.

    This is box voting (Gidaris and Komodakis, 2015), weighted by the squares of the scores. The
    many weak survivors stay as they are, which bounds the work.
    """
    best, places = scores.topk(min(max(_VOTERS, scores.shape[1] // _ONE_IN), scores.shape[1]))
    rows = (scores[kept] >= best[kept[0], -1].clamp(min=_WORTH_A_VOTE)).nonzero()[:, 0]
    found, images = boxes[kept], kept[0][rows]
    own, voters = found[rows], boxes.gather(1, places[..., None].expand(-1, -1, 4))[images]
    votes = (paired_iou(own[:, None], voters) > iou) * best[images].square()
    means = ((votes[..., None] * voters).sum(1) + 1e-12 * own) / (votes.sum(1)[:, None] + 1e-12)
    return found.index_put((rows,), means)


def suppress(
    boxes: Tensor,
    scores: Tensor,
    labels: Tensor,
    threshold: float | Tensor,
    iou: float,
    voting_iou: float | None = None,
) -> Outputs:
    """The survivors among the candidates that score at least `threshold`."""
    kept = survivors(boxes, scores, labels, scores >= threshold, iou)
    found = voted(boxes, scores, kept, voting_iou) if voting_iou else boxes[kept]
    return {"images": kept[0], "boxes": found, "scores": scores[kept], "labels": labels[kept]}


@torch.library.custom_op("lightning_plants::exported_nms", mutates_args=())
def exported_nms(boxes: Tensor, scores: Tensor, iou: float) -> Tensor:
    """Stands for ONNX's NonMaxSuppression, which takes any number of images."""
    raise NotImplementedError("It is only ever translated.")


@exported_nms.register_fake
def _rows_of_any_number(boxes: Tensor, scores: Tensor, iou: float) -> Tensor:
    rows = torch.library.get_ctx().new_dynamic_size()
    return boxes.new_empty(rows, 3, dtype=torch.int64)
