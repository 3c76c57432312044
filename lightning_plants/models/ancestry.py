"""What a saved model tells of a data set: which of its images trained it, and their sides."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

from lightning_plants.core.identity import ImageId
from lightning_plants.core.labels import NO_LABELS
from lightning_plants.core.lineage import Lineage
from lightning_plants.core.run_folder import RunFolder
from lightning_plants.core.samples import Dataset, Sample


class Ancestry:
    """A saved model's training images, from its file and from the run that it lies in.

    Args:
        model: A model, or a model file's description.
        run: Its folder. A model of release 0.2 or before knows its images from that alone.
    """

    def __init__(self, model: Any, run: RunFolder) -> None:
        self.run, self._lineage, self._saw_labels = (
            run,
            model.lineage,
            model.task.labels != NO_LABELS,
        )

    def _sides(self, samples: Sequence[Sample], run: RunFolder) -> list[str | None]:
        sides = run.sides(list(map(ImageId.of, samples)))
        if not self._lineage and run.settings("data") and run.has_images(samples):  # moved
            by_name = run.side_by_name
            return [side or by_name.get(s.name) for side, s in zip(sides, samples, strict=True)]
        return sides

    def trained_on(self, samples: Sequence[Sample]) -> list[bool]:
        """Whether each checked image trained the model, or a model that it started from."""
        if self._lineage:
            return self._lineage.holds(samples)
        weights = self.run.settings("model").get("weights")
        runs = [self.run, RunFolder.of_model(weights)] if weights else [self.run]
        return [
            "train" in sides for sides in zip(*(self._sides(samples, r) for r in runs), strict=True)
        ]

    def earlier_sides(self, samples: Sequence[Sample]) -> dict[Sample, str]:
        """The sides that images keep in a run that starts from the model.

        Pretraining saw no labels, so its training images may go to any side.
        """
        sides = zip(samples, self._sides(samples, self.run), strict=True)
        held_out = {sample: side for sample, side in sides if side and side != "train"}
        trained = compress(samples, self.trained_on(samples)) if self._saw_labels else ()
        return held_out | dict.fromkeys(trained, "train")

    def mark_trained_images(self, dataset: Dataset) -> None:
        """Count held-out images that trained the model as related to training ones."""
        held_out = [sample for sample in dataset.samples if sample.split in ("val", "test")]
        note = f"Held-out images trained {self.run}, so scores are also given without them"
        for sample in compress(held_out, self.trained_on(held_out)):
            sample.related_to_train = True
            dataset.notes.setdefault(note, []).append(sample.name)

    def passed_on(self, samples: Sequence[Sample]) -> Lineage:
        """The lineage of a model that starts from this one, and meets these images."""
        if not self._saw_labels:
            return Lineage()
        return self._lineage or Lineage().extended(
            list(compress(samples, self.trained_on(samples)))
        )
