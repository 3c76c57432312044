"""Which of a folder's images are masks: by their names, or by their pairing and their look."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lightning_plants.core.images import UnreadableImage, open_image
from lightning_plants.core.samples import evenly
from lightning_plants.datamodules.folder import Folder, parent, stem, suffix
from lightning_plants.datamodules.formats.layout import (
    fold,
    is_mask,
    split_named,
    stem_without_role,
)

_PREVIEW = re.compile(r"visuali[sz]ation|overlay|preview|\bviz\b", re.IGNORECASE)
_BREAK = re.compile(r"[_ .-]")
_LOOKED_AT = 3  # files of each layer
_FLAT_SHARE = 0.9  # of a mask's pixels, that equal their neighbour


class Layer(NamedTuple):
    """Images that lie alike beside their photos: in folders of one name, with one ending."""

    folder: str
    ending: str

    def __str__(self) -> str:
        return "/".join(filter(None, (self.folder, self.ending and f"*{self.ending}"))) or "."


class MaskFiles:
    """Finds the layers of masks among a folder's images.

    Args:
        folder: What is searched.
        chosen: `--data.masks`.
        by_folder: Whether look alone can make a folder one of masks, and not one of a class.

    Attributes:
        layers: Each layer's files.
        key_of: The name that each mask shares with its photo.
        previews: Pictures of masks laid over photos, which are neither.
    """

    def __init__(self, folder: Folder, chosen: str | None, by_folder: bool) -> None:
        self._folder, self._chosen, self._by_folder = folder, chosen, by_folder
        self.layers: dict[Layer, list[str]] = {}
        self.key_of: dict[str, str] = {}
        self.previews: set[str] = set()
        namesakes: dict[str, list[str]] = defaultdict(list)
        for name in folder.images:
            namesakes[fold(stem_without_role(name))].append(name)
        candidates: dict[Layer, list[str]] = defaultdict(list)
        for name in folder.images:
            if partner := _shared_name(name, namesakes):
                self.key_of[name] = partner
                candidates[Layer(_folder_name(name), stem(name)[len(partner) :])].append(name)
        for layer, files in candidates.items():
            if _PREVIEW.search(str(layer)) and not self.is_chosen(layer, files):
                self.previews.update(files)
            elif self._are_masks(layer, files):
                self.layers[layer] = files
        masks = {name for files in self.layers.values() for name in files}
        photos = {fold(stem_without_role(n)) for n in folder.images if n not in masks}
        # Flat pictures that pair only with each other are photos, such as scans in two folders.
        self.layers = {
            layer: files
            for layer, files in self.layers.items()
            if any(fold(self.key_of[name]) in photos for name in files)
        }
        self.previews = self.previews if self.layers else set()
        self._add_orphans()

    def is_chosen(self, layer: Layer, files: Iterable[str]) -> bool:
        """Whether `--data.masks` names this layer, by its folder or by its ending."""
        chosen = fold(self._chosen or "").replace("\\", "/").strip("./")
        endings = str(layer), layer.ending, layer.ending[1:], f"*{layer.ending}"
        in_folder = (f"/{chosen}/" in f"/{fold(name)}" for name in files)
        return bool(chosen) and (chosen in map(fold, endings) or any(in_folder))

    def _are_masks(self, layer: Layer, files: list[str]) -> bool:
        if is_mask(files[0]) or self.is_chosen(layer, files):
            return True
        is_named_photo = stem_without_role(files[0]) != stem(files[0])
        may_be = bool(layer.ending or self._by_folder) and not is_named_photo
        return may_be and all(map(self._is_flat, evenly(files, _LOOKED_AT)))

    def _is_flat(self, name: str) -> bool:
        """Whether a file looks like a mask: lossless, and flat nearly everywhere."""
        if suffix(name) not in (".png", ".tif", ".tiff", ".bmp"):
            return False
        try:
            with open_image(self._folder.root / name) as image:
                pixels = np.asarray(image if image.mode[0] in "IF" else image.convert("RGB"))
        except UnreadableImage:
            return False
        same = (pixels[:, 1:] == pixels[:, :-1]).reshape(len(pixels), pixels.shape[1] - 1, -1)
        return bool(same.all(2).mean() > _FLAT_SHARE)

    def _add_orphans(self) -> None:
        """Add the masks whose photos are missing, which would otherwise pass for photos."""
        for layer, files in self.layers.items():
            homes = set(map(parent, files))
            is_apart = not homes & {parent(name) for name in self.key_of.keys() - set(files)}
            for name in self._folder.images:
                fits = stem(name).endswith(layer.ending) if layer.ending else is_apart
                if fits and parent(name) in homes and name not in self.key_of:
                    self.key_of[name] = stem(name).removesuffix(layer.ending)
                    files.append(name)


def _shared_name(name: str, namesakes: dict[str, list[str]]) -> str | None:
    """The longest start of a file's stem, up to a separator, that another image is named by."""
    bare, whole = stem_without_role(name), stem(name)
    if len(namesakes[fold(bare)]) > 1:
        return bare
    starts = (whole[: match.start()] for match in reversed(list(_BREAK.finditer(whole))))
    return next((s for s in starts if s != bare and fold(s) in namesakes), None)


def _folder_name(name: str) -> str:
    """A file's innermost folder that names no split, or one that calls it a mask."""
    parts = [part for part in parent(name).split("/") if not split_named(part)]
    of_masks = [part for part in parts if is_mask(f"{part}/x.png")]
    is_deeper = of_masks and parts[-1] != of_masks[-1]
    return "/".join(parts[parts.index(of_masks[-1]) :]) if is_deeper else "".join(parts[-1:])
