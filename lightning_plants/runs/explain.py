"""`lp.explain`."""

import os
import re
from functools import partial
from pathlib import Path
from typing import Any

from lightning_plants.core.errors import require, unknown_name
from lightning_plants.core.outcome import Outcome
from lightning_plants.core.system.output_folder import OutputFolder, PathLike, as_path
from lightning_plants.inference.frames import Frame
from lightning_plants.inference.sources import listed

PAGE = "explanation.html"
MOST_PHOTOS = 50


def explain(
    model: PathLike,
    images: Any,
    *,
    out: PathLike | None = None,
    class_name: str | None = None,
    device: str | None = None,
    **parts: str | None,
) -> Outcome:
    """Write a page on what a model sees in some photos: activation maps, attention and features.

    Args:
        model: A run or a model file.
        images: Photos, folders or patterns; 50 photos at most.
        out: A new or empty folder; by default runs/explain-<n>.
        class_name: The class to explain; by default what is predicted.
        device: By default a GPU if there is one.
        parts: `backbone`, `neck` and `head`, as for `load`.
    """
    items = listed(images)
    frames = [item for item in items if isinstance(item, Frame)]
    require(len(frames) == len(items), "explain takes photos, not videos or cameras.")
    require(
        len(frames) <= MOST_PHOTOS, f"That is {len(frames)} photos. Give {MOST_PHOTOS} at most."
    )
    for frame in frames:
        frame.load(lambda _: (1, 1))

    from lightning_plants.inference.job_range import with_value_range
    from lightning_plants.inference.predictor import Predictor
    from lightning_plants.models.file import load_model
    from lightning_plants.reports.explanation import explanation
    from lightning_plants.reports.page import write_page

    predictor = Predictor(load_model(model, parts), device)
    frames = list(with_value_range(frames, predictor.model.preprocessing.value_range))
    if class_name is not None and class_name not in predictor.class_names:
        raise unknown_name("class", class_name, predictor.class_names)
    label = None if class_name is None else predictor.class_names.index(class_name)
    (folder := OutputFolder.claim(out, "explain")).mark("explain", model=os.fspath(model))
    sections = {}
    for number, frame in enumerate(frames, 1):
        stem = f"{number}_" + re.sub(r"[^\w-]+", "_", Path(frame.name).stem)[:60]
        sections[frame.name] = [partial(explanation, predictor, frame, stem, label)]
    write_page(folder.path / PAGE, f"What {as_path(model).resolve().name} sees", sections, [])
    lines = [f"Written to {folder}: {PAGE}, figures/"]
    return Outcome({"page": str(folder.path / PAGE)}, lines, folder.path)
