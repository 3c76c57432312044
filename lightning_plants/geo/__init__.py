"""Georeferenced rasters, vector files and plots. Its modules need the `geo` extra."""

from importlib.util import find_spec

from lightning_plants.core.errors import require


def is_installed() -> bool:
    return all(map(find_spec, ("rasterio", "pyogrio", "shapely")))


def require_installed(purpose: str) -> None:
    require(
        is_installed(), f"For {purpose}, add the geo extra: pip install rasterio pyogrio shapely"
    )
