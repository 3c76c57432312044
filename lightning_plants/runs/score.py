"""`lp.validate` and `lp.test`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lightning_plants.core.errors import check_range, comma_list, plural, require
from lightning_plants.core.outcome import Outcome
from lightning_plants.core.registry import REGISTRIES
from lightning_plants.core.run_folder import RunFolder
from lightning_plants.core.system.output_folder import OutputFolder, PathLike, check_free
from lightning_plants.datamodules.options import checked_area_limits, checked_options
from lightning_plants.runs import summary
from lightning_plants.runs.scored_images import images_to_score, without_trained


def validate(
    model: PathLike,
    root: PathLike | None = None,
    *,
    out: PathLike | None = None,
    threshold: float | None = None,
    match_radius: float | None = None,
    batch_size: int | None = None,
    area_limits: Sequence[float] | None = None,
    device: str | None = None,
    include_trained: bool = False,
    split: str = "val",
    **options: Any,
) -> Outcome:
    """Score a saved model on the validation split, and return the scores. It is not changed.

    Args:
        model: A run, a model file, a checkpoint or an .onnx file.
        root: Other data than the run's own. A folder with no splits is scored whole.
        out: A new or empty folder for a report, figures and tables.
        threshold: For precision, recall, F1 and counts; by default the one that `fit` chose.
        match_radius: For points, the pixels within which one is found; by default the model's.
        batch_size: By default the run's, as losses are means within a batch.
        area_limits: The two box areas that part small, medium and large objects in the report.
        device: By default a GPU if there is one.
        include_trained: Whether to score images that trained the model, or one it started from.
        split: With "test", this is `test`.
        options: `backbone`, `neck` and `head` as for `load`, and those of `read_dataset`.
    """
    require(split in ("val", "test"), f"`split` is '{split}'. Give val or test.")
    parts = {kind: options.pop(kind, None) for kind in REGISTRIES}
    options, area_limits = checked_options(options), checked_area_limits(area_limits)
    check_range("--threshold", threshold, 0, 1)
    check_range("--data.match_radius", match_radius, 0.01)
    check_range("--data.batch_size", batch_size, 1)
    check_free(out)

    from lightning_plants.core.system.hardware import chosen_device, keep_freed_memory
    from lightning_plants.evaluation.scoring import sample_loader, score_model
    from lightning_plants.inference.predictor import open_model
    from lightning_plants.runs.run_results import write_metrics, write_report, write_tables

    keep_freed_memory()
    source, run = os.fspath(model), RunFolder.of_model(model)
    trained = open_model(model, parts, on := chosen_device(device))
    trained.threshold = trained.threshold if threshold is None else threshold
    if match_radius:
        require(trained.task.labels.is_points, "--data.match_radius is for a model of points.")
        trained.preprocessing = replace(trained.preprocessing, match_radius=match_radius)
    dataset, settings = images_to_score(run, split, trained, root, options), run.settings("data")
    dataset, seen = (dataset, []) if include_trained else without_trained(dataset, trained, run)
    loader = sample_loader(
        trained, dataset.samples, on, batch_size or settings.get("batch_size", 8)
    )
    evaluations = {split: score_model(trained, loader)}
    metrics = evaluations[split].metrics()
    lines = [f"{len(dataset.samples)} images in {dataset.root}", *summary.score_lines(evaluations)]
    if seen:
        metrics["trained_images"] = len(seen)
        lines.append(
            f"Left out: {plural(len(seen), 'image')} that trained this model, or one that it "
            f"started from ({comma_list(seen, 3)})"
        )
    width = max(map(len, trained.class_names), default=0)
    for name in trained.class_names:
        if scores := summary.describe_scores(metrics, trained.task, "{}/" + name):
            lines.append(f"  {name:{width}}  {scores}")
    if not out:
        return Outcome(metrics, lines)
    command = "test" if split == "test" else "validate"
    (claimed := OutputFolder.claim(out, command)).mark(
        command, model=source, data=str(dataset.root)
    )
    write_tables(folder := RunFolder(claimed), evaluations, predictions=True)
    write_metrics(folder, evaluations)
    write_report(
        folder,
        name=f"{run.path.resolve().name} on {dataset.root.name}",
        dataset=dataset,
        evaluations=evaluations,
        is_synthetic=not (root or settings.get("root")),
        area_limits=area_limits or settings.get("area_limits"),
    )
    return Outcome(
        metrics, [*lines, f"Written to {folder}: {', '.join(folder.written())}"], folder.path
    )


def test(model: PathLike, root: PathLike | None = None, **options: Any) -> Outcome:
    """Score a saved model on the test split. The arguments are those of `validate`."""
    return validate(model, root, split="test", **options)


test.__test__ = False  # type: ignore[attr-defined]  # so that a user's pytest does not collect it
