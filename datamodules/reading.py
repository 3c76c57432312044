"""From a folder to a checked and split data set."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

from lightning_plants import geo
from lightning_plants.core.errors import UserError, require
from lightning_plants.core.images import SUFFIXES, value_span
from lightning_plants.core.labels import IMAGE_VALUE, OUTLINES, POINTS
from lightning_plants.core.points import are_points
from lightning_plants.core.rasters import FURTHER_BANDS
from lightning_plants.core.samples import (
    IGNORE,
    SPLITS,
    Dataset,
    Sample,
    describe_notes,
    evenly,
    mark_related,
    not_excluded,
)
from lightning_plants.core.system.threads import map_ahead
from lightning_plants.core.task import labels_of, tasks_reading
from lightning_plants.core.value_range import Span, checked_range, described
from lightning_plants.datamodules.disk_cache import DiskCache
from lightning_plants.datamodules.formats.choice import (
    FORMATS,
    choose_format,
    other_readings,
    task_for,
)
from lightning_plants.datamodules.formats.given_splits import apply_given_splits
from lightning_plants.datamodules.formats.missing_labels import UNFINISHED
from lightning_plants.datamodules.formats.source import NO_AREA, Source
from lightning_plants.datamodules.formats.yolo_description import folder_of
from lightning_plants.datamodules.matching import RANGE_NOTE
from lightning_plants.datamodules.options import Options, checked_options
from lightning_plants.datamodules.splits.grouping import find_groups, keep_copies_out_of_training
from lightning_plants.datamodules.splits.splitting import complete_splits
from lightning_plants.datamodules.splits.thumbnails import ThumbnailIndex

_LOCATED = 9  # images, whose median ground resolution is the set's


def no_earlier_sides(samples: Sequence[Sample]) -> dict[Sample, str]:
    """The sides that images had, where a run starts from no other."""
    return {}


class DatasetReader:
    """Reads a folder in two steps, so that training can decode each image once, for both its uses.

    Building it reads the labels and the images' headers. `finish` checks the pixels and splits.

    Attributes:
        earlier_sides: Tells the sides that images had in the run that this one starts from.
        stored_split: Each image's side by its name, for a run that is resumed.
    """

    def __init__(self, root: Path | str, options: Options) -> None:
        folder, description = folder_of(Path(root).expanduser().absolute())
        self.source = source = Source(folder, options, description)
        self.thumbnails = ThumbnailIndex(source.root)
        self.earlier_sides: Callable[[Sequence[Sample]], dict[Sample, str]] = no_earlier_sides
        self.stored_split: dict[str, str] = {}
        # Files that the user names may lie outside the folder, where no stamp would show a change.
        cache = DiskCache(("labels", source.root, options, description), source.files)
        elsewhere = options.split_file or options.layer or options.labelled_area
        if not (elsewhere or source.faults) and (known := cache.recall()):
            self.dataset = known
            source.notes = self.dataset.notes
        else:
            self.dataset = _read_labels(source)
            if source.faults:
                self.check()
            _fit_to_task(source, self.dataset)
            _settle_value_range(source, self.dataset)
            if options.black_outside:
                _attach_regions(source, self.dataset)
            cache.keep(self.dataset)

    @property
    def usable(self) -> list[Sample]:
        return not_excluded(self.dataset.samples)

    def ground_resolution(self) -> float | None:
        """The metres to a pixel, if the images are georeferenced and the `geo` extra can tell."""
        samples = evenly(self.usable, _LOCATED)
        if not (all(sample.is_georeferenced for sample in samples) and geo.is_installed()):
            return None
        from lightning_plants.geo.raster import Mosaic

        resolutions = []
        for sample in samples:
            with Mosaic(self.source.root / (sample.embedded_in or sample.name)) as mosaic:
                resolutions += [mosaic.place.resolution] if mosaic.place else []
        return float(f"{median(resolutions):.4g}") if resolutions else None

    def readmit(self, sides: Mapping[str, str]) -> None:
        """Take back images with no label file that a stored run used as background."""
        left_out = self.dataset.notes.pop(UNFINISHED, [])
        names = sides.keys() & left_out
        for sample in self.dataset.samples:
            if sample.name in names:
                sample.split = sides[sample.name]
        if rest := [name for name in left_out if name not in names]:
            self.dataset.notes[UNFINISHED] = rest

    def check(self) -> None:
        """Refuse, with every fault in the labels and the images at once."""
        self.source.faults += self.thumbnails.check(self.usable)
        if self.source.faults:
            self.source.refuse_if_faulty(other_readings(self.source, self.dataset.format))

    def group(self) -> list[tuple[Sample, Sample]]:
        """Check and group the images, and return the pairs of copies among them."""
        self.check()
        return find_groups(self.source, self.dataset, self.usable, self.thumbnails)

    def finish(self) -> Dataset:
        """Check, group and split the images."""
        copies = self.group()
        keep_copies_out_of_training(self.source, copies, self.stored_split)  # in a given split
        has_val = any(sample.split == "val" for sample in self.usable)
        drawn = [s for s in self.usable if s.split is None or (s.split == "train" and not has_val)]
        earlier, stored = self.earlier_sides(drawn), self.stored_split
        self.dataset.split_method = complete_splits(self.usable, self.source, earlier)
        if earlier:
            self.dataset.split_method += " Images kept the sides that they had in the first run."
        for sample in drawn:
            sample.split = stored.get(sample.name, sample.split)
        # Within a scene that a made split divides.
        keep_copies_out_of_training(self.source, copies, stored)
        mark_related(self.usable)
        _note_gaps(self.source, self.dataset)
        return self.dataset


def _read_labels(source: Source) -> Dataset:
    if not source.images and not FORMATS["labelme"].is_present(source):
        source.refuse_if_faulty()
        for name in source.named(".json"):
            source.json(name)  # a damaged export is the likelier cause
        raise UserError(
            f"{source.root} holds no images ({', '.join(sorted(SUFFIXES))}). "
            "Give the folder that holds your images and labels."
        )
    name = choose_format(source)
    task = task_for(source, name)
    dataset = Dataset(source.root, name, task, [], [], source.notes)
    source.takes_points |= labels_of(dataset) == POINTS
    with source.collecting():
        dataset.class_names, dataset.samples = FORMATS[name].read(source)
        dataset.task = source.options.task or task  # which a layer of points settles
        apply_given_splits(source, dataset.samples)
    may_be_points = NO_AREA in source.notes and not (source.options.task or source.takes_points)
    if may_be_points and not any(sample.is_labelled for sample in dataset.samples):
        source.options = replace(source.options, task=tasks_reading(POINTS)[0])
        source.notes.clear()
        return _read_labels(source)
    source.note_other_pictures()
    return dataset


def _keep_points(source: Source, samples: Sequence[Sample]) -> None:
    """Where there are points, a box may be around one of them, and would count it twice."""
    kept = [are_points(sample.boxes) for sample in samples]
    for sample, keep in zip(samples, kept, strict=True) if any(map(any, kept)) else ():
        if not keep.all():
            source.warn("Boxes and outlines among points were passed over", sample.name)
            sample.boxes, sample.labels, sample.shapes = (
                sample.boxes[keep],
                sample.labels[keep],
                None,
            )


def _fit_to_task(source: Source, dataset: Dataset) -> None:
    """Refuse labels that cannot serve the task."""
    samples, labels = not_excluded(dataset.samples), labels_of(dataset)
    require(
        any(sample.is_labelled for sample in samples) or (dataset.task is None and bool(samples)),
        "\n  ".join(
            [
                f"{source.root} holds no labelled image that can be used.",
                *describe_notes(source.notes, 3),
            ]
        ),
    )
    if labels.is_points:
        _keep_points(source, dataset.samples)
    if not labels.needs_outlines or dataset.format == "masks":
        return
    for sample in samples:
        if boxed := len(sample.labels) - sum(map(bool, sample.shapes or ())):
            source.faults.append(
                f"{sample.name}: {boxed} of its {len(sample.labels)} objects have a box but no "
                "outline. Outline them, or train a detector."
            )
    source.refuse_if_faulty()
    if labels.has_background:
        require(len(dataset.class_names) < IGNORE, f"A mask holds at most {IGNORE} classes.")
        dataset.class_names = ["background", *dataset.class_names]
        for sample in dataset.samples:
            sample.labels = sample.labels + 1


def _settle_value_range(source: Source, dataset: Dataset) -> None:
    """Give the deep images their one range: the user's, or that of those not held out."""
    if not (deep := [sample for sample in dataset.samples if sample.is_deep]):
        return
    value_range = checked_range(source.options.value_range, "--data.value_range")
    if value_range is None:
        trained = [sample for sample in deep if sample.split in (None, "train")] or deep
        spans = map_ahead(lambda sample: value_span(sample.source()), trained, "Reading values")
        dataset.span = span = Span.joined(spans)
        if span:
            value_range = span.value_range
            source.warn(
                RANGE_NOTE,
                f"{described(value_range)}, as {span.images} of them hold {span.low:g} to "
                f"{span.high:g} but for stray pixels",
            )
    dataset.set_value_range(value_range)


