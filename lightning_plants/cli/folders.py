"""The commands that look at a folder of photos, or at the machine."""

from lightning_plants.cli.options import Parser


def app_command(parser: Parser, args: list[str]) -> int:
    parser.model(nargs="?", default=None)
    parser.option("--data.root", "DIR", "the photos to label")
    about = "yolo, voc, labelme or csv for a new folder; or which to edit, of several"
    parser.option("--data.format", "X", about)
    parser.option("--data.class_column", "X", "the CSV column that holds the class")
    parser.option("--port", "N", "(default: 8321, if free)", int)
    parser.device()
    return parser.call("serve", args)


def audit_command(parser: Parser, args: list[str]) -> int:
    parser.add_argument("root", metavar="DIR", help="the folder, or its data.yaml")
    parser.option(
        "--task", "NAME", "one from `lightning list`; by default, what the labels are for"
    )
    parser.json("print one object, with every image")
    parser.option(
        "--data.image_size", "N", "of the model that you mean to train (default: 320)", int
    )
    parser.option("--data.tile", "N", "likewise", int)
    parser.data_options()
    return parser.call("audit", args)


def doctor_command(parser: Parser, args: list[str]) -> int:
    parser.switch("--full", "also each config, two ranks, export, and a GPU's benchmarks")
    parser.json()
    return parser.call("doctor", args)


def list_command(parser: Parser, args: list[str]) -> int:
    parser.json()
    return parser.call("available", args)
