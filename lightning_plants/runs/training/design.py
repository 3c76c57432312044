"""Whether a folder calls for a config's `large_objects` or its `small_objects` design."""

import pydoc
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from lightning_plants.configs import shipped
from lightning_plants.core.registry import HEADS, REGISTRIES
from lightning_plants.core.run_folder import RunFolder
from lightning_plants.core.samples import Sample
from lightning_plants.core.system.output_folder import as_path, numbered_folders
from lightning_plants.datamodules.loading.windows import object_sides
from lightning_plants.models.file import ModelFile
from lightning_plants.models.model import task_of
from lightning_plants.runs.training.request import Request
from lightning_plants.runs.training.resuming import flat_settings

_SIZES = (256, 320, 384)
_LEAST_SIDE = 24  # px: one and a half cells of a ViT's map
_PERCENTILE = 20  # of the objects, that may be smaller
_OF_THE_DESIGN = re.compile(
    r"model(\.(backbone|neck|head)(_options.*)?|\.pretrained|\.freeze)?|data\.window"
)


def size_for_large_objects(
    samples: Sequence[Sample], num_classes: int, tile: int | None, has_masks: bool = False
) -> tuple[int | None, list[str]]:
    """The large objects' image size, or None if they are small; and a line that says why.

    The large objects' designs have one coarse map. That pays at a larger input, or at the price of
    blunter masks, only where there are classes to tell apart. The labels alone decide, so that
    every machine chooses alike.
    """
    if has_masks and num_classes == 1:
        return None, ["Design: fine maps for sharp masks, as there is one class."]
    if not len(sides := object_sides(samples, tile)):
        return None, []
    small = float(np.percentile(sides, _PERCENTILE))
    sizes = _SIZES if num_classes > 1 else _SIZES[:1]
    across = f"{small:.1%} of {'a tile' if tile else 'the photo'} across"
    if size := next((size for size in sizes if small * size >= _LEAST_SIDE), None):
        return size, [f"Design: for large objects, as 4 in 5 are over {across}."]
    return None, [f"Design: for small objects, as 1 in 5 are under {across}."]


def chosen_layers(request: Request, config: Any) -> tuple[list[dict[str, Any]], list[str]]:
    """Settings to lay over the first config, and remarks on them. `config` is the parsed one.

    A run that this config has begun keeps its own settings, whatever would be chosen today.
    """
    arguments, block = config.data.init_args, request.recipes[0].large_objects
    model = config.model.init_args
    # The recommended configs, whose length follows the data, change from release to release.
    if not (block or (model.get("length") and request.recipes[0].path in shipped().values())):
        return [], []
    own = dict(flat_settings(block))
    large = own.get("model.backbone", model.backbone), own.get("model.head", model.head)
    if run := _resumed(request, arguments.root):
        stored = run.settings("model")
        if (stored.get("backbone"), stored.get("head")) in (large, (model.backbone, model.head)):
            cleared = dict.fromkeys(f"{kind}_options" for kind in REGISTRIES)
            sections = {section: run.config[section] for section in ("model", "data")}
            return [{"model": {"init_args": cleared}}, sections], []
    if not block:
        is_open = not model.weights and _leaves_design_open(request)
        return _unmirrored(request.recipes[0].settings, arguments.augment) if is_open else [], []
    if model.weights:  # whose design is settled, and would be spoilt by the other's rates
        saved = ModelFile.read(model.weights)
        is_large = (saved.architecture.backbone, saved.architecture.head) == large
        return _at_size(block, saved.preprocessing.image_size) if is_large else [], []
    if not _leaves_design_open(request):
        return [], []
    kind: Any = pydoc.locate(config.data.class_path)
    data = kind(**vars(arguments) | request.objects.get("data", {}))
    data.prepare_for(task := task_of(HEADS.find(model.head)))
    if data.preprocessing.channels > 3:  # of which frozen features would make nothing
        return [], ["Design: one that trains its backbone, as there are more than three bands."]
    size, remarks = size_for_large_objects(
        data.reader.usable, len(data.class_names), arguments.tile, task.labels.needs_outlines
    )
    if size:  # the block's own is the least
        return _at_size(block, max(size, own.get("data.image_size") or 0)), remarks
    small = request.recipes[0].small_objects
    return [small, *_unmirrored(small, arguments.augment)], remarks


def _unmirrored(settings: dict[str, Any], augment: Sequence[str] | None) -> list[dict[str, Any]]:
    """A layer that keeps these settings' head from mirror images, unless training has them."""
    options = settings.get("model", {}).get("init_args", {}).get("head_options") or {}
    if "flip" in (augment or ()) or not options.get("mirrors"):
        return []
    return [{"model": {"init_args": {"head_options": options | {"mirrors": False}}}}]


def _at_size(block: dict[str, Any], size: int) -> list[dict[str, Any]]:
    return [block, {"data": {"init_args": {"image_size": size}}}]


def _resumed(request: Request, root: str) -> RunFolder | None:
    """The run at `out`, or else the latest of this config on this folder."""
    if not request.resumes or request.out:
        return RunFolder(request.out) if request.resumes and request.out else None
    runs, root = map(RunFolder, numbered_folders(request.name)), str(as_path(root).absolute())
    return next((run for run in runs if run.settings("data").get("root") == root), None)


def _leaves_design_open(request: Request) -> bool:
    """Whether neither the caller nor a further config has a say in the model's parts."""
    keys = [word[2:].partition("=")[0] for word in request.options if word.startswith("--")]
    keys += [key for recipe in request.recipes[1:] for key, _ in flat_settings(recipe.settings)]
    return not any(_OF_THE_DESIGN.fullmatch(key.replace("init_args.", "")) for key in keys)
