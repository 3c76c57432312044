"""What each image adds to a split's scores, so that they can be had for any choice of images.

Shape letters: N images, K classes, B blocks of images, R = 1 + B choices: all, then all but each.
"""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from lightning_plants.core.samples import Sample
from lightning_plants.core.system.files import atomic
from lightning_plants.evaluation.coco import IOU_50, IOU_75, IOUS, RECALLS
from lightning_plants.evaluation.scores import class_ratios, mean_of_known, summed

_FORMAT_VERSION = 1


@dataclass(frozen=True)
class PerImageStats:
    keys: list[str]  # equal for the same photo with the same labels
    groups: list[str]
    classes: int
    values: dict[str, np.ndarray]  # (N,) whose mean is a score; NaN where it is unknown
    ratios: Sequence[str] = ()  # the scores that follow from the tallies
    tallies: np.ndarray = field(default_factory=lambda: np.zeros((0, 5), int))
    ranked: dict[str, np.ndarray] = field(default_factory=dict)  # matches, by their APs' prefix

    @classmethod
    def of(cls, samples: Sequence[Sample], names: Sequence[str], **parts: Any) -> "PerImageStats":
        def key(sample: Sample) -> str:
            labels = sample.labels.tolist() if sample.label is None else [sample.label]
            truth = ascii([names[label] for label in labels if names]).encode()
            mark = zlib.crc32(truth + sample.boxes.round().astype(np.int32).tobytes())
            return f"{sample.name}|{sample.stamp[0]}|{mark}"

        groups = [sample.group or sample.name for sample in samples]
        return cls(list(map(key, samples)), groups, len(names), **parts)

    def save(self, path: Path) -> None:
        plain = {name: getattr(self, name) for name in ("keys", "groups", "classes", "ratios")}
        text = json.dumps(plain | {"format_version": _FORMAT_VERSION}).encode()
        arrays: dict[str, Any] = {"about": np.frombuffer(text, np.uint8), "tallies": self.tallies}
        for kind in ("values", "ranked"):
            arrays |= {f"{kind}.{name}": own for name, own in getattr(self, kind).items()}
        with atomic(path) as partial, partial.open("wb") as file:
            np.savez_compressed(file, **arrays)

    @classmethod
    def load(cls, path: Path) -> "PerImageStats | None":
        """None if the file is missing, damaged or newer: the model can then be scored again."""
        try:
            with np.load(path, allow_pickle=False) as file:
                plain, arrays = json.loads(file["about"].tobytes()), dict(file)
            if plain.pop("format_version") > _FORMAT_VERSION:
                return None
            for kind in ("values", "ranked"):
                own = (name for name in arrays if name.startswith(kind))
                plain[kind] = {name.partition(".")[2]: arrays[name] for name in own}
            return cls(**plain, tallies=arrays["tallies"])
        except Exception:  # zipfile, zlib, NumPy and json each have their own
            return None

    def replicates(self, block_of: np.ndarray, blocks: int) -> dict[str, np.ndarray]:
        """Each score's (R,) values. An image whose block is -1 never counts."""
        scores = {}
        for name, values in self.values.items():
            known = (block_of >= 0) & np.isfinite(values)
            sums, counts = (np.bincount(block_of[known], x, blocks) for x in (values[known], None))
            with np.errstate(invalid="ignore", divide="ignore"):
                scores[name] = _choices(sums, 0) / _choices(counts, 0)
        counts = self._counts(block_of, blocks)
        scores |= {name: mean_of_known(class_ratios(counts, name)) for name in self.ratios}
        for prefix, ranked in self.ranked.items():
            by_class = _average_precisions(ranked, block_of, counts[1])
            smooth, stepped = mean_of_known(by_class[:, 1:]), mean_of_known(by_class[:, 0])
            # COCO's 101 recalls make steps, which a jackknife would take for noise.
            by_iou = smooth - smooth[:, :1] + stepped[:, None]
            named = {"map": by_iou.mean(0), "map50": by_iou[IOU_50], "map75": by_iou[IOU_75]}
            scores |= {prefix + name: values for name, values in named.items()}
        return scores

    def all_point_ap50(self) -> np.ndarray:
        """(K,) as Pascal VOC has it since 2010: the whole area under the precision's envelope."""
        block_of = np.zeros(len(self.keys), int)
        true = self._counts(block_of, 1)[1]
        return _average_precisions(self.ranked[""], block_of, true)[IOU_50, 1]

    def _counts(self, block_of: np.ndarray, blocks: int) -> np.ndarray:
        """(3, R, K) right, true and predicted."""
        rows = self.tallies[block_of[self.tallies[:, 0]] >= 0]
        places = block_of[rows[:, 0]] * self.classes + rows[:, 1]
        return _choices(summed(rows, places, blocks * self.classes).reshape(3, blocks, -1), 1)


def _choices(by_block: np.ndarray, axis: int) -> np.ndarray:
    whole = by_block.sum(axis, keepdims=True)
    return np.concatenate([whole, whole - by_block], axis)


def _average_precisions(ranked: np.ndarray, block_of: np.ndarray, true: np.ndarray) -> np.ndarray:
    """(IoU, 1 + R, K) from (R, K) true counts: COCO's AP, then each choice's all-point AP."""
    (choices, classes), ranked = true.shape, ranked[block_of[ranked[:, 0]] >= 0]
    areas, stepped = np.zeros((IOUS, choices, classes)), np.zeros((IOUS, 1, classes))
    ends = ranked[:, 1].searchsorted(np.arange(classes + 1))
    for label in np.flatnonzero(true[0]).tolist():
        images, _, hits, ignored = ranked[ends[label] : ends[label + 1]].T
        blocks = block_of[images]
        for iou in range(IOUS):
            is_hit = hits >> iou & 1
            if not (count := int(is_hit.sum())):
                continue
            # Precision peaks at the hits, so each false find only counts towards the next one.
            steps = is_hit.cumsum() - is_hit
            counted = (ignored >> iou & 1 == 0) & (steps < count)
            said, right = (
                _choices(_table(blocks[rows], steps[rows], choices - 1, count), 0)
                for rows in (counted, is_hit > 0)
            )
            precision = right.cumsum(1) / said.cumsum(1).clip(min=1)
            envelope = np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1]
            areas[iou, :, label] = (envelope * right).sum(1)
            reached = (np.arange(1, count + 1) / true[0, label]).searchsorted(RECALLS)
            stepped[iou, 0, label] = np.append(envelope[0], 0)[reached].mean()
    known = np.where(true > 0, true, np.nan)
    return np.concatenate([stepped + 0 * known[0], areas / known], 1)


def _table(rows: np.ndarray, columns: np.ndarray, height: int, width: int) -> np.ndarray:
    counts = np.bincount(rows * width + columns, minlength=height * width)
    return counts.reshape(height, width).astype(np.float32)
