"""Synthetic fields as GeoTIFFs, and vector files on them."""

import json

import numpy as np
import pyogrio
import rasterio
import shapely
from rasterio import Affine, warp

UTM = "EPSG:32633"
NORTH_UP = Affine(0.05, 0, 500_000, 0, -0.05, 5_000_000)
NARROW = {
    "backbone": "mc_resnet",
    "backbone_options": {"width": 8, "depths": [1, 1, 1, 1]},
    "pretrained": False,
    "lr": 0.02,
}


def field(size, seed=0, zoom=1):
    """(H, W, 4) pixels and (N, 2) plants, which only the infrared band tells from the stones."""
    rng = np.random.default_rng(seed)
    grid = np.stack(np.meshgrid(*(np.arange(12, side - 8, 24) for side in size)), -1).reshape(-1, 2)
    things = grid + rng.uniform(-4, 4, grid.shape)
    is_plant = rng.random(len(things)) < 0.6
    pixels = rng.integers(60, 90, (size[1] * zoom, size[0] * zoom, 4), np.uint8)
    steps = np.arange(-7 * zoom, 7 * zoom + 1)
    for centre, plant in zip(things * zoom, is_plant, strict=True):
        x, y = (int(middle) + steps for middle in centre)
        disc = np.hypot(x + 0.5 - centre[0], y[:, None] + 0.5 - centre[1]) < 5 * zoom
        pixels[y[0] : y[-1] + 1, x[0] : x[-1] + 1][disc] = 150, 150, 150, 230 if plant else 100
    return pixels, things[is_plant]


def write_raster(path, pixels, transform=NORTH_UP, crs=UTM, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    height, width, count = pixels.shape
    layout = {"width": width, "height": height, "count": count, "dtype": pixels.dtype}
    options = {"transform": transform, "crs": crs, "photometric": "minisblack"} | options
    with rasterio.open(path, "w", driver="GTiff", **layout, **options) as file:
        file.write(pixels.transpose(2, 0, 1))
    return path


def write_layer(path, shapes, transform=NORTH_UP, crs="EPSG:4326", **fields):
    """Geometries in a raster's pixels, as a vector file in another CRS."""

    def placed(xy):
        return np.transpose(warp.transform(UTM, crs, *(transform @ tuple(xy.T))))

    shapes = shapely.transform(np.array(shapes), placed)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".json":
        features = [
            {"geometry": x.__geo_interface__, "properties": {k: v[i] for k, v in fields.items()}}
            for i, x in enumerate(shapes)
        ]
        path.write_text(json.dumps({"type": "FeatureCollection", "features": features}), "utf-16")
    else:
        columns = [np.array(x, object if type(x[0]) is str else None) for x in fields.values()]
        options = {"crs": crs, "geometry_type": shapes[0].geom_type}
        pyogrio.raw.write(path, shapely.to_wkb(shapes), columns, list(fields), **options)
    return path


def read_back(path, raster):
    """A vector file's geometries in a raster's pixels, and its fields, by GDAL."""
    about, _, shapes, columns = pyogrio.raw.read(path)
    with rasterio.open(raster) as file:

        def in_pixels(xy):
            own = warp.transform(about["crs"], file.crs, *xy.T)
            return np.transpose(~file.transform @ tuple(np.array(own)))

        shapes = shapely.transform(shapely.from_wkb(shapes), in_pixels)
    return shapes, dict(zip(about["fields"], columns, strict=True))
