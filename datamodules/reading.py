"""From a folder to a checked and split data set."""

from collections.abc import Sequence
from pathlib import Path

from lightning_plants.core.errors import UserError
from lightning_plants.core.images import SUFFIXES
from lightning_plants.core.samples import EXCLUDED, Dataset, Sample
from lightning_plants.datamodules.formats import yolo
from lightning_plants.datamodules.formats.source import Options, Source
from lightning_plants.datamodules.splitting import complete_splits


class Reading:
    """Reading in two steps, so that training can decode each image once, for both its uses.

    Building it reads the labels and the images' headers. `finish` checks the pixels and splits.
    """

    def __init__(self, root: Path | str, task: str | None = None) -> None:
        root = Path(root).expanduser().absolute()
        is_yaml = root.suffix in (".yaml", ".yml") and root.is_file()
        options = Options(task, root.name if is_yaml else None)
        self.source = source = Source(root.parent if is_yaml else root, options)
        if not source.images:
            source.refuse_if_faulty()
            raise UserError(
                f"{source.root} holds no images ({', '.join(sorted(SUFFIXES))}). "
                "Give the folder that holds your images and labels."
            )
        class_names, samples = yolo.read(source)
        self.dataset = Dataset(source.root, "yolo", class_names, samples)
        self.usable = [sample for sample in samples if sample.split != EXCLUDED]
        if source.faults:
            self.check()
        if not any(len(sample.labels) for sample in self.usable):
            raise UserError(
                f"{source.root} holds images but no labelled objects. Each image needs a YOLO "
                "text file of the same name, beside it or under labels/."
            )

    def check(self, samples: Sequence[Sample] | None = None) -> None:
        """Refuse, with every fault in the labels and the images at once."""
        self.source.faults += self.source.facts.check(samples or self.usable)
        self.source.refuse_if_faulty()

    def finish(self, seed: int = 0) -> Dataset:
        self.check()
        complete_splits(self.usable, len(self.dataset.class_names), seed)
        self.dataset.warnings = self.source.warnings
        return self.dataset


def read_dataset(root: Path | str, task: str | None = None, *, split_seed: int = 0) -> Dataset:
    """Read, check and split a folder as `lightning fit` does."""
    return Reading(root, task).finish(split_seed)
