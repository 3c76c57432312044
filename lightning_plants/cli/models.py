"""The commands that use trained models."""

import lightning_plants as lp
from lightning_plants.cli.options import Parser, show, structured


def validate_command(parser: Parser, args: list[str], function: str = "validate") -> int:
    option = parser.option
    parser.model()
    option("--data.root", "DIR", "other data than the run's own")
    option("--data.batch_size", "N", "by default, the run's", int)
    option("--data.match_radius", "PIXELS", "for points; by default, the model's", float)
    option("--data.area_limits", "[A,B]", "by default, the run's", structured)
    about = "for precision, recall, F1 and counts (default: the one that fit chose)"
    option("--threshold", "T", about, float)
    about = "write a report, figures and tables to this new or empty folder"
    parser.switch("--include_trained", "also score the images that trained the model")
    option("--out --report", "DIR", about, dest="out")
    parser.json()
    parser.device()
    parser.data_options()
    return parser.call(function, args)


def test_command(parser: Parser, args: list[str]) -> int:
    return validate_command(parser, args, "test")


def predict_command(parser: Parser, args: list[str]) -> int:
    option = parser.option
    parser.model()
    about = "photos, folders, quoted patterns, videos, or a camera's number or address"
    parser.add_argument("sources", metavar="SOURCE", nargs="+", help=about)
    option("--out", "DIR", "new or empty (default: runs/predict-<n>)")
    about = "coco, yolo, voc, labelme, masks, gpkg or geojson; the CSV files are always written"
    option("--format", "A,B", about, action="append")
    option("--plots", "FILE", "polygons from a GIS, each of which gets a row in plots.csv")
    parser.switch("--resume", "go on with the stopped job in --out")
    parser.switch("--draw", "write pictures, and videos, with the results drawn")
    about = "the score from which an object counts (default: the one that fit chose)"
    option("--threshold", "T", about, float)
    about = "the side of the tiles in the photo's pixels, or 0 for none (default: as trained)"
    option("--tile", "N", about, int)
    about = "white, or [black, white], in images of more than 8 bits (default: the model's)"
    option("--value_range --data.value_range", "X", about, structured, dest="value_range")
    option("--every", "N", "take each Nth frame", int)
    option("--frames", "N", "take at most N frames from a video or camera", int)
    option("--batch_size", "N", "(default: 8; for a camera 1)", int)
    about = "the model's and those that prepare its images; 1 is serial (default for video: 2)"
    option("--threads", "N", about, int)
    parser.device()
    return parser.call("predict", args)


def export_command(parser: Parser, args: list[str]) -> int:
    parser.model("a run folder or a model file")
    parser.option("--out", "FILE.onnx", "(default: beside the model)")
    parser.switch("--int8", "quantise, and print the change in the score")
    about = "with --int8, fail if the validation score falls by more (default: 0.05)"
    parser.option("--max_loss", "X", about, float)
    parser.option("--data.root", "DIR", "other data than the run's own")
    return parser.call("export", args)


def compare_command(parser: Parser, args: list[str]) -> int:
    about = "finished run folders; the others are measured against the first"
    parser.add_argument("runs", metavar="RUN", nargs="+", help=about)
    parser.option("--out", "DIR", "new or empty (default: runs/compare-<n>)")
    parser.json()
    parser.device()
    arguments = vars(parser.parse_intermixed_args(args))
    as_json = arguments.pop("json", False)
    return show(lp.compare(arguments.pop("runs"), **arguments), as_json)


def explain_command(parser: Parser, args: list[str]) -> int:
    parser.model("a run folder or a model file")
    about = "photos, folders or patterns; 50 photos at most"
    parser.add_argument("images", metavar="IMAGE", nargs="+", help=about)
    parser.option("--out", "DIR", "new or empty (default: runs/explain-<n>)")
    parser.option("--class", "NAME", "to explain (default: what is predicted)", dest="class_name")
    parser.device()
    return parser.call("explain", args)
