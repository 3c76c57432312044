"""The GIS files and the table of plots that `predict` writes, a raster at a time."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from lightning_plants import geo
from lightning_plants.core.errors import comma_list, require
from lightning_plants.core.images import UnreadableImage
from lightning_plants.core.system.files import atomic
from lightning_plants.core.system.output_folder import PathLike, as_path
from lightning_plants.core.tables import write_csv
from lightning_plants.core.task import Task
from lightning_plants.inference.drawing import DRAWN_SIDE, palette, picture_of
from lightning_plants.inference.frames import Frame, Stems
from lightning_plants.inference.result_tables import Add

FORMATS = ("gpkg", "geojson")


class GisFiles:
    """Checks, before any work is done, that the sources have a CRS and that the plots lie on them.

    Args:
        items: The job's sources.
        formats: Those of `FORMATS` to write. Pixel classes come as a GeoTIFF for either.
        plots: A vector file of polygons, if any.
        task: The model's.
    """

    def __init__(
        self, items: Sequence[Any], formats: Collection[str], plots: Path | None, task: Task
    ) -> None:
        geo.require_installed(purpose := "--plots" if plots else "a GIS format")

        from lightning_plants.geo.plots import Plots
        from lightning_plants.geo.raster import Mosaic, no_crs

        require(
            not task.labels.is_whole_image, f"Only objects and pixel classes go with {purpose}."
        )
        self._formats, self._has_objects = formats, task.labels.has_objects
        self._plots, places = plots and Plots(plots), []
        for item in items:
            if not (isinstance(item, Frame) and item.is_tiff):
                raise no_crs(item.name, purpose)
            try:
                with Mosaic(item.path) as mosaic:
                    places.append(mosaic.require_place(purpose))
            except UnreadableImage:
                continue  # it gets its row, with the cause
        require(
            not self._plots or any(map(self._plots.on, places)),
            f"None of the plots in {plots} lies on {comma_list((item.name for item in items), 3)}. "
            "Check that they are of this field, and that their CRS is right.",
        )
        self._first = places[0] if places else None

    @classmethod
    def if_needed(
        cls, items: Sequence[Any], formats: set[str], plots: PathLike | None, task: Task
    ) -> GisFiles | None:
        own = formats.intersection(FORMATS)
        return cls(items, own, as_path(plots) if plots else None, task) if own or plots else None

    @contextmanager
    def writing(self, out: Path, class_names: Sequence[str]) -> Iterator[Add]:
        """Yield a function that adds a result."""
        from lightning_plants.geo import objects as vectors, plots
        from lightning_plants.geo.raster import Mosaic

        rows, stems, separator = list[tuple[int, plots.Row]](), Stems(), ""
        (package := out / "objects.gpkg").unlink(missing_ok=True)  # of the job that this resumes

        def add_objects(found: vectors.Objects, image: str) -> None:
            nonlocal separator
            if "gpkg" in self._formats and self._first:
                vectors.add_to_geopackage(package, found, image, self._first)
            for feature in vectors.geojson_features(found, image) if text else ():
                text.write(separator + feature)
                separator = ",\n"

        def add(result: Any) -> None:
            if result.error:
                return
            with Mosaic(result.origin.path) as mosaic:
                place, stem = mosaic.require_place("a GIS format"), stems(result.origin)
                own = self._plots.on(place) if self._plots else {}
                if self._has_objects:
                    add_objects(found := vectors.Objects.of(result, place), result.source)
                    measured = plots.of_objects(own, mosaic, found, class_names) if own else {}
                else:
                    if self._formats:
                        with atomic(out / "classes" / f"{stem}.tif") as file:
                            vectors.write_classes(file, result.mask, mosaic, class_names, palette())
                    measured = plots.of_classes(own, mosaic, result.mask, class_names)
            rows.extend((index, {"image": result.source} | row) for index, row in measured.items())
            if own:
                with atomic(out / "maps" / f"{stem}.jpg") as file:
                    picture = picture_of(result.origin, DRAWN_SIDE)
                    plots.draw_map(file, picture, result.size, own, measured)

        with ExitStack() as files:
            text: Any = None
            if "geojson" in self._formats and self._has_objects:
                partial = files.enter_context(atomic(out / "objects.geojson"))
                text = files.enter_context(partial.open("w", encoding="utf-8"))
                text.write('{"type": "FeatureCollection", "features": [\n')
                files.callback(text.write, "\n]}\n")
            yield add
        if self._plots and rows:
            write_csv(out / "plots.csv", self._plots.table(rows))
