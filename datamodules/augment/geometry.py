"""Flip, crops, shear, rotation and Mosaic, in one resampling.

Each output image has T tiles: one, or four with Mosaic. A tile is a rectangle of the output that
shows one image of the batch through an affine map. Shape letters: B images, T tiles, M slots.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from lightning_plants.core.boxes import areas, centres, from_centres, sizes
from lightning_plants.core.images import PAD
from lightning_plants.core.samples import IGNORE, MIN_VISIBLE
from lightning_plants.core.structures import IMAGE_FIELDS, OBJECT_FIELDS, Batch, Targets
from lightning_plants.datamodules.augment.rng import BatchRng

NAMES = ("flip", "crop", "resized_crop", "shear", "rotation", "quarter_turn", "mosaic")
_MOSAIC_ZOOM = (0.7, 1.0)


def warp(batch: Batch, rng: BatchRng, side: int) -> Batch:
    """Warp a batch to `side` pixels. Of a larger canvas they show the middle, unless cropped."""
    count, canvas = len(batch.images), batch.images.shape[-1]
    tiles = 4 if rng.uses("mosaic") else 1
    mosaic = rng.applies("mosaic", count, 1)
    # Partners are the next images of the batch, which is shuffled: nothing more is fetched.
    tile = torch.arange(tiles, device=rng.device)
    sources = (torch.arange(count, device=rng.device)[:, None] + tile) % count
    photo = batch.sizes[sources]  # (B, T, 2)

    # Without Mosaic the tiles meet at the far corner, so that the first one is the whole output.
    meet = torch.where(mosaic, (rng.uniform(0.25, 0.75, count, 2) * side).round(), side)[:, None]
    is_far = torch.stack([tile % 2, tile // 2], -1).bool()
    low, high = torch.where(is_far, meet, 0), torch.where(is_far, side, meet)

    cropped = rng.applies("crop", count, tiles)
    zoom = torch.where(cropped, rng.uniform(0.6, 1, count, tiles).rsqrt(), 1)
    zoom = zoom * torch.where(mosaic, rng.uniform(*_MOSAIC_ZOOM, count, tiles), 1)
    zoom = zoom[..., None].expand(-1, -1, 2)
    if rng.uses("resized_crop"):
        resized = rng.applies("resized_crop", count, tiles)
        zoom = zoom * torch.where(resized[..., None], side / canvas / _window(rng, count, tiles), 1)
        cropped = cropped | resized
    linear, inverse = _linear_maps(rng, zoom)
    # A photo slides as far as it still covers its tile or, if it is smaller, stays inside it.
    shown = photo * zoom
    slide = rng.uniform(0, 1, count, tiles, 2).where(
        (cropped | mosaic)[..., None], (canvas > side) / 2
    )
    middle = low + shown / 2 + slide * (high - low - shown)
    shift = middle - _apply(linear, photo / 2)

    axis = torch.arange(side, device=rng.device)
    tile_at = (axis >= meet[..., :1]).long() + 2 * (axis[:, None] >= meet[..., 1:]).long()
    grid = _sampling_grid(inverse, -_apply(inverse, shift), sources, tile_at, canvas)
    images = _resample(batch.images - PAD, grid, "bilinear").add_(PAD)

    boxes, labels, valid = (getattr(batch.targets, name)[sources] for name in OBJECT_FIELDS)
    linear, shift, low, high = (x[:, :, None] for x in (linear, shift, low, high))
    whole = from_centres(_apply(linear, centres(boxes)) + shift, _apply(linear.abs(), sizes(boxes)))
    boxes = whole.clamp(low.tile(2), high.tile(2))
    valid = valid & (areas(boxes) > MIN_VISIBLE * areas(whole))
    targets = Targets(boxes.flatten(1, 2), labels.flatten(1, 2), valid.flatten(1, 2))
    if (instances := batch.targets.instances) is not None:
        owners = _resample(instances[:, None].float(), grid, "nearest")[:, 0].long()
        owners = owners + tile_at * valid.shape[2] * (owners > 0)
        targets = targets._replace(instances=without_dropped(owners, targets.valid))
    if (semantic := batch.targets.semantic) is not None:
        classes = _resample(semantic[:, None].float() - IGNORE, grid, "nearest")[:, 0] + IGNORE
        targets = targets._replace(semantic=classes.byte())
    for name in IMAGE_FIELDS:  # a Mosaic mixes them by its tiles' areas
        if (rows := getattr(batch.targets, name)) is not None:
            in_tile = (high - low).prod(-1) / side**2
            targets = targets._replace(**{name: (rows[sources] * in_tile).sum(1)})
    return Batch(images, targets, torch.full_like(batch.sizes, side))


def without_dropped(instances: Tensor, valid: Tensor) -> Tensor:
    """An instance map with no pixels of the slots that are not valid."""
    kept = F.pad(valid, (1, 0)).gather(1, instances.flatten(1))
    return instances * kept.view_as(instances)


def _window(rng: BatchRng, *shape: int) -> Tensor:
    """(..., 2) shares of the width and height: 20 to 100% of the area, from 3:4 to 4:3."""
    aspect = rng.uniform(-1, 1, *shape).mul(math.log(4 / 3)).exp()
    squares = torch.stack([aspect, 1 / aspect], -1) * rng.uniform(0.2, 1, *shape, 1)
    return squares.sqrt().clamp(max=1)


def _linear_maps(rng: BatchRng, zoom: Tensor) -> tuple[Tensor, Tensor]:
    """(B, T, 2, 2) zoom by (B, T, 2), flip, shear, then rotation; and the inverse."""
    shape = zoom.shape[:2]
    flip = torch.where(rng.applies("flip", *shape), -1.0, 1.0)
    sheared = rng.applies("shear", *shape)
    shear_x, shear_y = (rng.uniform(-1, 1, 2, *shape) * math.radians(10) * sheared).tan()
    angle = rng.amount("rotation", -15, 15, 0, *shape).deg2rad()
    if rng.uses("quarter_turn"):  # of any number, as suits what is seen from above
        turns = rng.uniform(1, 4, *shape).floor() * rng.applies("quarter_turn", *shape)
        angle = angle + turns * (math.pi / 2)
    cos, sin, across, down = angle.cos(), angle.sin(), zoom[..., 0] * flip, zoom[..., 1]
    a, b = (cos - sin * shear_y) * across, (cos * shear_x - sin) * down
    c, d = (sin + cos * shear_y) * across, (sin * shear_x + cos) * down
    inverse = torch.stack([d, -b, -c, a], -1) / (a * d - b * c)[..., None]
    return torch.stack([a, b, c, d], -1).unflatten(-1, (2, 2)), inverse.unflatten(-1, (2, 2))


def _apply(matrices: Tensor, points: Tensor) -> Tensor:
    return (matrices * points[..., None, :]).sum(-1)  # no matmul, which TF32 would round


def _sampling_grid(
    inverse: Tensor, offset: Tensor, sources: Tensor, tile_at: Tensor, canvas: int
) -> Tensor:
    """(B, S, S, 2): where each output pixel lies on the strip that `_resample` reads."""
    count, side = tile_at.shape[:2]
    pitch = canvas + 2
    terms = torch.cat([inverse.flatten(2), offset, sources[..., None] * pitch + 1.0], -1)
    a, b, c, d, x0, y0, top = (
        term[..., None]
        if term.shape[1] == 1
        else term.gather(1, tile_at.flatten(1)).view_as(tile_at)
        for term in terms.unbind(-1)
    )
    axis = torch.arange(side, device=tile_at.device) + 0.5
    x = a * axis + b * axis[:, None] + x0
    y = (c * axis + d * axis[:, None] + y0).clamp(-0.5, canvas + 0.5) + top
    return torch.stack([x * (2 / canvas) - 1, y * (2 / (count * pitch)) - 1], -1)


def _resample(maps: Tensor, grid: Tensor, mode: str) -> Tensor:
    """Sample the batch as one tall strip, its images parted by rows of zeros."""
    strip = F.pad(maps, (0, 0, 1, 1)).transpose(0, 1).flatten(1, 2)
    return F.grid_sample(strip.expand(len(grid), -1, -1, -1), grid, mode, align_corners=False)
