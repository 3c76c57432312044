"""Reading GeoJSON, GeoPackage and shapefiles, none of which may lead to another source."""

import json
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio.crs import CRS

from lightning_plants.core.errors import UserError, comma_list, first_line, require
from lightning_plants.core.system.files import encoding_of
from lightning_plants.geo.georeference import LONGITUDE_LATITUDE

# GDAL goes by a file's content, and some of its formats name network addresses.
_MAGIC = {".gpkg": b"SQLite format 3\0", ".shp": b"\0\0\x27\x0a"}


class Layer(NamedTuple):
    """The features of a file that have a geometry."""

    shapes: np.ndarray  # (N,) shapely geometries, in two dimensions
    fields: dict[str, list[Any]]
    crs: CRS


def read_layer(path: Path) -> Layer:
    """A file's one layer."""
    require(path.is_file(), f"{path} does not exist. Give a GeoPackage, GeoJSON or a shapefile.")
    try:
        shapes, fields, crs = (_by_gdal if path.suffix.lower() in _MAGIC else _geojson)(path)
    except (DataSourceError, DataLayerError, shapely.GEOSException, *_MALFORMED) as error:
        raise UserError(
            f"{path}: cannot be read ({first_line(error)[:200]}). Export it again as GeoPackage, "
            "GeoJSON or a shapefile, with its CRS."
        ) from error
    kept = np.flatnonzero(~shapely.is_missing(shapes) & ~shapely.is_empty(shapes))
    fields = {name: [_plain(values[i]) for i in kept] for name, values in fields.items()}
    return Layer(
        shapely.make_valid(shapely.force_2d(shapes[kept]), method="structure"), fields, crs
    )


_MALFORMED = ValueError, KeyError, TypeError, AttributeError, RecursionError


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and (math.isnan(value) or value.is_integer()):
        return None if math.isnan(value) else int(value)  # GDAL makes floats of integers with gaps
    return value


def _by_gdal(path: Path) -> tuple[np.ndarray, dict[str, Any], CRS]:
    with path.open("rb") as file:
        if not file.read(16).startswith(_MAGIC[path.suffix.lower()]):
            raise ValueError(f"it is no {path.suffix} file")
    layers = [name for name, kind in pyogrio.list_layers(path.absolute()) if kind]
    require(
        len(layers) == 1,
        f"{path} has {len(layers)} layers ({comma_list(layers)}). Export the one that you mean.",
    )
    about, _, shapes, columns = pyogrio.raw.read(path.absolute(), layer=layers[0])
    if not about["crs"] or "Undefined" in about["crs"]:
        lacks = (
            f"its {path.stem}.prj is missing" if path.suffix.lower() == ".shp" else "it has no CRS"
        )
        raise UserError(f"{path}: {lacks}, so it is unknown where it lies. Export it with its CRS.")
    fields = dict(zip(about["fields"], columns, strict=True))
    return shapely.from_wkb(shapes), fields, _crs(about["crs"])


def _crs(text: str) -> CRS:
    """A CRS from its EPSG code or WKT. GDAL's own reader would fetch an address."""
    if "CRS84" in text and len(text) < 80:
        return LONGITUDE_LATITUDE
    code = re.fullmatch(r"[\w:/.]*EPSG[\d:/.]*?[:/](\d+)", text, re.IGNORECASE)
    return CRS.from_epsg(code[1]) if code else CRS.from_wkt(text)


def _geojson(path: Path) -> tuple[np.ndarray, dict[str, Any], CRS]:
    content = path.read_bytes()
    document = json.loads(content.decode(encoding_of(content)))
    features = [document] if document["type"] == "Feature" else document["features"]
    texts = [f["geometry"] and json.dumps(f["geometry"]) for f in features]
    shapes = shapely.from_geojson(np.array(texts, object))
    properties = [feature.get("properties") or {} for feature in features]
    names = dict.fromkeys(name for own in properties for name in own)
    fields = {name: [own.get(name) for own in properties] for name in names}
    if stated := document.get("crs"):
        return shapes, fields, _crs(stated["properties"]["name"])
    if (abs(shapely.get_coordinates(shapes)) > (360, 90)).any():
        raise ValueError("it names no CRS, and its coordinates are not longitudes and latitudes")
    return shapes, fields, LONGITUDE_LATITUDE
