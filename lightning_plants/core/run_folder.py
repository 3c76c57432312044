"""A run's folder: the names of its files, and the one reader of each. It needs no torch."""

import csv
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import yaml

from lightning_plants.core.errors import UserError, newer_file
from lightning_plants.core.identity import ImageId, found_among
from lightning_plants.core.samples import SPLITS, Dataset, Sample, not_excluded
from lightning_plants.core.system.files import MODEL_FILE
from lightning_plants.core.system.output_folder import LOCK, OutputFolder, PathLike, as_path

MODEL = MODEL_FILE
CONFIG = "config.yaml"
SPLIT = "split.json"
FINGERPRINT = "fingerprint.json"
CHECKSUMS = "data_marks.json"
HISTORY = "metrics.csv"
METRICS = "metrics.json"
REPORT = "report.html"
PANEL = "reconstructions.png"
PREDICTIONS = "predictions.csv"
STATS = "evidence_{}.npz"
CHECKPOINT = "checkpoints/last.ckpt"

CONFIG_VERSION = 1


def read_config(path: Path) -> dict[str, Any]:
    """The settings in a config file. Nothing that they name is imported."""
    try:
        settings = yaml.safe_load(path.read_bytes())
    except (yaml.YAMLError, OSError) as error:
        raise UserError(f"{path} cannot be read as YAML: {error}") from error
    if not isinstance(settings, dict) or not isinstance(settings.get("sample") or {}, dict):
        raise UserError(f"{path} must hold settings under model, data, trainer and sample.")
    if settings.pop("format_version", CONFIG_VERSION) not in range(CONFIG_VERSION + 1):
        raise newer_file(path)
    return settings


class RunFolder(OutputFolder):
    """Reads and writes the records of one training run."""

    _first_file = CONFIG

    @classmethod
    def of_model(cls, model: PathLike) -> Self:
        """The folder that holds this model file or checkpoint, or is this run."""
        path = as_path(model)
        folder = path.parent if path.is_file() else path
        return cls(
            folder.parent if path.suffix == ".ckpt" and folder.name == "checkpoints" else folder
        )

    def has(self, *names: str) -> bool:
        """Whether all these files are there."""
        return all((self.path / name).is_file() for name in names)

    @property
    def is_begun(self) -> bool:
        """Whether `fit` made this folder, if only just. A user's own may hold a config too."""
        if not self.has(CONFIG):
            return False
        is_bare = all(file.name.startswith((CONFIG, LOCK)) for file in self.path.iterdir())
        is_just_claimed = is_bare and not (self.path / CONFIG).stat().st_size
        return self.has(SPLIT) or self.has(LOCK) or is_just_claimed

    @property
    def is_finished(self) -> bool:
        return self.has(METRICS)

    @property
    def config(self) -> dict[str, Any]:
        """Every setting of the run: `config.yaml`."""
        return read_config(self.path / CONFIG)

    def settings(self, section: str) -> dict[str, Any]:
        """The run's `model` or `data` settings; none for a model file that lies on its own."""
        if not self.has(CONFIG, SPLIT):
            return {}
        try:
            stored = dict(self.config[section]["init_args"]).items()
            return {k: v.replace("\\${", "${") if isinstance(v, str) else v for k, v in stored}
        except (KeyError, TypeError, ValueError) as error:
            raise self._damaged(CONFIG, error) from error

    @property
    def metrics(self) -> dict[str, Any]:
        """The saved model's scores and their intervals, by split: `metrics.json`."""
        return self.read_json(METRICS)

    @property
    def split(self) -> dict[str, list[str]]:
        """The names of each split's images: `split.json`."""
        return self.read_json(SPLIT)

    def history_rows(self) -> list[dict[str, float]]:
        """A row for each epoch; none where `metrics.csv` is missing or damaged."""
        try:
            rows = csv.DictReader((self.path / HISTORY).read_text("utf-8-sig").splitlines())
            return [{key: float(cell) for key, cell in row.items() if cell} for row in rows]
        except OSError, ValueError, TypeError:
            return []

    def record_images(self, dataset: Dataset) -> None:
        """Write which images the run uses, and for what."""
        names = {split: [sample.name for sample in dataset.subset(split)] for split in SPLITS}
        self.write_json(SPLIT, names)
        images = map(ImageId.of, not_excluded(dataset.samples))
        self.write_json(FINGERPRINT, {name: rest for name, *rest in images})

    def images(self) -> list[ImageId]:
        """The run's images. Release 0.2 and before kept the sizes of some training images alone."""
        entries = self.read_json(FINGERPRINT) if self.has(FINGERPRINT) else {}
        return [
            ImageId(name, *entry) if isinstance(entry, list) else ImageId(name, entry)
            for name, entry in entries.items()
        ]

    def trained_on(self, images: Sequence[ImageId]) -> list[bool]:
        """Whether each of these images trained the run, wherever it now lies."""
        return [side == "train" for side in self.sides(images)]

    def sides(self, images: Sequence[ImageId]) -> list[str | None]:
        """The split that each of these images had in the run, wherever it now lies."""
        sides: list[str | None] = [None] * len(images)
        for side in reversed(SPLITS) if self.has(CONFIG, SPLIT) else ():
            is_there = found_among(images, self._images_in(side))
            sides = [side if is_in else old for is_in, old in zip(is_there, sides, strict=True)]
        return sides

    def _images_in(self, side: str) -> list[ImageId]:
        """A split's images. An earlier release's run knows most of them from their files alone."""
        recorded = {image.name: image for image in self.images()}
        root, images = Path(self.settings("data").get("root") or self.path), []
        for name in self.split.get(side, ()):
            with suppress(OSError):
                file = (root.parent if root.is_file() else root) / name
                images.append(recorded.get(name) or ImageId(name, file.stat().st_size))
        return images

    def has_images(self, samples: Sequence[Sample]) -> bool:
        """Whether most of the run's images are among these checked ones, under the same names."""
        recorded = {image.name: image for image in self.images()}
        namesakes = [ImageId.of(sample) for sample in samples if sample.name in recorded]
        return 2 * sum(found_among(namesakes, recorded.values())) > len(recorded)

    @property
    def side_by_name(self) -> dict[str, str]:
        """The split of each of the run's images."""
        return {name: side for side, names in self.split.items() for name in names}

    def written(self) -> list[str]:
        """The files that a user will want, the main ones first."""
        main = [MODEL, REPORT, "figures/", "tables/", METRICS, HISTORY, CONFIG]
        names = [*main, SPLIT, PANEL, PREDICTIONS, CHECKPOINT]
        return [name for name in names if (self.path / name).exists()]

    def read_json(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.path / name).read_bytes()))
        except FileNotFoundError as error:
            raise UserError(f"{self.path} is not a finished run: it lacks {name}.") from error
        except (OSError, ValueError, TypeError) as error:
            raise self._damaged(name, error) from error

    def _damaged(self, name: str, error: Exception) -> UserError:
        return UserError(
            f"{self.path / name} is damaged ({error}). Restore it, or copy the model file "
            "elsewhere and use that."
        )
