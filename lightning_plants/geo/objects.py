"""What was found in a raster, as geometries, and the GIS files that hold them."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyogrio
import rasterio
import shapely

from lightning_plants.core.samples import IGNORE
from lightning_plants.core.tiles import Window
from lightning_plants.geo.georeference import LONGITUDE_LATITUDE, Georeference
from lightning_plants.geo.raster import Mosaic

_STRIP = 2048  # px, along the windows in which a class map is gone through


class Objects(NamedTuple):
    """The objects of one raster."""

    shapes: np.ndarray  # (N,) points or polygons, in pixels
    fields: dict[str, np.ndarray]  # the class, the score and, but for points, sizes on the ground
    place: Georeference

    @classmethod
    def of(cls, result: Any, place: Georeference) -> Objects:
        """From a result of points, boxes or masks."""
        fields = {
            "class": np.array(result.names, object),
            "score": result.scores.astype(float).round(5),
        }
        if hasattr(result, "points"):
            return cls(shapely.points(result.points), fields, place)
        shapes: Any = shapely.box(*result.boxes.astype(float).T)
        if result.box_masks is not None:
            parts = ([shapely.Polygon(x) for x in thing.shape] for thing in result.things())
            shapes = np.array(list(map(shapely.MultiPolygon, parts)), object)
            shapes = shapely.make_valid(shapes, method="structure")
        on_ground = place.in_metres(shapes)
        rings = shapely.get_exterior_ring(shapely.oriented_envelope(on_ground))
        a, b, c = (shapely.get_point(rings, corner) for corner in range(3))
        width, length = np.sort([shapely.distance(a, b), shapely.distance(b, c)], 0)
        sizes = {"area_m2": shapely.area(on_ground), "length_m": length, "width_m": width}
        return cls(shapes, fields | {name: x.round(6) for name, x in sizes.items()}, place)


def add_to_geopackage(path: Path, objects: Objects, image: str, place: Georeference) -> None:
    """Add a raster's objects, in the CRS of `place`."""
    fields = {"image": np.full(len(objects.shapes), image, object), **objects.fields}
    pyogrio.raw.write(
        path,
        shapely.to_wkb(objects.place.in_crs(objects.shapes, place.crs)),
        list(fields.values()),
        list(fields),
        layer="objects",
        driver="GPKG",
        geometry_type="MultiPolygon" if "area_m2" in fields else "Point",
        promote_to_multi=len(objects.shapes) > 0 and "area_m2" in fields,
        crs=place.crs.to_wkt(),
        append=path.exists(),
    )


def geojson_features(objects: Objects, image: str) -> Iterator[str]:
    """Each object as RFC 7946 has it: in longitude and latitude, and anticlockwise."""
    shapes = objects.place.in_crs(objects.shapes, LONGITUDE_LATITUDE)
    shapes = shapely.orient_polygons(shapely.transform(shapes, lambda xy: xy.round(10)))
    rows = zip(*(values.tolist() for values in objects.fields.values()), strict=True)
    for geometry, row in zip(shapely.to_geojson(shapes), rows, strict=True):
        properties = json.dumps({"image": image, **dict(zip(objects.fields, row, strict=True))})
        yield f'{{"type": "Feature", "properties": {properties}, "geometry": {geometry}}}'


def strips(window: Window) -> Iterator[Window]:
    """A window of any size, in parts that fit in memory."""
    x1, y1, x2, y2 = window
    for y in range(y1, y2, _STRIP):
        for x in range(x1, x2, _STRIP):
            yield x, y, min(x + _STRIP, x2), min(y + _STRIP, y2)


def write_classes(
    path: Path,
    labels: np.ndarray,
    mosaic: Mosaic,
    class_names: Sequence[str],
    palette: Sequence[int],
) -> None:
    """Write (H, W) labels as a GeoTIFF on its raster, with no data where that has none."""
    place = mosaic.require_place("a class raster")
    layout = {"width": place.size[0], "height": place.size[1], "count": 1, "dtype": "uint8"}
    where = {"crs": place.crs, "transform": rasterio.Affine(*place.matrix.ravel()[:6])}
    storage = {"tiled": True, "compress": "deflate", "bigtiff": "if_safer", "nodata": IGNORE}
    with rasterio.open(path, "w", driver="GTiff", **layout, **where, **storage) as file:
        file.write_colormap(1, dict(enumerate(zip(*[iter(palette)] * 3, strict=True))))
        file.update_tags(**{f"class_{label}": name for label, name in enumerate(class_names)})
        for x1, y1, x2, y2 in strips((0, 0, *place.size)):
            part, valid = labels[y1:y2, x1:x2], mosaic.valid((x1, y1, x2, y2))
            part = part if valid is None else np.where(valid, part, np.uint8(IGNORE))
            file.write(part, 1, window=((y1, y2), (x1, x2)))
