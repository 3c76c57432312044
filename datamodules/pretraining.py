"""Reading a folder for pretraining: all its photos, except those that are held out for a test."""

from dataclasses import replace
from pathlib import Path

from lightning_plants.core.errors import UserError
from lightning_plants.core.labels import NO_LABELS
from lightning_plants.core.samples import EXCLUDED, Dataset, Sample, mark_related
from lightning_plants.datamodules.folder import parent
from lightning_plants.datamodules.formats.layout import split_of_folder
from lightning_plants.datamodules.options import Options
from lightning_plants.datamodules.reading import DatasetReader
from lightning_plants.datamodules.splits.grouping import keep_copies_out_of_training

_UNLABELLED_SHARES = [95.0, 5.0, 0.0]
_OF_LABELS = ("Images were left out", "Classes have no", "Images with no label file", "Boxes")


class PretrainingReader(DatasetReader):
    """Labels are read only to split the labelled images as a later run on this folder will."""

    def __init__(self, root: Path | str, options: Options) -> None:
        self._task = options.task
        if options.split_file:  # which says all that labels could
            options = replace(options, format=options.format or "unlabelled")
        try:
            super().__init__(root, replace(options, task=None))
        except UserError as error:
            if options.format or "label" not in str(error):
                raise
            raise UserError(
                f"{error}\nPretraining reads labels only to leave out their test images. "
                "--data.format unlabelled passes over them."
            ) from error
        if self.dataset.task is None and not options.split_shares:
            self.source.options = replace(self.source.options, split_shares=_UNLABELLED_SHARES)
        self._unlabelled: list[Sample] = []
        if not options.split_file:
            known = {sample.name for sample in self.dataset.samples}
            self._unlabelled = [s for s in self.dataset.samples if s.split == EXCLUDED]
            if self.dataset.format != "masks":  # whose other images are the masks
                others = self.source.samples(n for n in self.source.photos if n not in known)
                self._unlabelled += others
                self.dataset.samples += others
        self._join_unlabelled()

    def _join_unlabelled(self) -> None:
        for sample in self._unlabelled:
            sample.split = split_of_folder(parent(sample.name)) or "train"

    def finish(self) -> Dataset:
        is_made = not any(sample.split == "test" for sample in self.usable)
        for sample in self._unlabelled:
            sample.split = EXCLUDED
        dataset = super().finish()
        for note in [note for note in dataset.notes if note.startswith(_OF_LABELS)]:
            del dataset.notes[note]
        if self._unlabelled:
            self._join_unlabelled()
            keep_copies_out_of_training(self.source, self.group())
            tested = {sample.group for sample in dataset.subset("test")} - {None}
            for sample in self._unlabelled:
                if sample.split == "train" and sample.group in tested:
                    self.source.exclude(sample, "they are related to test images")
            mark_related(self.usable)
        if is_made and dataset.format == "folders" and dataset.subset("test"):
            self.source.warn(
                "The subfolders were taken for classes, and a classifier's test images left out",
                "if they are not classes, --data.format unlabelled uses them all",
            )
        dataset.task, dataset.class_names = self._task, []
        return dataset


def open_folder(root: Path | str, options: Options) -> DatasetReader:
    """The reader that the options' task needs."""
    return (PretrainingReader if options.labels == NO_LABELS else DatasetReader)(root, options)
