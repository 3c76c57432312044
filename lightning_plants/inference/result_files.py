"""The files that `predict` writes for each image: labels, masks and drawn pictures."""

import os
import posixpath
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lightning_plants.core.system.files import write_text
from lightning_plants.datamodules.formats import writing
from lightning_plants.datamodules.formats.layout import fold
from lightning_plants.inference.drawing import drawn, palette, picture_of
from lightning_plants.inference.frames import Frame
from lightning_plants.inference.result_tables import things_of

# What each task can write, beside its tables.
FORMATS = {
    "detect": ("coco", "yolo", "voc", "labelme"),
    "segment": ("coco", "yolo", "voc", "labelme", "masks"),
    "semantic": ("masks",),
    "classify": (),
}
DRAWN_SIDE = 2048


class Stems:
    """Gives each image a path of its own, without a suffix, that mirrors the source's."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def __call__(self, shot: Frame) -> str:
        stem = posixpath.splitext(shot.file_name)[0]
        if shot.frame is None:
            while fold(stem) in self._taken:  # a.jpg and a.png; or A.jpg, on most computers
                stem += posixpath.splitext(shot.name)[1]
            self._taken.add(fold(stem))
        return stem


class ImageFiles:
    """Writes an image's files. Several threads may call it at once."""

    def __init__(
        self,
        out: Path,
        formats: Collection[str],
        class_names: Sequence[str],
        drawn_side: int | None,
    ) -> None:
        self.out, self.formats, self.drawn_side = out, set(formats), drawn_side
        if self.formats - {"coco"}:
            write_text(out / writing.CLASS_LIST, writing.class_list(class_names))

    def _path(self, folder: str, name: str) -> Path:
        (path := self.out / folder / name).parent.mkdir(parents=True, exist_ok=True)
        return path

    def __call__(self, shot: Frame, result: Any, stem: str) -> None:
        if result.error:
            return
        photo = shot.image
        if shot.frame is not None and self.formats:  # labels are of no use without their frame
            shot.load()[0].save(photo := self._path("images", f"{stem}.jpg"), quality=95)
        if self.formats & {"yolo", "voc", "labelme"}:
            self._write_labels(stem, result, photo)
        if "masks" in self.formats:
            self._mask(result).save(self._path("masks", f"{stem}.png"), compress_level=3)
        if self.drawn_side and shot.frame is None:
            picture = drawn(picture_of(shot, self.drawn_side), result)
            picture.save(self._path("drawn", f"{stem}.jpg"), quality=90)

    def _write_labels(self, stem: str, result: Any, photo: Any) -> None:
        things, size, texts = list(things_of(result)), result.size, {}
        if "yolo" in self.formats:
            lines = map(writing.yolo_line, things, result.labels.tolist(), [size] * len(things))
            texts["txt"] = "".join(f"{line}\n" for line in lines)
        if "voc" in self.formats:
            texts["xml"] = writing.xml_text(writing.voc_document(photo.name, size, things))
        if "labelme" in self.formats:
            way = os.path.relpath(photo.resolve(), (self.out / "labels" / stem).parent.resolve())
            texts["json"] = writing.json_text(writing.labelme_document(way, size, things), 2)
        for ending, text in texts.items():
            self._path("labels", f"{stem}.{ending}").write_text(text, "utf-8", "backslashreplace")

    @staticmethod
    def _mask(result: Any) -> Image.Image:
        if hasattr(result, "box_masks"):
            return Image.fromarray(result.instances().clip(max=65535).astype(np.uint16))
        mask = Image.fromarray(result.mask)
        mask.putpalette(palette())
        return mask
