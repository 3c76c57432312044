"""The cascade against labels: each choice of stages, on the accepted frames and on all."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import torch

from lightning_plants.cascade.stages import OK, Cascade, Finding, deficit_ratios
from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Detections
from lightning_plants.datamodules.shapes import semantic_map
from lightning_plants.evaluation.detection import MIN_SCORE, score_detections
from lightning_plants.inference.frames import Frame
from lightning_plants.inference.profiling import size_of


class Truth(NamedTuple):
    """What is known of a frame."""

    frame: Frame
    boxes: Sample | None = None
    outline: Sample | None = None  # of the greenery
    is_blurry: bool | None = None


class _Outcome(NamedTuple):
    truth: Sample
    is_accepted: bool
    found: Detections
    ratio_error: float | None


class Ablation:
    """Runs every stage on every frame once, and puts the choices together from that."""

    def __init__(self, cascade: Cascade, truths: Iterable[Truth]) -> None:
        self.cascade, self.seconds, self.calls = cascade, Counter[str](), Counter[str]()
        others = [name for name in cascade.stages if name != "detector"]
        choices = (c for n in range(3) for c in itertools.combinations(others, n))
        self.outcomes: dict[tuple[str, ...], list[_Outcome]] = {choice: [] for choice in choices}
        self.gate_hits: list[bool] = []
        self.intersection = self.union = 0  # pixels of the true and the found greenery
        for truth in truths:
            if not isinstance(loaded := cascade.load(truth.frame), Finding):
                self._add(truth, *loaded)

    def _timed(self, stage: str, work: Callable[..., Any], *arguments: Any) -> Any:
        if stage not in self.cascade.stages:
            return None
        started, result = time.perf_counter(), work(*arguments)
        self.seconds[stage] += time.perf_counter() - started  # type: ignore[assignment]
        self.calls[stage] += 1
        return result

    def _add(self, truth: Truth, picture: Any, size: Any) -> None:
        cascade = self.cascade
        blur = self._timed("gate", cascade.blur, picture)
        greenery = self._timed("segmenter", cascade.greenery, picture)
        true_greenery = semantic_map(truth.outline, picture.size) > 0 if truth.outline else None
        if blur is not None and truth.is_blurry is not None:
            self.gate_hits.append((cascade.status(blur, None) != OK) == truth.is_blurry)
        if greenery is not None and true_greenery is not None:
            self.intersection += int((greenery & true_greenery).sum())
            self.union += int((greenery | true_greenery).sum())
        if truth.boxes is None or "detector" not in cascade.stages:
            return
        threshold = cascade.stages["detector"].pipeline(cascade.threshold).threshold
        masks = {False: None} | ({} if greenery is None else {True: greenery})
        finds = {
            masked: self._timed("detector", cascade.dry, picture, size, mask, MIN_SCORE)
            for masked, mask in masks.items()
        }
        for choice, outcomes in self.outcomes.items():
            mask, dry, error = masks["segmenter" in choice], finds["segmenter" in choice], None
            if true_greenery is not None:
                ratio = deficit_ratios(dry.boxes[dry.scores >= threshold], size, mask)[0]
                error = abs(ratio - deficit_ratios(truth.boxes.boxes, size, true_greenery)[0])
            found = Detections(*map(torch.from_numpy, (dry.boxes, dry.scores, dry.labels)))
            is_accepted = cascade.status(blur if "gate" in choice else None, mask) == OK
            outcomes.append(_Outcome(truth.boxes, is_accepted, found, error))

    def stage_scores(self) -> dict[str, float]:
        scores = {"gate_accuracy": float(np.mean(self.gate_hits))} if self.gate_hits else {}
        return scores | ({"greenery_iou": self.intersection / self.union} if self.union else {})

    def rows(self) -> list[dict[str, Any]]:
        """A row for each choice of stages. Among all frames, a rejected one's plants are missed."""
        if not self.outcomes[()]:
            return []
        sizes = {name: size_of(stage.model) for name, stage in self.cascade.stages.items()}
        rows = []
        for choice, outcomes in self.outcomes.items():
            stages = [*choice, "detector"]
            accepted = [outcome for outcome in outcomes if outcome.is_accepted]
            errors = [
                outcome.ratio_error for outcome in accepted if outcome.ratio_error is not None
            ]
            of_stages = [sizes[name] for name in stages]
            rows.append(
                {
                    "stages": " + ".join(stages),
                    "frames": len(outcomes),
                    "rejected": 1 - len(accepted) / len(outcomes),
                    **self._precision("accepted", accepted),
                    **self._precision("all", outcomes),
                    "ratio_mae": float(np.mean(errors)) if errors else None,
                    **{
                        k: sum(x[k] for x in of_stages) if all(of_stages) else None
                        for k in ("parameters", "macs")
                    },
                    "fps": 1 / sum(self.seconds[name] / self.calls[name] for name in stages),
                }
            )
        return rows

    def _precision(self, title: str, outcomes: list[_Outcome]) -> dict[str, float | None]:
        scores: dict[str, Any] = {}
        if any(len(outcome.truth.labels) for outcome in outcomes):
            found = [
                outcome.found if outcome.is_accepted else outcome.found[:0] for outcome in outcomes
            ]
            names = self.cascade.stages["detector"].class_names
            scores = score_detections([outcome.truth for outcome in outcomes], found, names).overall
        return {f"{title}_{name}": scores.get(name) for name in ("map50", "map")}
