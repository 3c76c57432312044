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
    "wide_photos": "`semantic` on 2:1 photos, beside itself with padding",
    "onnx_latency": "one image in ONNX Runtime, beside YOLO26n",
    "photos_to_csv": "12 MP photos to a CSV file, beside Ultralytics at equal MACs",
    "mosaic_speed": "a GeoTIFF to a table, beside DeepForest and SAHI",
    "large_photos": "three epochs on 12 MP photos from a cold cache, beside YOLOv5s",
}


def _spread(values: list[float]) -> str:
    middle = f"{statistics.median(values):.3g}"
    return f"{middle} ({min(values):.3g} to {max(values):.3g})" if len(values) > 1 else middle


def main() -> None:
    epilog = "\n".join(f"  {name:21}{text}" for name, text in ROWS.items())
    raw = argparse.RawDescriptionHelpFormatter
    chooser = argparse.ArgumentParser("python -m benchmarks", epilog=epilog, formatter_class=raw)
    chooser.add_argument("row", choices=ROWS, metavar="ROW")
    chooser.add_argument("rest", nargs=argparse.REMAINDER, help="see ROW --help")
    chosen = chooser.parse_args()
    row = import_module(f"benchmarks.{chosen.row}")
    parser = argparse.ArgumentParser(f"python -m benchmarks {chosen.row}", description=row.__doc__)
    parser.add_argument(
        "--repeats", type=int, default=3, help="each with its own seed (default: 3)"
    )
    row.add_arguments(parser)
    args, fit_options = parser.parse_known_args(chosen.rest)
    args.fit_options = fit_options
    print(describe_machine(row.PEER), flush=True)

    repeats: dict[str, list[Figure]] = {}
    for seed in range(args.repeats):
        for figure in row.measure(args, seed):
            repeats.setdefault(figure.title, []).append(figure)
            print(f"{figure.title}: {figure.value:.3g} and {figure.peer_value:.3g}", flush=True)
    print(f"\nMedians of {args.repeats}, with their ranges:")
    for title, figures in repeats.items():
        value, peer_value, gain = (
            _spread([getattr(f, k) for f in figures]) for k in ("value", "peer_value", "gain")
        )
        print(f"{title}: ours {value}, the peer {peer_value}; {figures[0].gain_title} {gain}")


if __name__ == "__main__":
    main()
