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

from lightning_plants.core.identity import ImageId, comparable_keys
from lightning_plants.core.samples import Sample
from lightning_plants.core.system.files import atomic
from lightning_plants.evaluation.coco import IOU_50, IOU_75, IOUS, RECALLS
from lightning_plants.evaluation.scores import (
    agreement_scores,
    class_ratios,
    error_moments,
    mean_of_known,
    summed,
)

_FORMAT_VERSION = 2  # version 1 has no digests or pairs, and `keys` of the form name|size|checksum
_PLAIN_FIELDS = ("images", "label_checksums", "groups", "classes", "ratios")


@dataclass(frozen=True)
class PerImageStats:
    """Each image's part in a split's scores. A task's metric fills the fields that it needs."""

    images: list[ImageId]
    label_checksums: list[int]
    groups: list[str]
    classes: int
    values: dict[str, np.ndarray] = field(default_factory=dict)  # (N,) whose mean is a score
    ratios: Sequence[str] = ()  # the scores that follow from the tallies
    tallies: np.ndarray = field(default_factory=lambda: np.zeros((0, 5), int))
    ranked: dict[str, np.ndarray] = field(default_factory=dict)  # matches, by their APs' prefix
    pairs: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))  # true, predicted numbers

    @classmethod
    def of(cls, samples: Sequence[Sample], names: Sequence[str], **fields: Any) -> PerImageStats:
        def checksum(sample: Sample) -> int:
            labels = sample.labels.tolist() if sample.label is None else [sample.label]
            truth = (
                [names[label] for label in labels if names]
                if sample.value is None
                else sample.value
            )
            return zlib.crc32(
                ascii(truth).encode() + sample.boxes.round().astype(np.int32).tobytes()
            )

        groups = [sample.group or sample.name for sample in samples]
        images, checksums = list(map(ImageId.of, samples)), list(map(checksum, samples))
        return cls(images, checksums, groups, len(names), **fields)

    def save(self, path: Path) -> None:
        plain = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        text = json.dumps(plain | {"format_version": _FORMAT_VERSION}).encode()
        arrays: dict[str, Any] = {"about": np.frombuffer(text, np.uint8)}
        arrays |= {"tallies": self.tallies, "pairs": self.pairs}
        for kind in ("values", "ranked"):
            arrays |= {f"{kind}.{name}": array for name, array in getattr(self, kind).items()}
        with atomic(path) as partial, partial.open("wb") as file:
            np.savez_compressed(file, **arrays)

    @classmethod
    def load(cls, path: Path) -> PerImageStats | None:
        """Read a file; None if it is missing, damaged or newer, as scoring can be redone."""
        try:
            with np.load(path, allow_pickle=False) as file:
                fields, arrays = json.loads(file["about"].tobytes()), dict(file)
            if (version := fields.pop("format_version")) > _FORMAT_VERSION:
                return None
            if version == 1:
                keys = [key.rsplit("|", 2) for key in fields.pop("keys")]
                fields["images"] = [(name, int(size)) for name, size, _ in keys]
                fields["label_checksums"] = [int(checksum) for *_, checksum in keys]
            fields["images"] = [ImageId(*image) for image in fields["images"]]
            for kind in ("values", "ranked"):
                names = (name for name in arrays if name.startswith(kind))
                fields[kind] = {name.partition(".")[2]: arrays[name] for name in names}
            return cls(**fields, **{k: arrays[k] for k in ("tallies", "pairs") if k in arrays})
        except Exception:  # zipfile, zlib, NumPy and json each have their own
            return None

    def replicates(self, block_of: np.ndarray, blocks: int) -> dict[str, np.ndarray]:
        """Each score's (R,) values. An image whose block is -1 never counts."""
        scores = {name: _means(values, block_of, blocks) for name, values in self.values.items()}
        if len(self.pairs):
            moments = [_means(moment, block_of, blocks) for moment in error_moments(self.pairs)]
            scores |= agreement_scores(np.stack(moments))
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

    def class_replicates(self, name: str, block_of: np.ndarray, blocks: int) -> np.ndarray:
        """(R, K) values of `map50`, or of a ratio such as `f1`, by class."""
        counts = self._counts(block_of, blocks)
        if name != "map50":
            return class_ratios(counts, name)
        stepped, *smooth = _average_precisions(self.ranked[""], block_of, counts[1])[IOU_50]
        return np.array(smooth) - smooth[0] + stepped

    def all_point_ap50(self) -> np.ndarray:
        """(K,) as Pascal VOC has it since 2010: the whole area under the precision's envelope."""
        block_of = np.zeros(len(self.images), int)
        num_gt = self._counts(block_of, 1)[1]
        return _average_precisions(self.ranked[""], block_of, num_gt)[IOU_50, 1]

    def _counts(self, block_of: np.ndarray, blocks: int) -> np.ndarray:
        """(3, R, K) true positives, true counts and predicted counts."""
        rows = self.tallies[block_of[self.tallies[:, 0]] >= 0]
        places = block_of[rows[:, 0]] * self.classes + rows[:, 1]
        return _choices(summed(rows, places, blocks * self.classes).reshape(3, blocks, -1), 1)


