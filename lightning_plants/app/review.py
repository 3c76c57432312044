"""Which photos deserve a look: where a model is in doubt, or disagrees with the labels."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lightning_plants.app.labels import Labels
from lightning_plants.app.photos import Photos
from lightning_plants.core.errors import UserError

_COURTESY_SECONDS = 0.5  # for which ranking rests after the user has asked for something
_SAME, _NEAR = 0.5, 0.3  # IoU


class Verdict(NamedTuple):
    """One photo's place in a list."""

    rank: float  # the higher, the sooner
    why: str = ""
    boxes: Sequence[Any] = ()  # that the page marks


def doubt(found: Mapping[str, Any], threshold: float) -> Verdict:
    """A narrow lead of the likeliest class; or many objects that score near the threshold."""
    if len(classes := found["classes"]) > 1:
        return Verdict(1 if found["unknown"] else float(classes[1][1] - classes[0][1]))
    scores = np.array([item["score"] for item in found["objects"]])
    nearness = 1 - abs(scores - threshold) / max(1e-6, min(threshold, 1 - threshold))
    return Verdict(float(nearness.clip(0).sum()))


def _overlaps(finds: Sequence[Any], labels: Labels) -> np.ndarray:
    """(finds, labels): their IoU; where one is a point, whether the other's box holds it."""
    a = np.reshape([find["box"] for find in finds], (-1, 1, 2, 2))
    b = np.reshape([shape.box for shape in labels.objects], (1, -1, 2, 2))
    shared = (np.minimum(a, b)[:, :, 1] - np.maximum(a, b)[:, :, 0]).clip(0).prod(2)
    found, labelled = (np.diff(x, axis=2).prod((2, 3)) for x in (a, b))
    has_point = np.logical_or.outer(
        np.array([find["point"] for find in finds], bool),
        np.array([shape.is_point for shape in labels.objects], bool),
    )
    whole = np.where(has_point, np.minimum(found, labelled), found + labelled - shared)
    return shared / np.maximum(whole, 1e-9)


def disagreement(
    found: Mapping[str, Any], labels: Labels, threshold: float, matches: Mapping[str, str | None]
) -> Verdict | None:
    """What the model is surest of against the labels; None where they agree.

    A crowded photo nearly always has a label that the model misses, so those count by their share.
    """
    if classes := found["classes"]:
        (best, score), scores = classes[0], {matches.get(name): own for name, own in classes}
        if matches.get(best) == labels.label:
            return None
        return Verdict(
            score - scores.get(labels.label, 0), f"{best} ({score:.0%}), not {labels.label}"
        )
    finds = found["objects"]
    iou, named = _overlaps(finds, labels), np.array(labels.names, object)
    disputes = []
    for find, row in zip(finds, iou, strict=True):
        name = matches.get(find["name"]) or find["name"]
        if find["score"] >= threshold and not (named[row >= _SAME] == name).any():
            other = named[row.argmax()] if len(row) and row.max() >= _NEAR else None
            what = {None: "has no label", name: "fits its label badly"}.get(
                other, f"is labelled {other}"
            )
            disputes.append((find["score"], f"{name} ({find['score']:.2f}) {what}", find["box"]))
    unseen = [x for x, near in zip(labels.objects, (iou >= _NEAR).any(0), strict=True) if not near]
    disputes += [
        (len(unseen) / len(named), f"no {x.name} is found at a label", x.box) for x in unseen
    ]
    if not disputes:
        return None
    rank, why, _ = max(disputes)
    return Verdict(rank, why, [box for *_, box in disputes])


class Ranking:
    """Judges photos in the background, for as long as a page keeps asking."""

    def __init__(self, judge: Callable[[int], Verdict | None], photos: Photos) -> None:
        self._judge, self._photos = judge, photos
        self._verdicts: dict[int, Verdict | None] = {}
        self._thread: threading.Thread | None = None
        self._asked = 0.0

    def stop(self) -> None:
        self._asked = -math.inf

    def forget(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self._verdicts.pop(number, None)

    def verdict(self, number: int) -> Verdict | None:
        if number not in self._verdicts:
            try:
                self._verdicts[number] = self._judge(number)
            except (UserError, OSError) as error:
                self._verdicts[number] = Verdict(math.inf, str(error))
        return self._verdicts.get(number)

    def order(self, numbers: Sequence[int]) -> dict[str, Any]:
        """Those of these photos that are judged so far and deserve a look, with the reasons."""
        self._asked, verdicts = time.monotonic(), dict(self._verdicts)
        if not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=self._work, args=[numbers], daemon=True)
            self._thread.start()
        listed = {number: own for number in numbers if (own := verdicts.get(number))}
        order = sorted(listed, key=lambda number: -listed[number].rank)
        return {
            "order": order,
            "reasons": {number: listed[number].why for number in order},
            "judged": sum(number in verdicts for number in numbers),
            "of": len(numbers),
        }

    def _work(self, numbers: Sequence[int]) -> None:
        for number in numbers:
            while time.monotonic() < self._photos.last_shown + _COURTESY_SECONDS:
                time.sleep(0.1)
            if time.monotonic() > self._asked + 90:  # a hidden tab asks once a minute
                return
            self.verdict(number)
