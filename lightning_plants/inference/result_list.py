"""The list that `predict` returns, which becomes a table or a folder of files."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from lightning_plants.core.system.output_folder import OutputFolder, PathLike
from lightning_plants.core.task import Task
from lightning_plants.inference.drawing import DRAWN_SIDE
from lightning_plants.inference.gis_files import GisFiles
from lightning_plants.inference.result_tables import ResultTables
from lightning_plants.inference.sources import with_relative_names
from lightning_plants.inference.writer import ResultWriter, checked_formats

if TYPE_CHECKING:
    import pandas as pd


class Results(list[Any]):
    """A result for each photo or frame. A slice of it is a `Results` too."""

    def __init__(self, results: Iterable[Any], task: Task, class_names: Sequence[str]) -> None:
        super().__init__(results)
        self.task, self.class_names = task, class_names

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return Results(item, self.task, self.class_names) if isinstance(index, slice) else item

    def to_pandas(self, by_image: bool = False) -> pd.DataFrame:
        """A row for each object; or for each photo, if asked or if the task finds no objects.

        The columns are those of the CSV files that `save` writes.
        """
        import pandas as pd

        tables, results = self._tables(), self._as_in_files()
        if by_image or not tables.object_header:
            return pd.DataFrame(list(map(tables.image_row, results)), columns=tables.image_header)
        rows = [row for result in results for row in tables.object_rows(result)]
        return pd.DataFrame(rows, columns=tables.object_header)

    def save(
        self,
        out: PathLike | None = None,
        format: str | Iterable[str] = "csv",
        draw: bool = False,
        plots: PathLike | None = None,
    ) -> Path:
        """Write the files that `lightning predict` does, and return their folder.

        Args:
            out: A new or empty folder; by default runs/predict-<n>.
            format: Any of coco, yolo, voc, labelme, masks, gpkg and geojson. CSV files always come.
            draw: Whether to write pictures and videos with the results drawn on them.
            plots: A vector file of polygons, each of which gets a row in `plots.csv`.
        """
        formats = checked_formats(format, self.task)
        origins = [result.origin for result in self]
        gis = GisFiles.if_needed(origins, formats, plots, self.task)
        folder = OutputFolder.claim(out, "predict")
        folder.mark("predict", finished=False)
        side = DRAWN_SIDE if draw else 0
        with ResultWriter(folder.path, self._tables(), formats, side, gis) as writer:
            deque(writer.write(self._as_in_files()), maxlen=0)
        folder.mark("predict", finished=True, images=writer.done, unreadable=writer.unreadable)
        return folder.path

    def to(self, *_: Any, **__: Any) -> Self:
        """Stay on the CPU. Lightning calls this, where it would otherwise walk into each result."""
        return self

    def _tables(self) -> ResultTables:
        has_frames = any(result.frame is not None for result in self)
        return ResultTables(self.task.result_class(), self.class_names, has_frames)

    def _as_in_files(self) -> list[Any]:
        origins = with_relative_names([result.origin for result in self])
        return [
            replace(result, origin=origin) for result, origin in zip(self, origins, strict=True)
        ]
