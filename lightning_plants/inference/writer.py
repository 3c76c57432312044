"""Writing results as they come: tables, labels, masks, and drawn pictures and videos."""

import itertools
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

from lightning_plants.core.errors import comma_list, require, unknown_name
from lightning_plants.core.system.files import naming_failure, write_text
from lightning_plants.core.system.threads import map_ahead
from lightning_plants.core.task import Task
from lightning_plants.datamodules.formats import writing
from lightning_plants.inference import result_tables, video
from lightning_plants.inference.drawing import DRAWN_SIDE, picture_of
from lightning_plants.inference.frames import Frame, Stems
from lightning_plants.inference.gis_files import FORMATS as GIS_FORMATS, GisFiles
from lightning_plants.inference.result_tables import ResultTables

FORMATS = ("csv", "coco", "yolo", "voc", "labelme", "masks")


def checked_formats(formats: str | Iterable[str], task: Task) -> set[str]:
    """The formats to write beside the tables, from a list or from names parted by commas."""
    entries = [formats] if isinstance(formats, str) else formats
    names = {name.strip().lower() for entry in entries for name in entry.split(",")} - {"csv"}
    for name in names.difference(FORMATS, GIS_FORMATS):
        raise unknown_name("format", name, (*FORMATS, *GIS_FORMATS))
    if for_gis := names.intersection(GIS_FORMATS):  # which take the place of the task's usual files
        return for_gis | (checked_formats(others, task) if (others := names - for_gis) else set())
    require(
        names <= set(task.formats),
        f"A model that is trained to {task} cannot write "
        f"{comma_list(sorted(names - set(task.formats)))}. "
        f"Its formats: {comma_list(['csv', *task.formats])}.",
    )
    return names | set(task.default_formats)


class ResultWriter(ExitStack):
    """Fills a folder within its `with` block. Every file is whole once that ends.

    Args:
        out: The folder.
        tables: The CSV files' columns and rows.
        formats: What to write beside them.
        drawn_side: The most pixels along a drawn photo; 0 to draw nothing.
        gis: What writes the GIS formats and the plots, if there are any.
    """

    def __init__(
        self,
        out: Path,
        tables: ResultTables,
        formats: set[str],
        drawn_side: int,
        gis: GisFiles | None = None,
    ) -> None:
        super().__init__()
        self.out, self.tables, self.drawn_side, self._gis = out, tables, drawn_side, gis
        self.formats = formats.difference(GIS_FORMATS)
        self.done, self._stems = 0, Stems()
        self.unreadable: list[str] = []

    def __enter__(self) -> Self:
        if self.formats - {"coco"}:
            write_text(self.out / writing.CLASS_LIST, writing.class_list(self.tables.class_names))
        files = [result_tables.csv_files(self.out, self.tables)]
        if "coco" in self.formats:
            files.append(result_tables.coco_file(self.out, self.tables.class_names))
        if self._gis:
            files.append(self._gis.writing(self.out, self.tables.class_names))
        self._adders = list(map(self.enter_context, files))
        return self

    def write(
        self, results: Iterable[Any], remark: Callable[[Any], str] = lambda result: ""
    ) -> Generator[Any]:
        """Yield each result once it is written. `remark` gives a drawn video frame's last line."""
        runs = itertools.groupby(results, lambda result: result.frame is not None and result.source)
        for video_name, run in runs:
            for result in self._video(run, remark) if video_name else self._photos(run):
                for add in self._adders:
                    add(result)
                if result.error:
                    self.unreadable.append(result.source)
                else:
                    self.done += 1
                yield result

    def _photos(self, results: Iterator[Any]) -> Iterator[Any]:
        if not (self.formats or self.drawn_side):
            return results
        jobs = ((result, self._stems(result.origin)) for result in results)
        in_turn = map if self.drawn_side > DRAWN_SIDE else map_ahead  # one large photo at a time
        return in_turn(lambda job: self._write_files(*job), jobs)

    def _video(self, results: Iterator[Any], remark: Callable[[Any], str]) -> Iterator[Any]:
        with ExitStack() as stack:
            writer = None
            for result in results:
                self._write_files(result, self._stems(result.origin))
                if self.drawn_side and not result.error:
                    picture = picture_of(result.origin, 2 * DRAWN_SIDE)
                    if writer is None:
                        path = self.out / "drawn" / f"{self._stems(Frame(result.source, b''))}.mp4"
                        writer = video.VideoWriter(path, result.origin.rate, picture.size)
                        stack.callback(writer.close)
                    writer.add(result.drawn_on(picture, remark(result)))
                yield result

    @contextmanager
    def _writing(self, folder: str, name: str) -> Iterator[Path]:
        """Yield a file's path. If it cannot be written, it is named and none of it is left."""
        with naming_failure(path := self.out / folder / name):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                yield path
            except OSError:
                path.unlink(missing_ok=True)
                raise

    def _write_files(self, result: Any, stem: str) -> Any:
        """Write one image's own files. Several threads may call it at once."""
        if result.error:
            return result
        frame, photo = result.origin, result.origin.image
        if self.formats and not isinstance(photo, Path):  # labels are of no use without their image
            with self._writing("images", f"{stem}.jpg") as photo:
                frame.load()[0].save(photo, quality=95)
        if self.formats & {"yolo", "voc", "labelme"}:
            self._write_labels(stem, result, photo)
        if "masks" in self.formats:
            with self._writing("masks", f"{stem}.png") as path:
                result.mask_image().save(path, compress_level=3)
        if self.drawn_side and frame.number is None:
            with self._writing("drawn", f"{stem}.jpg") as path:
                result.drawn_on(picture_of(frame, self.drawn_side)).save(path, quality=90)
        return result

    def _write_labels(self, stem: str, result: Any, photo: Path) -> None:
        things, size, texts = list(result.things()), result.size, {}
        if "yolo" in self.formats:
            lines = map(writing.yolo_line, things, result.labels.tolist(), itertools.repeat(size))
            texts["txt"] = "".join(f"{line}\n" for line in lines)
        if "voc" in self.formats:
            texts["xml"] = writing.xml_text(writing.voc_document(photo.name, size, things))
        if "labelme" in self.formats:
            whole, home = photo.resolve(), (self.out / "labels" / stem).parent.resolve()
            way = os.path.relpath(whole, home) if whole.drive == home.drive else str(whole)
            texts["json"] = writing.json_text(writing.labelme_document(way, size, things), 2)
        for ending, text in texts.items():
            with self._writing("labels", f"{stem}.{ending}") as path:
                path.write_text(text, "utf-8", "backslashreplace")
