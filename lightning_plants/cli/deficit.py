"""`lightning deficit`: its arguments."""

import argparse
import re

from lightning_plants.cli import options
from lightning_plants.cli.main import Parser


def _hours(text: str) -> tuple[int, int]:
    found = re.fullmatch(
        r"\s*(\d\d?)(?:[:.]([0-5]\d))?\s*[-\u2013]\s*(\d\d?)(?:[:.]([0-5]\d))?\s*", text
    )
    ends = [60 * int(found[i]) + int(found[i + 1] or 0) for i in (1, 3)] if found else []
    if not ends or max(ends) > 24 * 60:
        raise argparse.ArgumentTypeError(f"give them as 07:00-19:00, not '{text}'")
    return ends[0], ends[1]


def main(args: list[str]) -> int:
    parser, share = Parser("deficit"), options.number(float, 0, 1)
    add, count = parser.add_argument, options.number(int, 1)
    add(
        "sources",
        metavar="SOURCE",
        nargs="+",
        help="frames, a video, or a camera's number or address",
    )
    add("--out", type=options.path, metavar="DIR", required=True, help="a second run adds to it")
    add("--gate", metavar="MODEL", help="rejects blurry frames; each stage may be left out")
    add("--segmenter", metavar="MODEL", help="finds the greenery")
    add("--detector", metavar="MODEL", help="finds the dry plants")
    add("--threshold", type=share, metavar="T", help="the detector's (default: the one fit chose)")
    add("--least_greenery", type=share, default=0.4, metavar="X", help="of a frame (default: 0.4)")
    add("--blurry", metavar="CLASS", help="the gate's class to reject, if its name does not tell")
    add("--every", type=count, default=1, metavar="N", help="take each Nth frame of a video")
    add("--data.format", dest="format", metavar="X", help="of the dry plants' labels, if unclear")
    options.add_device(parser)
    add = parser.add_argument_group("a camera's schedule").add_argument
    add(
        "--interval",
        type=options.number(float, 0.01, 1440),
        default=15,
        metavar="MINUTES",
        help="(default: 15)",
    )
    add(
        "--hours",
        type=_hours,
        default="07:00-19:00",
        metavar="FROM-TO",
        help="(default: 07:00-19:00)",
    )
    about = "before a new shot, after a rejection (default: 60)"
    add("--wait", type=options.number(float, 0, 86_400), default=60, metavar="SECONDS", help=about)
    add("--retries", type=options.number(int, 0), default=3, metavar="N", help="(default: 3)")
    add("--rounds", type=count, metavar="N", help="stop after N scheduled times (default: never)")
    given = parser.parse_intermixed_args(args)

    from lightning_plants.inference.sources import listed

    items = listed(given.sources)

    from lightning_plants.cascade.deficit import run

    return run(given, items)
