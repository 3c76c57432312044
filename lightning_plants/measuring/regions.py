"""The pixels of each object in a photo, and which objects lie within which."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from lightning_plants.core.images import Size
from lightning_plants.core.samples import IGNORE, Sample, Shape
from lightning_plants.datamodules.shapes import draw_shape, extent, semantic_map

_TOUCHING = np.ones((3, 3), bool)
_SPECK = 9  # pixels; a smaller piece of a class map is no object
_STRAY = 0.01  # of a class map's largest leaf; a smaller piece is no leaf


class Part(NamedTuple):
    """What one class takes up of an object, such as a leaf's lesions."""

    pixels: int = 0
    pieces: int = 0


@dataclass(eq=False)
class Region:
    """One object: a patch of its photo, cut down to it."""

    pixels: np.ndarray  # (height, width) bool
    left: int
    top: int
    name: str  # of its class
    score: float | None = None
    parts: dict[str, Part] = field(default_factory=dict)  # by class
    inner: Sequence[Region] = ()  # the pieces of those parts

    def __post_init__(self) -> None:
        x1, y1, x2, y2 = map(int, extent(self.pixels))
        self.pixels, self.left, self.top = self.pixels[y1:y2, x1:x2], self.left + x1, self.top + y1

    @property
    def box(self) -> tuple[int, int, int, int]:
        height, width = self.pixels.shape
        return self.left, self.top, self.left + width, self.top + height

    def within(self, box: Sequence[int]) -> np.ndarray:
        """Its pixels in any xyxy window of the photo."""
        window = np.zeros((box[3] - box[1], box[2] - box[0]), bool)
        (x1, y1), (x2, y2) = np.maximum(self.box, box)[:2], np.minimum(self.box, box)[2:]
        if x2 > x1 and y2 > y1:
            own = self.pixels[y1 - self.top : y2 - self.top, x1 - self.left : x2 - self.left]
            window[y1 - box[1] : y2 - box[1], x1 - box[0] : x2 - box[0]] = own
        return window


class ClassMap(NamedTuple):
    """The class of each pixel of a photo."""

    labels: np.ndarray  # (height, width) uint8; 0 is the background
    class_names: Sequence[str]


Outlines = ClassMap | list[Region]


def pieces(mask: np.ndarray, name: str, left: int = 0, top: int = 0) -> Iterator[Region]:
    """The connected pieces of a mask, which lies at `left`, `top` in its photo."""
    whole = Region(mask, left, top, name)
    if whole.pixels.size:
        numbers, _ = ndimage.label(whole.pixels, _TOUCHING)
        for number, (rows, columns) in enumerate(ndimage.find_objects(numbers), 1):
            pixels = numbers[rows, columns] == number
            yield Region(pixels, whole.left + columns.start, whole.top + rows.start, name)


def objects_in(found: Outlines, within: str | None, apart: Collection[str] = ()) -> list[Region]:
    """The objects to measure: all, or those of the class `within`, each whole and with its parts.

    The classes `apart` are objects in either case, and never parts.
    """
    if isinstance(found, ClassMap):
        names = [name for name in found.class_names[1:] if not within or name in apart]
        return [*(_hosts(found, within, apart) if within else ()), *_of_classes(found, names)]
    found = [region for region in found if region.pixels.size]
    if not within:
        return found
    others = [r for r in found if r.name != within and r.name not in apart]
    hosts = _nested([r for r in found if r.name == within], others)
    return hosts + [r for r in found if r.name in apart]


def _of_classes(found: ClassMap, names: Collection[str], *corner: int) -> list[Region]:
    return [
        region
        for label, name in enumerate(found.class_names)
        if label and name in names
        for region in pieces(found.labels == label, name, *corner)
        if np.count_nonzero(region.pixels) >= _SPECK
    ]


def _hosts(found: ClassMap, within: str, apart: Collection[str]) -> Iterator[Region]:
    """A whole leaf is a connected piece of any classes, that holds some of the leaf's own."""
    names, mask = found.class_names, found.labels > 0
    for name in apart:
        mask &= found.labels != names.index(name)
    candidates = list(pieces(mask, within))
    areas = [np.count_nonzero(region.pixels) for region in candidates]
    least = max(_SPECK, _STRAY * max(areas, default=0))
    for host in (region for region, area in zip(candidates, areas, strict=True) if area >= least):
        x1, y1, x2, y2 = host.box
        own = found.labels[y1:y2, x1:x2] * host.pixels
        counts = {name: np.count_nonzero(own == k) for k, name in enumerate(names) if k}
        if counts.pop(within):
            present = [name for name, count in counts.items() if count]
            host.inner = _of_classes(ClassMap(own, names), present, x1, y1)
            for name in present:
                host.parts[name] = Part(int(counts[name]), sum(r.name == name for r in host.inner))
            yield host


def _nested(hosts: Sequence[Region], others: Sequence[Region]) -> list[Region]:
    """Give each other object to the host that it lies in or touches most.

    A host's own mask may leave its lesions out, as a hole or as a notch.
    """
    boxes = np.array([host.box for host in hosts]).reshape(-1, 4)
    inner = defaultdict(list)
    for other in others:
        near = np.add(other.box, (-2, -2, 2, 2)).tolist()
        reach = ndimage.maximum_filter(other.within(near), 5)
        meets = (np.minimum(boxes, near)[:, 2:] > np.maximum(boxes, near)[:, :2]).all(1)
        candidates = np.flatnonzero(meets).tolist()
        shared = {i: np.count_nonzero(hosts[i].within(near) & reach) for i in candidates}
        if any(shared.values()):
            inner[max(shared, key=shared.__getitem__)].append(other)
    return [_joined(host, inner[index]) for index, host in enumerate(hosts)]


def _joined(host: Region, inner: list[Region]) -> Region:
    corners = np.array([region.box for region in (host, *inner)])
    box = *corners[:, :2].min(0).tolist(), *corners[:, 2:].max(0).tolist()
    whole, parts = host.within(box), {}
    for name in {region.name for region in inner}:
        own = [region for region in inner if region.name == name]
        mask = np.zeros_like(whole)
        for region in own:
            x1, y1, x2, y2 = np.subtract(region.box, box[:2] * 2)
            mask[y1:y2, x1:x2] |= region.pixels
        whole |= mask
        parts[name] = Part(int(np.count_nonzero(mask)), len(own))
    return Region(whole, box[0], box[1], host.name, host.score, parts, inner)


def labelled(sample: Sample, class_names: Sequence[str], by_pixel: bool) -> Outlines:
    """A photo's own labels: its pixels' classes, or its objects' outlines."""
    if by_pixel:
        labels = semantic_map(sample, sample.size)
        return ClassMap(labels * (labels != IGNORE), class_names)
    shapes = zip(sample.shapes or (), sample.labels.tolist(), strict=True)
    return [of_shape(shape, sample.size, class_names[label]) for shape, label in shapes]


def of_shape(shape: Shape, size: Size, name: str) -> Region:
    """One labelled object, on a photo of this size."""
    if isinstance(shape, dict):
        return Region(draw_shape(shape, size, size), 0, 0, name)
    points = np.concatenate(shape)
    low = np.floor(points.min(0)).clip(0, np.subtract(size, 1))
    width, height = (np.ceil(points.max(0)).clip(low + 1, size) - low).astype(int).tolist()
    pixels = draw_shape([outline - low for outline in shape], (width, height), (width, height))
    return Region(pixels, int(low[0]), int(low[1]), name)
