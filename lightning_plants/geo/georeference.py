"""Between a raster's pixels, coordinates in any CRS, and metres on the ground."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from rasterio import warp
from rasterio.crs import CRS

from lightning_plants.core.images import Size

LONGITUDE_LATITUDE = CRS.from_epsg(4326)  # in that order, as rasterio keeps it


def _reprojected_points(xy: np.ndarray, source: CRS, target: CRS) -> np.ndarray:
    if source == target or not len(xy):
        return xy
    try:
        return np.transpose(warp.transform(source, target, *xy.T))
    except Exception:  # GDAL's errors have no public base; these points are not on that map
        return np.full_like(xy, 1e30)


def reprojected(shapes: Any, source: CRS, target: CRS) -> Any:
    """Shapely geometries, in another CRS."""
    return shapely.transform(shapes, lambda xy: _reprojected_points(xy, source, target))


def _affine(shapes: Any, matrix: np.ndarray) -> Any:
    return shapely.transform(shapes, lambda xy: xy @ matrix[:2, :2].T + matrix[:2, 2])


@dataclass(frozen=True, eq=False)
class Georeference:
    """Where a raster lies. Pixel coordinates count from its top left corner."""

    matrix: np.ndarray  # 3x3, from pixels to its CRS
    crs: CRS
    size: Size

    def in_crs(self, shapes: Any, crs: CRS | None = None) -> Any:
        """Geometries in pixels, in its own CRS or in another."""
        return reprojected(_affine(shapes, self.matrix), self.crs, crs or self.crs)

    def in_pixels(self, shapes: Any, crs: CRS) -> Any:
        return _affine(reprojected(shapes, crs, self.crs), np.linalg.inv(self.matrix))

    def in_metres(self, shapes: Any) -> Any:
        """Geometries in pixels, on a plane whose lengths and areas are those of the ground."""
        return _affine(shapes, self.to_metres)

    @cached_property
    def to_metres(self) -> np.ndarray:
        """3x3, true at its middle. Neither degrees nor Web Mercator's units are metres."""
        steps = shapely.points(np.divide(self.size, 2) + np.array([(0, 0), (64, 0), (0, 64)]))
        middle = self.in_crs(steps[0], LONGITUDE_LATITUDE)
        local = CRS.from_dict(proj="aeqd", lon_0=middle.x, lat_0=middle.y, datum="WGS84")
        origin, *ends = shapely.get_coordinates(self.in_crs(steps, local))
        matrix = np.eye(3)
        matrix[:2, :2] = np.subtract(ends, origin).T / 64
        return matrix

    @property
    def resolution(self) -> float:
        """The metres along a pixel."""
        return math.sqrt(abs(np.linalg.det(self.to_metres)))

    @property
    def outline(self) -> Any:
        """In pixels."""
        return shapely.box(0, 0, *self.size)
