"""For formats in which one file lists many images, and so says which of them belong."""

from lightning_plants.core.samples import Sample
from lightning_plants.datamodules.formats.given_splits import one_image
from lightning_plants.datamodules.formats.records import Record, assemble
from lightning_plants.datamodules.formats.source import Source


class ListedRecords:
    """Collects the records of such files, and matches each to its image."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.records: dict[str, Record] = {}

    def add(self, record: Record, split: str | None, path: str | None = None) -> None:
        """Find the record's image. `path` is a fuller name for it than the record has."""
        matches = self.source.index.find(path or record.image, near=record.file)
        for image in one_image(self.source, matches, record.file, record.image):
            first = self.records.setdefault(image, record)
            if first is not record and _summary(first) != _summary(record):
                self.source.faults.append(
                    f"{image} is labelled differently in {first.file} and in {record.file}. "
                    "Remove one of the two."
                )
            if split:
                self.source.declared.setdefault(split, []).append(image)

    def assemble(self, declared: list[str] | None) -> tuple[list[str], list[Sample]]:
        """Class names and samples. Unlisted images are excluded, not taken for background.

        An image that no file lists was not part of the export.
        """
        names, samples = assemble(self.source, self.records, declared)
        others = self.source.samples(i for i in self.source.photos if i not in self.records)
        for sample in others:
            self.source.exclude(sample, "no annotation file lists them")
        return names, sorted(samples + others, key=lambda sample: sample.name)


def _summary(record: Record) -> list[tuple[str, list[int]]]:
    return sorted((thing.name, [round(side) for side in thing.box]) for thing in record.things)
