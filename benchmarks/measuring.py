"""The time of `measure` beside that of `predict`, and of its traits beside PlantCV's.

PlantCV holds older libraries, so install it apart and put it on PYTHONPATH.
"""

import argparse
import importlib.util
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import lightning_plants as lp
from benchmarks import common
from lightning_plants.measuring.regions import objects_in
from lightning_plants.measuring.traits import TRAITS, figure_of

_SHARED = {"area": "area", "perimeter": "perimeter", "solidity": "solidity"}
_SHARED["eccentricity"] = "ellipse_eccentricity"


def beside_predict(model: Path, source: Path, options: list[str], repeats: int) -> None:
    commands = {"predict": [model, source], "measure": [source, f"--model={model}"]}
    runs: dict[str, list[tuple[float, int]]] = {name: [] for name in commands}
    for _ in range(repeats):
        for name, words in commands.items():
            with tempfile.TemporaryDirectory() as out:
                runs[name].append(common.watched(name, *words, *options, f"--out={out}"))
    predict, measure = (statistics.median(seconds for seconds, _ in x) for x in runs.values())
    print(
        f"predict {predict:.1f} s, measure {measure:.1f} s ({measure / predict - 1:+.0%}), "
        f"with a peak of {max(peak for _, peak in runs['measure']) / 1e6:.0f} MB"
    )


def beside_plantcv(model: Path, source: Path, photos: int) -> None:
    from plantcv import plantcv as pcv

    ours = theirs = 0.0
    ratios = []
    for _, result in zip(range(photos), lp.load(model).stream(source), strict=False):
        photo = Image.open(result.source).convert("RGB")
        regions, numbers = objects_in(result.outlines(photo), None), np.zeros(photo.size[::-1], int)
        for number, region in enumerate(regions, 1):
            x1, y1, x2, y2 = region.box
            numbers[y1:y2, x1:x2][region.pixels] = number
        pcv.outputs.clear()
        started = time.perf_counter()
        traits = [dict(zip(TRAITS, figure_of(x).traits, strict=False)) for x in regions]
        ours += (between := time.perf_counter()) - started
        pcv.analyze.size(np.array(photo), numbers.astype(np.int32), len(regions))
        theirs += time.perf_counter() - between
        for own, other in zip(traits, pcv.outputs.observations.values(), strict=True):
            ratios.append([other[name]["value"] / own[key] for key, name in _SHARED.items()])
    print(f"{len(ratios)} objects: {ours:.2f} s, and PlantCV {theirs:.2f} s ({theirs / ours:.0f}x)")
    medians = zip(_SHARED, np.median(ratios, 0), strict=True)
    print("PlantCV's over ours:", *(f"{name} {ratio:.3f}" for name, ratio in medians))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model", type=Path, help="of masks or pixel classes")
    parser.add_argument("source", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer_photos", type=int, default=10)
    args, options = parser.parse_known_args()
    print(common.describe_machine())
    beside_predict(args.model, args.source, options, args.repeats)
    if args.peer_photos and importlib.util.find_spec("plantcv"):
        beside_plantcv(args.model, args.source, args.peer_photos)


if __name__ == "__main__":
    main()
