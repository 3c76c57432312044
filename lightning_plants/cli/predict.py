"""`lightning predict`: its arguments."""

import os

from lightning_plants.cli import options
from lightning_plants.cli.main import Parser
from lightning_plants.core.errors import unknown_name
from lightning_plants.training.run_folder import RunFolder

_FORMATS = ("csv", "coco", "yolo", "voc", "labelme", "masks")


def main(args: list[str]) -> int:
    parser, count = Parser("predict"), options.number(int, 1)
    add = parser.add_argument
    options.add_model(parser, "a run folder, a model file or an .onnx file")
    about = "photos, folders, quoted patterns, videos, or a camera's number or address"
    add("sources", metavar="SOURCE", nargs="+", help=about)
    add("--out", type=options.path, metavar="DIR", help="new or empty (default: runs/predict-<n>)")
    about = f"one or more of {', '.join(_FORMATS)}; the CSV files are always written"
    add("--format", action="append", default=[], metavar="A,B", help=about)
    add("--draw", action="store_true", help="write pictures, and videos, with the results drawn")
    about = "the score from which an object counts (default: the one that fit chose)"
    add("--threshold", type=options.number(float, 0, 1), metavar="T", help=about)
    about = "the side of the tiles in the photo's pixels, or 0 for none (default: as trained)"
    add("--tile", type=int, metavar="N", help=about)
    add("--every", type=count, default=1, metavar="N", help="take each Nth frame")
    add("--frames", type=count, metavar="N", help="take at most N frames from a video or camera")
    add("--batch_size", type=count, default=8, metavar="N", help="(default: 8; for a camera 1)")
    about = "the model's and those that prepare its images; 1 is serial (default for video: 2)"
    add("--threads", type=options.number(int, 1, 256), metavar="N", help=about)
    options.add_device(parser)
    given = parser.parse_intermixed_args(args)
    given.format = {name.strip().lower() for own in given.format for name in own.split(",")}
    for name in given.format - set(_FORMATS):
        raise unknown_name("format", name, _FORMATS)
    if given.out:
        RunFolder.check_free(given.out)

    # Read when torch loads. Its idle threads would spin on the cores that decode the next photos.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")

    from lightning_plants.inference.sources import listed

    items = listed(given.sources)

    from lightning_plants.runs.predict import PredictionRun

    return PredictionRun(given, items).run()
