"""`python -m benchmarks ROW [DATA]`: one row of the speed table, beside its peer."""

import argparse
import statistics
from importlib import import_module

from benchmarks.common import Figure, describe_machine

ROWS = {
    "race": "time to YOLO26n's final AP, from scratch and with the defaults; and the exports",
    "detector_training": "images a second beside YOLOv5s, at equal MACs",
    "classifier_training": "ShuffleNetV2 beside torchvision's",
    "mae_training": "a masked autoencoder beside transformers'",
    "rcnn_training": "Faster R-CNN beside torchvision's",
    "photos_to_csv": "12 MP photos to a CSV file, beside Ultralytics at equal MACs",
    "large_photos": "three epochs on 12 MP photos from a cold cache, beside YOLOv5s",
}


def _spread(values: list[float]) -> str:
    middle = f"{statistics.median(values):.3g}"
    return f"{middle} ({min(values):.3g} to {max(values):.3g})" if len(values) > 1 else middle


def main() -> None:
    about = "\n".join(f"  {name:21}{text}" for name, text in ROWS.items())
    look = argparse.RawDescriptionHelpFormatter
    chooser = argparse.ArgumentParser("python -m benchmarks", epilog=about, formatter_class=look)
    chooser.add_argument("row", choices=ROWS, metavar="ROW")
    chooser.add_argument("rest", nargs=argparse.REMAINDER, help="see ROW --help")
    chosen = chooser.parse_args()
    row = import_module(f"benchmarks.{chosen.row}")
    parser = argparse.ArgumentParser(f"python -m benchmarks {chosen.row}", description=row.__doc__)
    parser.add_argument(
        "--repeats", type=int, default=3, help="each with its own seed (default: 3)"
    )
    row.add_arguments(parser)
    given, given_to_fit = parser.parse_known_args(chosen.rest)
    given.more = given_to_fit
    print(describe_machine(row.PEER), flush=True)

    repeats: dict[str, list[Figure]] = {}
    for seed in range(given.repeats):
        for figure in row.measure(given, seed):
            repeats.setdefault(figure.title, []).append(figure)
    print(f"\nMedians of {given.repeats}, with their ranges:")
    for title, own in repeats.items():
        ours, theirs, gain = (
            _spread([getattr(f, k) for f in own]) for k in ("ours", "theirs", "gain")
        )
        print(f"{title}: ours {ours}, {row.PEER} {theirs}; {own[0].gain_title} {gain}")


if __name__ == "__main__":
    main()
