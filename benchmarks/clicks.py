"""The app's outline from one click in the middle of each labelled object: its IoU and its time."""

import argparse
import time
from pathlib import Path

import numpy as np
from scipy import ndimage

import lightning_plants as lp
from benchmarks import common
from lightning_plants.app.outliner import Outliner
from lightning_plants.app.photos import Photos
from lightning_plants.app.workspace import Workspace
from lightning_plants.core.samples import evenly
from lightning_plants.datamodules.shapes import draw_shape


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="a folder of outlines")
    parser.add_argument("--photos", type=int, default=5)
    parser.add_argument("--objects", type=int, default=10, help="of each photo, at most")
    args = parser.parse_args()
    print(common.describe_machine())
    workspace, seconds, fits = Workspace(args.root), [], []
    outliner = Outliner(Photos(workspace), None)
    for sample in evenly(lp.read_dataset(args.root, "segment").samples, args.photos):
        number, size = workspace.photos.index(sample.name), sample.size
        outliner.of_clicks(number, None, None, [(1, 1, True)])  # which encodes it
        for shape in evenly(sample.shapes or [], args.objects):
            true = draw_shape(shape, size, size)
            y, x = np.unravel_index(ndimage.distance_transform_edt(true).argmax(), true.shape)
            started = time.perf_counter()
            outlines = outliner.of_clicks(number, None, None, [(x + 0.5, y + 0.5, True)])
            seconds.append(time.perf_counter() - started)
            own = draw_shape(list(map(np.array, outlines)), size, size)
            fits.append((own & true).sum() / (own | true).sum())
    print(f"{len(fits)} clicks: mean IoU {np.mean(fits):.3f}")
    print(f"median {np.median(seconds):.3f} s, most {max(seconds):.3f} s")


if __name__ == "__main__":
    main()
