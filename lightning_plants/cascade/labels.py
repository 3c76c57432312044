"""What the labels in a folder of wall frames say, and the table of the cascade against them."""

from collections.abc import Mapping
from pathlib import Path

from lightning_plants.cascade.ablation import Ablation, Truth
from lightning_plants.cascade.stages import Cascade
from lightning_plants.core.errors import UserError
from lightning_plants.core.identity import ImageId
from lightning_plants.core.labels import BOXES, PIXEL_CLASSES, LabelKind
from lightning_plants.core.messages import say, warn
from lightning_plants.core.run_folder import RunFolder
from lightning_plants.core.samples import EXCLUDED, Sample
from lightning_plants.core.system.threads import with_progress
from lightning_plants.core.tables import write_csv
from lightning_plants.core.task import tasks_reading
from lightning_plants.datamodules.formats.choice import FORMATS
from lightning_plants.datamodules.formats.source import Source
from lightning_plants.datamodules.matching import match_classes
from lightning_plants.datamodules.options import Options
from lightning_plants.datamodules.reading import DatasetReader
from lightning_plants.inference.frames import Frame
from lightning_plants.reports.text_table import text_table

ABLATION = "ablation.csv"
_TITLES = {
    "stages": "",
    "rejected": "rejected",
    "accepted_map50": "AP50\naccepted",
    "accepted_map": "AP\naccepted",
    "all_map50": "AP50\nall",
    "all_map": "AP\nall",
    "ratio_mae": "ratio\nMAE",
    "parameters": "params",
    "macs": "MACs",
    "fps": "FPS",
}


def read_truths(
    root: Path, frames: list[Frame], cascade: Cascade, format: str | None
) -> dict[str, Truth]:
    """Read what a folder's labels say of each frame. Those that trained a stage are left out."""
    detector = cascade.stages.get("detector")
    try:
        source, box_task = Source(root, Options()), tasks_reading(BOXES)[0]
        found = [
            n for n, kind in FORMATS.items() if box_task in kind.tasks and kind.is_present(source)
        ]
        # Beside other labels, or with no detector, LabelMe's are the greenery's outlines.
        outlined = "labelme" in found and (len(found) > 1 or not detector)
        outlines = _samples(root, PIXEL_CLASSES, "labelme", []) if outlined else {}
        boxes = (
            _samples(root, BOXES, format or found[0], detector.class_names)
            if detector and found
            else {}
        )
    except UserError as error:
        warn(f"Note: the labels cannot be used, so nothing is scored. {error}")
        return {}
    truths = []
    for frame in frames:
        folders = {root.name.lower(), *frame.name.lower().split("/")[:-1]}
        is_blurry = "blurry" in folders if folders & {"blurry", "clear"} else None
        truth = Truth(frame, boxes.get(frame.name), outlines.get(frame.name), is_blurry)
        if any(part is not None for part in truth[1:]) and (root / frame.name).is_file():
            truths.append(truth)
    images = [ImageId.of_file(root / truth.frame.name) for truth in truths]
    by_stage = (RunFolder.of_model(stage).trained_on(images) for stage in cascade.stages.values())
    trained = list(map(any, zip(*by_stage, strict=True)))
    if any(trained) and (boxes or outlines):
        say(f"{sum(trained)} frames trained one of the stages, and are not scored.")
    return {
        truth.frame.name: truth
        for truth, is_seen in zip(truths, trained, strict=True)
        if not is_seen
    }


def _samples(
    root: Path, labels: LabelKind, format: str, class_names: list[str]
) -> dict[str, Sample]:
    """The frames whose labels are known, by name.

    One with no label file has no dry plants, unless it is blurry: then nobody looked.
    """
    dataset = DatasetReader(root, Options(tasks_reading(labels)[0], format)).dataset

    def is_known(sample: Sample) -> bool:
        if sample.classes:
            return True
        has_file = any(sample.path.with_suffix(end).exists() for end in (".xml", ".txt"))
        is_clear = "blurry" not in sample.name.lower().split("/") and sample.split != EXCLUDED
        return labels == BOXES and (has_file or is_clear)

    known = match_classes(list(filter(is_known, dataset.samples)), dataset, class_names)
    return {sample.name: sample for sample in known}


def report_ablation(cascade: Cascade, truths: Mapping[str, Truth], out: Path) -> list[str]:
    """Score each choice of stages, write the table, and return its lines."""
    ablation = Ablation(cascade, with_progress(truths.values(), "Scoring", len(truths)))
    scores, rows, lines = ablation.stage_scores(), ablation.rows(), []
    if rows:
        lines = [
            f"\nOn {rows[0]['frames']} labelled frames. Among all, a rejected frame's dry plants "
            "count as missed.",
            text_table(list(_TITLES.values()), [[row[key] for key in _TITLES] for row in rows]),
        ]
    for name, value in scores.items():
        lines.append(f"{name.replace('_', ' ').capitalize().replace('iou', 'IoU')}: {value:.3f}")
    if rows or scores:
        rows = [row | scores for row in rows or [{}]]
        write_csv(out / ABLATION, [list(rows[0]), *(list(row.values()) for row in rows)])
    return lines