def _attach_regions(source: Source, dataset: Dataset) -> None:
    """Give each sample the outlines outside which it is painted black, if it has any."""
    options = Options(tasks_reading(OUTLINES)[0], source.options.black_outside)
    shapes = {s.name: s.shapes for s in DatasetReader(source.root, options).dataset.samples}
    for sample in dataset.samples:
        sample.region = shapes.get(sample.name)


def _note_gaps(source: Source, dataset: Dataset) -> None:
    """Note what the scores will not show, or will flatter."""
    labels = labels_of(dataset)
    if len({sample.bands for sample in dataset.samples}) > 1:
        for sample in (sample for sample in dataset.samples if sample.bands not in (1, 3)):
            source.warn(f"{FURTHER_BANDS}, as the images differ in their bands", sample.name)
    for split in SPLITS:
        samples = dataset.subset(split)
        seen = Counter(label for sample in samples for label in sample.classes)
        names = dataset.class_names if samples and labels != IMAGE_VALUE else []
        for label, name in enumerate(names):
            if not seen[label] and (label or not labels.has_background):
                source.warn(f"Classes have no {split} image", name)
        if related := sum(sample.related_to_train for sample in samples):
            source.warn(
                "Groups straddle the given split, so scores are also given for the untouched ones",
                f"{related} of {len(samples)} {split} images are related to training images",
            )


def read_dataset(root: Path | str, task: str | None = None, **options: Any) -> Dataset:
    """Read, check and split a folder as `lightning fit` does.

    Args:
        root: The folder, or its `data.yaml`.
        task: One that `available` lists. Without one, what the labels are for.
        options: Those of the command line, such as `format` or `group_by`, without `--data.`.
    """
    return DatasetReader(root, Options(task, **checked_options(options))).finish()
