"""Time, memory and plot counts on a generated mosaic, against the counts on its separate scenes.

Its rows of plots are planted with synthetic scenes. The rest has no data, as around a flight.
"""

import argparse
import csv
import itertools
import tempfile
from pathlib import Path

import numpy as np
import pyogrio
import rasterio
import shapely

import lightning_plants as lp
from benchmarks import common
from lightning_plants.datamodules.synthetic.scenes import draw_scene

CRS, PLACE = "EPSG:32633", rasterio.Affine(0.01, 0, 500_000, 0, -0.01, 5_000_000)
SIDE, PITCH, ACROSS = 128, 179, 11  # a scene's side, their distance, and the scenes across a plot
PLOT, KINDS, SOIL = 2048, 6, (105, 80, 58)


def planted(kind: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """One plot's pixels, and its scenes."""
    pixels, scenes = np.full((PLOT, PLOT, 3), SOIL, np.uint8), []
    for number, (y, x) in enumerate(itertools.product(range(40, ACROSS * PITCH, PITCH), repeat=2)):
        scenes.append(np.asarray(draw_scene((kind, number), SIDE).image))
        pixels[y : y + SIDE, x : x + SIDE] = scenes[-1]
    return pixels, scenes


def write_field(home: Path, size: tuple[int, int], plots: list[np.ndarray], share: float) -> None:
    """The mosaic, and its plots with the kind of each."""
    corners = list(itertools.product(*(range(0, side - PLOT + 1, PLOT) for side in size)))
    corners.sort(key=lambda xy: np.hypot(*(np.divide(xy, size) - 0.5)))
    corners = corners[: max(1, round(share * len(corners)))]
    layout = {"width": size[0], "height": size[1], "count": 3, "dtype": "uint8", "nodata": 0}
    storage = {"tiled": True, "compress": "zstd", "zstd_level": 1, "bigtiff": "yes"}
    with rasterio.open(
        home / "field.tif", "w", crs=CRS, transform=PLACE, **layout, **storage
    ) as file:
        for number, (x, y) in enumerate(corners):
            window = (y, y + PLOT), (x, x + PLOT)
            file.write(plots[number % KINDS].transpose(2, 0, 1), window=window)
    squares = [shapely.box(*PLACE @ xy, *PLACE @ (xy[0] + PLOT, xy[1] + PLOT)) for xy in corners]
    kinds = [np.arange(len(corners)) % KINDS]
    shapes = shapely.to_wkb(squares)
    pyogrio.raw.write(
        home / "plots.gpkg", shapes, kinds, ["kind"], crs=CRS, geometry_type="Polygon"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "run", nargs="?", help="one on the sample; by default `detect_fast` is trained"
    )
    parser.add_argument("--size", type=int, nargs=2, default=(50_000, 40_000))
    parser.add_argument("--planted", type=float, default=1.0, help="the share that has data")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        home, run = Path(name), args.run
        if run is None:
            common.fit("detect_fast", out=(run := home / "run"))
        plots, scenes = zip(*map(planted, range(KINDS)), strict=True)
        apart = [sum(map(len, lp.load(run).predict(own))) for own in scenes]
        write_field(home, args.size, list(plots), args.planted)
        options = f"--plots={home / 'plots.gpkg'}", "--format=gpkg", f"--out={home / 'out'}"
        seconds, peak = common.watched("predict", run, home / "field.tif", *options)
        rows = list(csv.DictReader((home / "out/plots.csv").read_text().splitlines()))
        total = pyogrio.read_info(home / "out/objects.gpkg")["features"]
    counts = np.array([(int(row["count"]), apart[int(row["kind"])]) for row in rows])
    print(common.describe_machine("rasterio"))
    print(f"{len(rows)} plots hold {counts[:, 0].sum()} of the {total} objects found")
    print(
        f"The worst plot is {abs(counts[:, 0] / counts[:, 1] - 1).max():.1%} off its scenes' count"
    )
    print(f"Together they are {counts[:, 0].sum() / counts[:, 1].sum() - 1:+.1%} off")
    print(f"It took {seconds:.0f} s and {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
