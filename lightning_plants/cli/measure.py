"""The commands that measure objects."""

import lightning_plants as lp
from lightning_plants.cli.options import Parser


def measure_command(parser: Parser, args: list[str]) -> int:
    option = parser.option
    about = "photos, folders or quoted patterns"
    parser.add_argument("sources", metavar="SOURCE", nargs="+", help=about)
    about = "of masks, pixel classes or boxes (default: the folder's labels, or a plain background)"
    parser.model(about, "--model")
    option("--out", "DIR", "new or empty (default: runs/measure-<n>)")
    about = "0.05mm/px, 300dpi, dpi (as each file states), marker:50mm or CLASS:24mm (default: px)"
    option("--scale", "S", about)
    option("--within", "CLASS", "measure these whole, with each other class's share and count")
    option(
        "--min_area", "A", "leave out smaller objects, in mm², m² or px (default: dust)", _decimal
    )
    parser.switch("--draw", "draw every photo, and not only the first ten")
    option("--threshold", "T", "as for predict", _decimal)
    option("--tile", "N", "as for predict", int)
    parser.json()
    parser.device()
    parser.data_options("format", "box_layout", "mask", "value_range")
    about = "its match in a photo's path names the photo's group"
    option("--group_by --data.group_by", "REGEX", about, dest="group_by")
    return parser.call("measure", args)


def _decimal(text: str) -> float:
    return float(text.replace(",", "."))


def marker_command(parser: Parser, args: list[str]) -> int:
    parser.option("--out", "FILE", "a .pdf or .png file (default: marker.pdf)")
    parser.option("--side", "LENGTH", "of the black square (default: 50mm)")
    path = lp.marker(**vars(parser.parse_args(args)))
    print(f"Print {path} at its actual size, and check the black square's side with a ruler.")
    return 0