def shared_keys(runs: Sequence[PerImageStats]) -> list[list[str]]:
    """For each run, keys that are equal for the same image with the same labels in any of them."""
    keys = comparable_keys(*(run.images for run in runs))
    return [
        list(map("{}|{}".format, k, run.label_checksums)) for k, run in zip(keys, runs, strict=True)
    ]


def _means(values: np.ndarray, block_of: np.ndarray, blocks: int) -> np.ndarray:
    """(R,) means of the (N,) values that are known."""
    known = (block_of >= 0) & np.isfinite(values)
    sums, counts = (np.bincount(block_of[known], x, blocks) for x in (values[known], None))
    with np.errstate(invalid="ignore", divide="ignore"):
        return _choices(sums, 0) / _choices(counts, 0)


def _choices(by_block: np.ndarray, axis: int) -> np.ndarray:
    whole = by_block.sum(axis, keepdims=True)
    return np.concatenate([whole, whole - by_block], axis)


def _average_precisions(ranked: np.ndarray, block_of: np.ndarray, num_gt: np.ndarray) -> np.ndarray:
    """(IoU, 1 + R, K) from (R, K) true counts: COCO's AP, then each choice's all-point AP."""
    (choices, classes), ranked = num_gt.shape, ranked[block_of[ranked[:, 0]] >= 0]
    areas, stepped = np.zeros((IOUS, choices, classes)), np.zeros((IOUS, 1, classes))
    ends = ranked[:, 1].searchsorted(np.arange(classes + 1))
    for label in np.flatnonzero(num_gt[0]).tolist():
        images, _, hits, ignored = ranked[ends[label] : ends[label + 1]].T
        blocks = block_of[images]
        for iou in range(IOUS):
            is_hit = hits >> iou & 1
            if not (count := int(is_hit.sum())):
                continue
            # Precision peaks at the hits, so each false find only counts towards the next one.
            steps = is_hit.cumsum() - is_hit
            counted = (ignored >> iou & 1 == 0) & (steps < count)
            num_pred, tp = (
                _choices(_table(blocks[rows], steps[rows], choices - 1, count), 0)
                for rows in (counted, is_hit > 0)
            )
            precision = tp.cumsum(1) / num_pred.cumsum(1).clip(min=1)
            envelope = np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1]
            areas[iou, :, label] = (envelope * tp).sum(1)
            reached = (np.arange(1, count + 1) / num_gt[0, label]).searchsorted(RECALLS)
            stepped[iou, 0, label] = np.pad(envelope[0], (0, 1))[reached].mean()
    known = np.where(num_gt > 0, num_gt, np.nan)
    return np.concatenate([stepped + 0 * known[0], areas / known], 1)


def _table(rows: np.ndarray, columns: np.ndarray, height: int, width: int) -> np.ndarray:
    counts = np.bincount(rows * width + columns, minlength=height * width)
    return counts.reshape(height, width).astype(np.float32)
