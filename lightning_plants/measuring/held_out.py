"""A model's measurements beside its labels', on held-out images."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.optimize import linear_sum_assignment

from lightning_plants.core.samples import Sample, evenly
from lightning_plants.inference.frames import Frame
from lightning_plants.measuring.amounts import amounts
from lightning_plants.measuring.errors import ErrorModel
from lightning_plants.measuring.photo import Gauge, Item, Measured
from lightning_plants.measuring.regions import ClassMap, Outlines, labelled, objects_in
from lightning_plants.measuring.tally import ERRORS, Amount, Quantity, counts
from lightning_plants.measuring.traits import TRAITS

if TYPE_CHECKING:
    from lightning_plants.evaluation.scoring import Evaluation

_MEASURED, _PIXELS = (20, 200), 200e6  # images of a split, and their pixels; counts take all
_LOOKED_AT = 12  # images, to tell whether one class holds the others
_SAME_IOU = 0.5


class Pair(NamedTuple):
    """One image's value of a quantity."""

    labelled: float
    predicted: float
    terms: int  # behind the predicted value, if it is a mean
    side: float  # the image's `photo_side`
    group: str


@dataclass
class Comparison:
    """What the labels and the model give for one split, in pixels.

    Attributes:
        within: The class that the others lie in, as lesions do in a leaf, if there is one.
        objects: (N, 2, traits): the labelled and the predicted traits of each whole object found.
        images: The pairs of each quantity, without and with `within`.
    """

    within: str | None = None
    objects: np.ndarray = field(default_factory=lambda: np.zeros((0, 2, len(TRAITS))))
    images: dict[tuple[Quantity, str | None], list[Pair]] = field(
        default_factory=lambda: defaultdict(list)
    )

    def add(
        self, sample: Sample, both: Sequence[dict[Quantity, Amount]], within: str | None = None
    ) -> None:
        """Add an image's labelled and predicted amounts."""
        side, group = float(np.sqrt(np.prod(sample.size))), sample.group or sample.name
        for quantity, gt in both[0].items():
            if quantity.has_interval and gt.terms and (pred := both[1][quantity]).terms:
                pair = Pair(gt.total / gt.terms, pred.total / pred.terms, pred.terms, side, group)
                self.images[quantity, within].append(pair)


_KNOWN: WeakKeyDictionary[Evaluation, Comparison] = WeakKeyDictionary()


def compared(evaluation: Evaluation) -> Comparison:
    """Measure a scored split both ways. The report and the saved errors share the result."""
    if evaluation not in _KNOWN:
        _KNOWN[evaluation] = _compare(evaluation)
    return _KNOWN[evaluation]


def _compare(evaluation: Evaluation) -> Comparison:
    task, all_names = evaluation.task, evaluation.model.class_names
    by_pixel, samples, found = task.labels.has_background, evaluation.samples, Comparison()
    names = all_names[by_pixel:]
    places = [i for i, s in enumerate(samples) if s.crowds is None or not len(s.crowds)]
    # Images that are related to training ones would flatter.
    places = [i for i in places if not samples[i].related_to_train] or places
    if not task.labels.needs_outlines:
        for place in places:
            gt_names = [names[label] for label in samples[place].labels]
            pred_names = task.held_out_result(evaluation, place).names
            found.add(samples[place], [counts(x, names) for x in (gt_names, pred_names)])
        return found
    looked_at = (labelled(samples[i], all_names, by_pixel) for i in evenly(places, _LOOKED_AT))
    found.within, matched = _host_class(list(looked_at)) if len(names) > 1 else None, []
    affordable = _PIXELS / np.mean([math.prod(samples[place].size) for place in places] or [1])
    for place in evenly(places, int(np.clip(affordable, *_MEASURED))):
        sample, photo = samples[place], samples[place].load()
        outlines = [
            labelled(sample, all_names, by_pixel),
            task.held_out_result(evaluation, place).outlines(photo),
        ]
        for within in dict.fromkeys([None, found.within]):
            items = (Item(Frame.of(sample), lambda _, x=x: x) for x in outlines)  # type: ignore[misc]
            both = [Gauge(within=within).measure(item, photo) for item in items]
            found.add(sample, [amounts(x, names, within) for x in both], within)
        matched.append(_matched(*both))
    return replace(found, objects=np.concatenate([found.objects, *matched]))


def _host_class(photos: Sequence[Outlines]) -> str | None:
    """The class with the largest area, if most of the other classes' area lies in its objects."""
    areas = Counter[str]()
    for region in (region for found in photos for region in objects_in(found, None)):
        areas[region.name] += int(np.count_nonzero(region.pixels))
    if len(areas) < 2:
        return None
    ((host, own),) = areas.most_common(1)
    # Whatever touches a host in a class map counts as a part, so there only minor ones will do.
    hosts = (region for found in photos for region in objects_in(found, host))
    most = 0.5 if isinstance(photos[0], ClassMap) else 1
    held = sum(
        part.pixels
        for region in hosts
        for part in region.parts.values()
        if part.pixels < most * np.count_nonzero(region.pixels)
    )
    return host if held > (areas.total() - own) / 2 else None


def _matched(gt: Measured, pred: Measured) -> np.ndarray:
    """(N, 2, traits), of the whole objects of one class whose boxes agree."""
    a, b = (np.reshape([r.box for r in photo.regions], (-1, 4)) for photo in (gt, pred))
    sides = np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])
    shared = sides.clip(0).prod(2)
    iou = shared / ((a[:, 2:] - a[:, :2]).prod(1)[:, None] + (b[:, 2:] - b[:, :2]).prod(1) - shared)
    gt_names, pred_names = (np.array([r.name for r in x.regions], str) for x in (gt, pred))
    iou *= (gt_names[:, None] == pred_names) & ~gt.is_cut[:, None] & ~pred.is_cut
    rows, columns = linear_sum_assignment(iou, maximize=True)
    return np.stack([gt.traits[rows], pred.traits[columns]], 1)[iou[rows, columns] >= _SAME_IOU]


def fitted_errors(evaluations: Iterable[Evaluation]) -> dict[str, Any]:
    """The `ErrorModel` of each quantity over these splits, as a model's `calibration` holds it."""
    pooled: dict[tuple[Quantity, str | None], list[Pair]] = defaultdict(list)
    for evaluation in evaluations:
        for name, pairs in compared(evaluation).images.items():
            pooled[name] += pairs
    errors = {}
    for (quantity, within), pairs in pooled.items():
        gt, pred, terms, side = np.array([pair[:4] for pair in pairs], float).T
        weight, groups = terms / side**quantity.power, [pair.group for pair in pairs]
        if error := ErrorModel.fitted(pred * weight, gt * weight, groups, quantity.is_count):
            errors[quantity.key(within)] = list(error)
    return {ERRORS: errors}
