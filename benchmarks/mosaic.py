"""Counts in one 6000x4000 synthetic mosaic, by tiles, against those in its separate scenes."""

import argparse
import csv
import itertools
import tempfile
from pathlib import Path

from PIL import Image

from benchmarks import common
from lightning_plants.datamodules.synthetic.scenes import draw_scene

SIZE, SIDE, OBJECTS = (6000, 4000), 128, 2000


def counted(folder: Path) -> int:
    """The total of a prediction folder's `counts.csv`."""
    return sum(
        int(row["count"])
        for row in csv.DictReader((folder / "counts.csv").read_text().splitlines())
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?", help="one on the sample; by default `detect` is trained")
    run = parser.parse_args().run
    with tempfile.TemporaryDirectory() as name:
        home, mosaic, objects = Path(name), Image.new("RGB", SIZE, (105, 80, 58)), 0
        if run is None:
            common.fit("detect", out=(run := home / "run"))
        (home / "scenes").mkdir()
        # A pitch that shares no factor with the tiles', so that the seams fall anywhere.
        corners = itertools.product(*(range(17, length - SIDE, 179) for length in SIZE))
        for seed, corner in enumerate(corners):
            scene = draw_scene((9, seed), SIDE)
            if objects + len(scene.labels) <= OBJECTS:
                objects += len(scene.labels)
                mosaic.paste(scene.image, corner)
                scene.image.save(home / f"scenes/{seed}.png")
        mosaic.save(home / "mosaic.png", compress_level=1)
        common.lightning("predict", run, home / "scenes", f"--out={home / 'apart'}")
        seconds, peak = common.watched(
            "predict", run, home / "mosaic.png", f"--tile={SIDE}", f"--out={home / 'tiled'}"
        )
        apart, tiled = counted(home / "apart"), counted(home / "tiled")
    print(common.describe_machine())
    print(f"{objects} objects: {apart} found apart, {tiled} by tiles ({tiled / apart - 1:+.1%})")
    print(f"The mosaic took {seconds:.0f} s and {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
