"""Each field plot's count, density, cover and mean sizes, and a map of them."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from PIL import Image

from lightning_plants.core.errors import require
from lightning_plants.geo.blocks import burnt
from lightning_plants.geo.georeference import Georeference
from lightning_plants.geo.objects import Objects, strips
from lightning_plants.geo.raster import Mosaic
from lightning_plants.geo.vectors import read_layer

Row = dict[str, Any]

_NUMBERED = 150  # plots, up to which the map shows their values


class Plots:
    """The polygons of a vector file."""

    def __init__(self, path: Path) -> None:
        self.layer = read_layer(path)
        require(
            len(self.layer.shapes) > 0
            and bool((shapely.get_dimensions(self.layer.shapes) == 2).all()),
            f"{path} must hold polygons, one for each plot.",
        )

    def on(self, place: Georeference) -> dict[int, Any]:
        """The plots that lie on a raster, by their places in the file, in its pixels."""
        shapes = place.in_pixels(self.layer.shapes, self.layer.crs)
        meets = shapely.relate_pattern(shapes, place.outline, "T********")
        return {index: shapes[index] for index in np.flatnonzero(meets).tolist()}

    def table(self, rows: Sequence[tuple[int, Row]]) -> list[list[Any]]:
        """The measured rows after their plots' own fields. A plot on no raster gets one too."""
        unseen = set(range(len(self.layer.shapes))).difference(index for index, _ in rows)
        rows = sorted([*rows, *((i, {"seen_percent": 0}) for i in unseen)], key=lambda row: row[0])
        fullest: Row = max((row for _, row in rows), key=lambda row: len(row))
        ours = list(fullest)
        own = self.layer.fields or {"plot": list(range(1, len(self.layer.shapes) + 1))}
        titles = [f"plot_{name}" if name in ours else name for name in own]
        cells = ([*(x[index] for x in own.values()), *map(row.get, ours)] for index, row in rows)
        return [[*titles, *ours], *cells]


def _seen(plot: Any, mosaic: Mosaic, labels: Any = None) -> tuple[Row, float, np.ndarray]:
    """A plot's area and seen share; its seen m²; and the seen pixels of each of the `labels`."""
    place = mosaic.require_place("--plots")
    on_raster, counts, inside = plot.intersection(place.outline), np.zeros(256, np.int64), 0
    x1, y1, x2, y2 = on_raster.bounds
    for window in strips((int(x1), int(y1), math.ceil(x2), math.ceil(y2))):
        pixels, valid = burnt(on_raster, window), mosaic.valid(window)
        inside += int(np.count_nonzero(pixels))
        pixels = pixels if valid is None else pixels & valid
        if labels is None:
            counts[0] += np.count_nonzero(pixels)
        else:
            own = labels[window[1] : window[3], window[0] : window[2]]
            counts += np.bincount(own[pixels], minlength=256)
    share = on_raster.area / plot.area * counts.sum() / max(1, inside)
    area = plot.area * place.resolution**2
    return {"area_m2": round(area, 4), "seen_percent": round(100 * share, 2)}, area * share, counts


def of_classes(
    plots: dict[int, Any], mosaic: Mosaic, labels: np.ndarray, class_names: Sequence[str]
) -> dict[int, Row]:
    """Each class's share of what was seen of each plot."""
    rows = {}
    for index, plot in plots.items():
        rows[index], seen, counts = _seen(plot, mosaic, labels)
        shares = {"cover": counts[1:].sum(), **dict(zip(class_names[1:], counts[1:], strict=False))}
        for name, pixels in shares.items() if seen else ():
            rows[index][f"{name}_percent"] = round(float(100 * pixels / counts.sum()), 3)
    return rows


def of_objects(
    plots: dict[int, Any], mosaic: Mosaic, objects: Objects, class_names: Sequence[str]
) -> dict[int, Row]:
    """An object counts for the first plot that holds its centre."""
    centres, tree = (
        shapely.STRtree(shapely.centroid(objects.shapes)),
        shapely.STRtree(objects.shapes),
    )
    is_free, rows = np.ones(len(objects.shapes), bool), {}
    sizes = {name: x for name, x in objects.fields.items() if name not in ("class", "score")}
    for index, plot in plots.items():
        row, seen, _ = _seen(plot, mosaic)
        rows[index], own = row, centres.query(plot, "intersects")
        own = own[is_free[own]]
        is_free[own] = False
        if not seen:
            continue
        row["count"], names = len(own), objects.fields["class"][own].tolist()
        row |= {f"count/{name}": names.count(name) for name in class_names if len(class_names) > 1}
        row["density_per_m2"] = float(f"{len(own) / seen:.5g}")
        if sizes:
            covered = shapely.union_all(objects.shapes[tree.query(plot)]).intersection(plot).area
            row["cover_percent"] = round(
                min(100, 100 * covered * objects.place.resolution**2 / seen), 3
            )
        for name, values in sizes.items():
            row[f"mean_{name}"] = float(f"{values[own].mean():.5g}") if len(own) else None
    return rows


def draw_map(
    path: Path,
    picture: Image.Image,
    size: tuple[int, int],
    plots: dict[int, Any],
    rows: dict[int, Row],
) -> None:
    """The plots on a small copy of their raster, coloured by their count or their cover."""
    from matplotlib.collections import PolyCollection
    from matplotlib.figure import Figure

    name = "count" if any("count" in row for row in rows.values()) else "cover_percent"
    values = np.array([rows[index].get(name, np.nan) for index in plots], float)
    parts, owners = shapely.get_parts(list(plots.values()), return_index=True)
    rings = [shapely.get_coordinates(part.exterior) for part in parts]
    figure = Figure(figsize=(11, np.clip(10 * size[1] / size[0], 3, 16)), layout="constrained")
    (axes := figure.add_subplot()).imshow(picture, extent=(0, size[0], size[1], 0))
    shapes = PolyCollection(rings, array=values[owners], alpha=0.6, edgecolors="white")
    figure.colorbar(axes.add_collection(shapes), label=name, shrink=0.7)
    for plot, value in zip(plots.values(), values, strict=True) if len(plots) <= _NUMBERED else ():
        (x, y), text = plot.centroid.coords[0], "unseen" if np.isnan(value) else f"{value:.4g}"
        backing = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1}
        axes.text(x, y, text, size=8, ha="center", va="center", bbox=backing, clip_on=True)
    axes.set_axis_off()
    figure.savefig(path, format="jpeg", dpi=150)
