"""What the labels in a folder of wall frames say, and the table of the cascade against them."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from lightning_plants.cascade.ablation import Ablation, Truth
from lightning_plants.cascade.stages import Cascade
from lightning_plants.cli.text_table import print_table
from lightning_plants.core.errors import UserError
from lightning_plants.core.samples import EXCLUDED, Sample
from lightning_plants.core.system.threads import with_progress
from lightning_plants.core.tables import write_csv
from lightning_plants.datamodules.formats.choice import FORMATS
from lightning_plants.datamodules.formats.source import Source
from lightning_plants.datamodules.options import Options
from lightning_plants.datamodules.reading import DatasetReader
from lightning_plants.inference.frames import Frame
from lightning_plants.runs.scored_images import renumber
from lightning_plants.training.earlier_run import trained_on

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
    given: argparse.Namespace, shots: list[Frame], cascade: Cascade
) -> dict[str, Truth]:
    """By frame, for one folder. Frames that a stage was trained on are left out."""
    root = Path(given.sources[0]).expanduser().absolute()
    if len(given.sources) > 1 or not root.is_dir():
        return {}
    try:
        source = Source(root, Options())
        found = [
            n for n, own in FORMATS.items() if "detect" in own.tasks and own.is_present(source)
        ]
        # Beside other labels, or with no detector, LabelMe's are the greenery's outlines.
        outlined = "labelme" in found and (len(found) > 1 or not given.detector)
        outlines = _samples(root, Options("semantic", "labelme"))[0] if outlined else {}
        boxes: dict[str, Sample] = {}
        if given.detector and found:
            boxes, names = _samples(root, Options("detect", given.format or found[0]))
            renumber(list(boxes.values()), names, cascade.stages["detector"].class_names)
    except UserError as error:
        print(f"Note: the labels cannot be used, so nothing is scored. {error}", file=sys.stderr)
        return {}
    paths = [root / shot.name for shot in shots]
    seen = set().union(
        *(trained_on(Path(getattr(given, stage)), paths) for stage in cascade.stages)
    )
    truths = {}
    for shot, path in zip(shots, paths, strict=True):
        folders = {root.name.lower(), *shot.name.lower().split("/")[:-1]}
        is_blurry = "blurry" in folders if folders & {"blurry", "clear"} else None
        truth = Truth(shot, boxes.get(shot.name), outlines.get(shot.name), is_blurry)
        if any(part is not None for part in truth[1:]) and path not in seen:
            truths[shot.name] = truth
    if seen and (boxes or outlines):
        print(f"{len(seen)} frames trained one of the stages, and are not scored.")
    return truths


def _samples(root: Path, options: Options) -> tuple[dict[str, Sample], list[str]]:
    """Frames with no label file have no dry plants, unless they are blurry: then nobody looked."""
    reading = DatasetReader(root, options)

    def is_known(sample: Sample) -> bool:
        if sample.classes:
            return True
        has_file = any(sample.path.with_suffix(end).exists() for end in (".xml", ".txt"))
        is_clear = "blurry" not in sample.name.lower().split("/") and sample.split != EXCLUDED
        return options.task == "detect" and (has_file or is_clear)

    samples = {s.name: replace(s) for s in reading.dataset.samples if is_known(s)}
    return samples, reading.dataset.class_names


def report_ablation(cascade: Cascade, truths: dict[str, Truth], out: Path) -> None:
    ablation = Ablation(cascade, with_progress(truths.values(), "Scoring", len(truths)))
    scores, rows = ablation.stage_scores(), ablation.rows()
    if rows:
        print(f"\nOn {rows[0]['frames']} labelled frames.", end=" ")
        print("Among all, a rejected frame's dry plants count as missed.")
        print_table(list(_TITLES.values()), [[row[key] for key in _TITLES] for row in rows])
    for name, value in scores.items():
        print(f"{name.replace('_', ' ').capitalize().replace('iou', 'IoU')}: {value:.3f}")
    if rows := [row | scores for row in rows] or [scores] * bool(scores):
        write_csv(out / ABLATION, [list(rows[0]), *(list(row.values()) for row in rows)])
