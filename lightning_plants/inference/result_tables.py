"""The CSV files and the COCO file of `predict`, which grow as the results come."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning_plants.core.system.files import atomic
from lightning_plants.core.tables import open_csv
from lightning_plants.datamodules.formats import writing
from lightning_plants.inference.frames import Capture
from lightning_plants.inference.results import Result

Add = Callable[[Any], None]

OBJECTS, COCO = "objects.csv", "predictions.json"


@dataclass(frozen=True)
class ResultTables:
    """The columns and rows of a job's table of images and, if it finds any, of objects."""

    result_class: type[Result]
    class_names: Sequence[str]
    has_frames: bool

    @property
    def image_header(self) -> list[str]:
        columns = self.result_class.image_columns(self.class_names)
        return [*self._lead_header, *columns, *Capture._fields, "width", "height", "error"]

    @property
    def object_header(self) -> list[str]:
        columns = self.result_class.object_columns
        return [*self._lead_header, *columns] if columns else []

    def image_row(self, result: Any) -> list[Any]:
        """An image's row, with empty cells if it is unreadable."""
        lead = self._lead(result)
        if result.error:
            return [*lead, *[None] * (len(self.image_header) - len(lead) - 1), result.error]
        cells = result.image_row(self.class_names)
        return [*lead, *cells, *result.origin.capture(), *result.size, None]

    def object_rows(self, result: Any) -> list[list[Any]]:
        lead = self._lead(result)
        return [] if result.error else [[*lead, *row] for row in result.object_rows()]

    @property
    def _lead_header(self) -> tuple[str, ...]:
        return ("image", "frame", "seconds") if self.has_frames else ("image",)

    def _lead(self, result: Any) -> tuple[Any, ...]:
        return (result.source, result.frame, result.origin.seconds)[: len(self._lead_header)]


@contextmanager
def csv_files(out: Path, tables: ResultTables) -> Iterator[Add]:
    """Yield a function that adds a result to the CSV files."""
    with ExitStack() as files:
        by_image = files.enter_context(open_csv(out / tables.result_class.table))
        by_image([tables.image_header])
        if has_objects := bool(tables.object_header):
            by_object = files.enter_context(open_csv(out / OBJECTS))
            by_object([tables.object_header])

        def add(result: Any) -> None:
            if has_objects:
                by_object(tables.object_rows(result))
            by_image([tables.image_row(result)])

        yield add


@contextmanager
def coco_file(out: Path, class_names: Sequence[str]) -> Iterator[Add]:
    """Yield a function that adds a result to the COCO file.

    The annotations wait in a file of their own until the images are all listed.
    """
    text: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace"}
    with (
        atomic(out / COCO) as partial,
        partial.open("w", **text) as file,
        tempfile.TemporaryFile("w+", dir=out, **text) as waiting,
    ):
        images = objects = 0

        def add(result: Any) -> None:
            nonlocal images, objects
            if result.error:
                return
            images += 1
            entry = writing.coco_image(images, result.origin.file_name, result.size)
            file.write((",\n" if images > 1 else "") + writing.json_text(entry))
            for thing, label in zip(
                result.things(as_runs=True), result.labels.tolist(), strict=True
            ):
                objects += 1
                entry = writing.coco_annotation(thing, objects, images, label + 1)
                waiting.write((",\n" if objects > 1 else "") + writing.json_text(entry))

        categories = writing.json_text(writing.coco_categories(class_names))
        file.write('{"info": {"description": "Model-labelled by lightning_plants"},\n')
        file.write(f'"categories": {categories},\n"images": [\n')
        yield add
        file.write('\n],\n"annotations": [\n')
        waiting.seek(0)
        shutil.copyfileobj(waiting, file)
        file.write("\n]}\n")
